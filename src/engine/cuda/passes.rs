//! The launches and matrix products of a forward pass, a backward pass and a roll-out. Their number
//! depends on the layers alone.
//!
//! Every launch here is safe for one reason: the workspace was allocated for this network and shape,
//! and for at least these rows and paths, which `Passes::new` and `roll_out` check.

use super::arguments::{Pass, Sizes, Span};
use super::gpu::{Gpu, Grid};
use super::workspace::{PATHS, Workspace, rollout_packs};
use crate::batch::Window;
use crate::error::Result;
use crate::spec::{GATES, Spec};

const WARP: usize = 32;
/// The kernels' launch bound.
const MOST_THREADS: usize = 512;

/// The network on the device.
#[derive(Clone, Copy)]
pub(super) struct Network<'a> {
    pub(super) gpu: &'a Gpu,
    pub(super) spec: &'a Spec,
    pub(super) weights: Span,
    /// What `gather_inputs` needs to know of the lags and the embeddings.
    pub(super) table: Span,
}

pub(super) fn table(spec: &Spec) -> Vec<u32> {
    let embedded = spec.placed_embeddings().enumerate().flat_map(|(column, (embedding, first))| {
        (0..embedding.size).flat_map(move |part| [column, first + part, embedding.size])
    });
    spec.lags.iter().copied().chain(embedded).map(|number| number as u32).collect()
}

/// One uploaded batch.
pub(super) struct Passes<'a> {
    network: Network<'a>,
    space: &'a Workspace,
    windows: &'a [Window],
    sizes: Sizes,
    batch: Span,
}

impl<'a> Passes<'a> {
    pub(super) fn new(
        network: Network<'a>,
        space: &'a mut Workspace,
        windows: &'a [Window],
    ) -> Result<Self> {
        let (spec, shape) = (network.spec, space.shape);
        let fits = |window: &Window| {
            let mut categories = window.categories.iter().zip(spec.embeddings.iter().cycle());
            categories.all(|(&category, embedding)| (category as usize) < embedding.categories)
        };
        assert!(shape.reals == spec.reals && shape.categories == spec.embeddings.len());
        assert!(spec.lags.last() <= Some(&shape.reach) && windows.iter().all(fits));
        space.upload(network.gpu, windows)?;
        Ok(Self {
            network,
            windows,
            sizes: Sizes::new(spec, shape, windows.len()),
            batch: Span::of(&space.batch),
            space,
        })
    }

    /// The points of all steps, of the warm-up, and of the horizon.
    fn points(&self) -> [usize; 3] {
        let shape = self.space.shape;
        [shape.steps(), shape.warmup, shape.horizon].map(|steps| steps * self.windows.len())
    }

    /// A thread for each gate column, and the scratch if a block's `floats` can't be shared memory.
    fn gate_grid(&self, blocks: usize, floats: usize) -> (Grid, Span) {
        let threads = (GATES * self.network.spec.hidden).next_multiple_of(WARP).min(MOST_THREADS);
        if 4 * floats <= self.network.gpu.shared_bytes {
            (Grid { blocks, threads, shared_bytes: 4 * floats }, Span::default())
        } else {
            assert!(blocks * floats <= self.space.scratch.len());
            (Grid { blocks, threads, shared_bytes: 0 }, Span::of(&self.space.scratch))
        }
    }

    /// How a layer's recurrence is launched, when a row works in `per_unit` floats for each unit.
    fn recurrence(&self, layer: usize, per_unit: usize, dropout: bool) -> (Grid, Pass, Span) {
        let (spec, rows_per_block) = (self.network.spec, self.space.rows_per_block);
        let (hidden, is_top) = (spec.hidden, layer + 1 == spec.layers);
        let (own, weights) = (per_unit * hidden * rows_per_block, GATES * hidden * hidden);
        let keeps_weights = 4 * (own + weights) <= self.network.gpu.shared_bytes;
        let blocks = self.windows.len().div_ceil(rows_per_block);
        let (grid, scratch) = self.gate_grid(blocks, own + if keeps_weights { weights } else { 0 });
        let (dropout_threshold, dropout_gain) = spec.dropout_rule();
        let pass = Pass {
            steps: self.space.shape.steps() as i32,
            depth: spec.layer_depth(layer) as i32,
            above_depth: if is_top { hidden + 1 } else { spec.layer_depth(layer + 1) } as i32,
            above_states: if is_top { 0 } else { hidden + 1 } as i32,
            above_one: hidden as i32,
            first_scored: if is_top { self.space.shape.warmup as i32 } else { 0 },
            dropout_layer: if dropout && !is_top && spec.dropout > 0.0 {
                layer as i32 + 1
            } else {
                0
            },
            dropout_threshold,
            dropout_gain,
            keeps_weights: keeps_weights.into(),
        };
        (grid, pass, scratch)
    }

    /// Takes every layer through the first `steps`. The first layer's inputs are multiplied for all.
    fn run_layers(&self, steps: usize, dropout: bool) -> Result<()> {
        let (Network { gpu, spec, weights, table }, space) = (self.network, self.space);
        let (hidden, width, [all, ..]) = (spec.hidden, GATES * spec.hidden, self.points());
        let grid = Grid::over(all * (spec.layer_depth(0) - hidden));
        // SAFETY: see the module's comment.
        unsafe {
            gpu.launch(
                "gather_inputs",
                grid,
                &[&self.sizes, &self.batch, &table, &weights, &Span::of(&space.layers[0].x)],
            )
        }?;
        for (layer, arrays) in space.layers.iter().enumerate() {
            let [x, gates, cells] = [&arrays.x, &arrays.gates, &arrays.cells].map(Span::of);
            let (own, depth) =
                (weights.skip(spec.layer_range(layer).start), spec.layer_depth(layer));
            let points = if layer == 0 { all } else { steps * self.windows.len() };
            if points > 0 {
                let inputs = x.skip(hidden).matrix([points, depth - hidden], depth);
                gpu.multiply(
                    inputs,
                    own.skip(hidden * width).dense([depth - hidden, width]),
                    gates.dense([points, width]),
                )?;
            }
            let (grid, pass, scratch) = self.recurrence(layer, 6, dropout);
            let pass = Pass { steps: steps as i32, ..pass };
            let above = Span::of(space.layers.get(layer + 1).map_or(&space.top, |above| &above.x));
            let last = Span::of(&space.last).skip(layer * 2 * self.windows.len() * hidden);
            let name = if space.rows_per_block == 1 { "lstm_forward_1" } else { "lstm_forward_4" };
            // SAFETY: see the module's comment.
            unsafe {
                gpu.launch(
                    name,
                    grid,
                    &[
                        &self.sizes,
                        &pass,
                        &self.batch,
                        &own,
                        &x,
                        &gates,
                        &cells,
                        &above,
                        &last,
                        &scratch,
                    ],
                )
            }?;
        }
        Ok(())
    }

    /// Over the horizon: the top states with their one, the lags, the outputs, and the means among those.
    fn head_matrices(&self) -> [super::arguments::Matrix; 4] {
        let (spec, [_, warmup, horizon]) = (self.network.spec, self.points());
        let (inputs, depth, outputs) =
            (spec.hidden + 1, spec.layer_depth(0), spec.likelihood.outputs());
        [
            Span::of(&self.space.top).skip(warmup * inputs).dense([horizon, inputs]),
            Span::of(&self.space.layers[0].x)
                .skip(warmup * depth + inputs)
                .matrix([horizon, spec.lags.len()], depth),
            Span::of(&self.space.outputs).dense([horizon, outputs]),
            Span::of(&self.space.outputs).matrix([horizon, 1], outputs),
        ]
    }

    /// Adds the loss and its count to the two f64 at `totals`, and keeps the outputs' gradient.
    pub(super) fn forward(&self, dropout: bool, totals: Span) -> Result<()> {
        let (Network { gpu, spec, weights, .. }, [top, lagged, outputs, means]) =
            (self.network, self.head_matrices());
        self.run_layers(self.space.shape.steps(), dropout)?;
        gpu.multiply(
            top,
            weights.skip(spec.head_range().start).dense([top.shape[1], outputs.shape[1]]),
            outputs,
        )?;
        if !spec.linear_range().is_empty() {
            gpu.multiply_add(
                lagged,
                weights.skip(spec.linear_range().start).dense([spec.lags.len(), 1]),
                means,
            )?;
        }
        let (grid, scores) = (Grid::over(outputs.shape[0]), Span::of(&self.space.scores));
        // SAFETY: see the module's comment.
        unsafe {
            gpu.launch(
                "score",
                grid,
                &[&self.sizes, &self.batch, &Span::of(&self.space.outputs), &scores],
            )?;
            gpu.launch("add_scores", Grid::of_blocks(2), &[&(grid.blocks as i32), &scores, &totals])
        }
    }

    /// Adds the gradient of the loss that `forward` summed, with dropout.
    pub(super) fn backward(&self, gradient: Span) -> Result<()> {
        let (Network { gpu, spec, weights, .. }, space) = (self.network, self.space);
        let ([top, lagged, d_outputs, d_means], [all, warmup, horizon]) =
            (self.head_matrices(), self.points());
        let (hidden, width, outputs) = (spec.hidden, GATES * spec.hidden, d_outputs.shape[1]);
        let (d_inputs, transposed) = (Span::of(&space.d_inputs), Span::of(&space.transposed));
        gpu.multiply_add(
            top.t(),
            d_outputs,
            gradient.skip(spec.head_range().start).dense([hidden + 1, outputs]),
        )?;
        if !spec.linear_range().is_empty() {
            gpu.multiply_add(
                lagged.t(),
                d_means,
                gradient.skip(spec.linear_range().start).dense([spec.lags.len(), 1]),
            )?;
        }
        let head = weights.skip(spec.head_range().start).dense([hidden, outputs]);
        gpu.multiply(d_outputs, head.t(), d_inputs.skip(warmup * hidden).dense([horizon, hidden]))?;

        for (layer, arrays) in space.layers.iter().enumerate().rev() {
            let [x, gates, cells] = [&arrays.x, &arrays.gates, &arrays.cells].map(Span::of);
            let (first, depth) = (spec.layer_range(layer).start, spec.layer_depth(layer));
            let (grid, pass, scratch) = self.recurrence(layer, 9, true);
            let name =
                if space.rows_per_block == 1 { "lstm_backward_1" } else { "lstm_backward_4" };
            // SAFETY: see the module's comment.
            unsafe {
                gpu.launch(
                    "transpose_gates",
                    Grid::over(hidden * width),
                    &[&self.sizes, &weights.skip(first), &transposed],
                )?;
                gpu.launch(
                    name,
                    grid,
                    &[
                        &self.sizes,
                        &pass,
                        &self.batch,
                        &transposed,
                        &gates,
                        &cells,
                        &d_inputs,
                        &scratch,
                    ],
                )?;
            }
            let d_gates = gates.dense([all, width]);
            gpu.multiply_add(
                x.dense([all, depth]).t(),
                d_gates,
                gradient.skip(first).dense([depth, width]),
            )?;
            // The inputs that are learned come last: the layer below, or the embeddings.
            let learned = if layer == 0 { spec.embedded() } else { hidden };
            if learned > 0 {
                let rows = weights.skip(first + (depth - learned) * width).dense([learned, width]);
                gpu.multiply(d_gates, rows.t(), d_inputs.dense([all, learned]))?;
            }
        }
        self.embedding_gradient(gradient)
    }

    fn embedding_gradient(&self, gradient: Span) -> Result<()> {
        let Network { gpu, spec, .. } = self.network;
        let (mut occurrences, mut first_input) = (Vec::new(), 0);
        for (column, (embedding, first)) in spec.placed_embeddings().enumerate() {
            let own = self.windows.iter().flat_map(|window| {
                window.categories[column..].iter().step_by(spec.embeddings.len())
            });
            let mut occurs = vec![false; embedding.categories];
            for &category in
                own.filter(|&&category| !std::mem::replace(&mut occurs[category as usize], true))
            {
                let (category, size) = (category as usize, embedding.size);
                occurrences.push(
                    [column, category, first_input, size, first + category * size]
                        .map(|field| field as u32),
                );
            }
            first_input += embedding.size;
        }
        if occurrences.is_empty() {
            return Ok(());
        }
        let (listed, d_embedded) =
            (gpu.upload(occurrences.as_flattened())?, Span::of(&self.space.d_inputs));
        let grid = Grid::of_blocks(occurrences.len());
        // SAFETY: see the module's comment. The list is freed in the stream's order.
        unsafe {
            gpu.launch(
                "embedding_gradient",
                grid,
                &[&self.sizes, &self.batch, &Span::of(&listed), &d_embedded, &gradient],
            )
        }
    }

    /// Draws into `out`: `[rows, paths, horizon]`.
    pub(super) fn roll_out(&self, paths: usize, out: &mut [f32]) -> Result<()> {
        let (Network { gpu, spec, weights, table }, space) = (self.network, self.space);
        assert!(paths <= space.capacity.1);
        self.run_layers(space.shape.warmup, false)?;
        if !spec.linear_range().is_empty() {
            let [_, lagged, _, means] = self.head_matrices();
            gpu.multiply(
                lagged,
                weights.skip(spec.linear_range().start).dense([spec.lags.len(), 1]),
                means,
            )?;
        }
        let packs = rollout_packs(spec);
        let (grid, scratch) =
            self.gate_grid(self.windows.len() * paths.div_ceil(PATHS), packs * PATHS);
        let gates = Span::of(&space.layers[0].gates).skip(self.points()[1] * GATES * spec.hidden);
        let [last, means, draws] = [&space.last, &space.outputs, &space.draws].map(Span::of);
        let (paths, packs) = (paths as i32, packs as i32);
        // SAFETY: see the module's comment.
        unsafe {
            gpu.launch(
                "roll_out",
                grid,
                &[
                    &self.sizes,
                    &paths,
                    &packs,
                    &self.batch,
                    &table,
                    &weights,
                    &last,
                    &gates,
                    &means,
                    &draws,
                    &scratch,
                ],
            )
        }?;
        gpu.download(&space.draws, out)
    }
}
