//! The order of launches in a forward pass, a backward pass and a roll-out. Their number depends on
//! the layers alone.
//!
//! Every launch here is safe for one reason: the workspace was allocated for this network and shape,
//! and for at least these rows, which `Passes::new` checks.

use super::arguments::{Array, Dropout, Head, Matrix, Parts, Recurrence, Rollout, Sizes, Span};
use super::kernel_set::WeightGradient;
use super::staging::Uploaded;
use super::stream::{Grid, Stream, THREADS, WARP};
use super::workspace::{POINTS_PER_SCORE, Workspace};
use crate::engine::LossSum;
use crate::engine::batch::Window;
use crate::engine::spec::{GATES, Spec};
use crate::error::Result;

/// The members' networks on the device.
#[derive(Clone, Copy)]
pub(super) struct Networks<'a> {
    pub(super) stream: &'a Stream,
    pub(super) spec: &'a Spec,
    pub(super) weights: Span,
    /// The address of the [`table`].
    pub(super) table: u64,
}

/// What kernels need to know of the lags and the embeddings.
pub(super) fn table(spec: &Spec) -> Vec<u32> {
    let embedded = spec.placed_embeddings().enumerate().flat_map(|(column, (embedding, first))| {
        (0..embedding.size).flat_map(move |part| [column, first + part, embedding.size])
    });
    spec.lags.iter().copied().chain(embedded).map(|number| number as u32).collect()
}

/// Over one upload.
pub(super) struct Passes<'a> {
    networks: Networks<'a>,
    space: &'a Workspace,
    batch: Uploaded,
    sizes: Sizes,
}

impl<'a> Passes<'a> {
    /// `batches` has windows for each member, or one set that all share.
    pub(super) fn new(
        networks: Networks<'a>,
        space: &'a mut Workspace,
        batches: &[&[Window]],
    ) -> Result<Self> {
        let (Networks { stream, spec, .. }, shape) = (networks, space.capacity.shape);
        let fits = |window: &Window| {
            let mut categories = window.categories.iter().zip(spec.embeddings.iter().cycle());
            categories.all(|(&category, embedding)| (category as usize) < embedding.categories)
        };
        assert!(shape.reals == spec.reals && shape.categories == spec.embeddings.len());
        assert!(
            spec.lags.last() <= Some(&shape.reach) && batches.iter().copied().flatten().all(fits)
        );
        assert!([1, stream.members].contains(&batches.len()));
        assert!(batches[0].len() <= space.capacity.rows);
        let batch = space.staging.upload(stream, spec, batches)?;
        Ok(Self { networks, space, batch, sizes: Sizes::new(spec, shape, batch.rows)? })
    }

    /// The points of all steps, of the context, and of the horizon.
    fn points(&self) -> [usize; 3] {
        let shape = self.space.capacity.shape;
        [shape.steps(), shape.warmup, shape.horizon].map(|steps| steps * self.batch.rows)
    }

    /// The factors of `layer`'s states on their way up, and then those of the layers above.
    fn masks_from(&self, layer: usize, dropout: bool) -> Array {
        let spec = self.networks.spec;
        if dropout && spec.dropout > 0.0 && layer + 1 < spec.layers {
            self.space.masks.span().skip(layer * self.points()[0] * spec.hidden).array
        } else {
            Array::default()
        }
    }

    /// The last `rows` of `layer`'s weights.
    fn last_weights(&self, layer: usize, rows: usize) -> Matrix {
        let Networks { spec, weights, .. } = self.networks;
        let width = GATES * spec.hidden;
        weights.skip(spec.layer_range(layer).end - rows * width).dense([rows, width])
    }

    fn gates(&self, layer: usize, points: usize) -> Matrix {
        self.space.layers[layer].gates.span().dense([points, GATES * self.networks.spec.hidden])
    }

    /// The points after the burn-in, of an array with `width` numbers for each point.
    fn traced(&self, array: Span, width: usize) -> Matrix {
        let first = self.space.capacity.shape.burn_in * self.batch.rows;
        array.skip(first * width).dense([self.points()[0] - first, width])
    }

    fn d_gates(&self, layer: usize) -> Matrix {
        self.traced(self.space.layers[layer].gates.span(), GATES * self.networks.spec.hidden)
    }

    fn recurrence(&self, layer: usize, steps: usize, dropout: bool) -> Recurrence {
        let (Networks { spec, weights, .. }, space) = (self.networks, self.space);
        let (hidden, arrays) = (spec.hidden, &space.layers[layer]);
        // The head reads only the horizon, and has its one after the states.
        let (above, above_depth, above_states, first_scored) = match space.layers.get(layer + 1) {
            Some(above) => (&above.x, spec.layer_depth(layer + 1), hidden + 1, 0),
            None => (&space.top, hidden + 1, 0, space.capacity.shape.warmup),
        };
        Recurrence {
            weights: weights.skip(spec.layer_range(layer).start).array,
            x: arrays.x.array(),
            gates: arrays.gates.array(),
            cells: arrays.cells.array(),
            above: above.array(),
            last: space.last.span().skip(layer * 2 * self.batch.rows * hidden).array,
            mask: self.masks_from(layer, dropout),
            d_above: space.d_inputs.array(),
            rows: self.batch.rows as i32,
            hidden: hidden as i32,
            steps: steps as i32,
            depth: spec.layer_depth(layer) as i32,
            above_depth: above_depth as i32,
            above_states: above_states as i32,
            first_scored: first_scored as i32,
            burn_in: space.capacity.shape.burn_in as i32,
        }
    }

    /// Takes every layer through the first `steps`. The first layer's inputs are multiplied for all.
    fn run_layers(&self, steps: usize, dropout: bool) -> Result<()> {
        let (Networks { stream, spec, weights, table }, space) = (self.networks, self.space);
        let ([all, ..], (threshold, gain)) = (self.points(), spec.dropout_rule());
        let masks = Dropout { masks: self.masks_from(0, dropout), threshold, gain };
        let (windows, x) = (self.batch.windows, space.layers[0].x.array());
        // SAFETY: see the module's comment.
        unsafe {
            stream.launch(
                "gather_inputs",
                Grid::over(all * WARP),
                &[&self.sizes, &windows, &table, &weights.array, &x, &masks],
            )
        }?;
        for (layer, arrays) in space.layers.iter().enumerate() {
            let points = if layer == 0 { all } else { steps * self.batch.rows };
            if points > 0 {
                // The one, which brings the bias, counts among the inputs.
                let (depth, inputs) = (spec.layer_depth(layer), 1 + spec.layer_inputs(layer));
                let x = arrays.x.span().skip(spec.hidden).matrix([points, inputs], depth);
                let (weights, gates) =
                    (self.last_weights(layer, inputs), self.gates(layer, points));
                space.kernels.multiply(x, weights, gates)?;
            }
            // SAFETY: see the module's comment.
            unsafe { space.kernels.forward(&self.recurrence(layer, steps, dropout)) }?;
        }
        Ok(())
    }

    /// The top states with their one, and the first layer's `x`, from the horizon on.
    fn head_inputs(&self) -> [Span; 2] {
        let (spec, [_, context, _]) = (self.networks.spec, self.points());
        [
            self.space.top.span().skip(context * (spec.hidden + 1)),
            self.space.layers[0].x.span().skip(context * spec.layer_depth(0)),
        ]
    }

    fn score_count(&self) -> usize {
        self.points()[2].div_ceil(POINTS_PER_SCORE)
    }

    /// Leaves the scores, and the gradients of the outputs and the top states.
    fn forward(&self, dropout: bool) -> Result<()> {
        let (Networks { stream, spec, weights, .. }, space) = (self.networks, self.space);
        assert!(space.capacity.is_training());
        self.run_layers(space.capacity.shape.steps(), dropout)?;
        let [top, x] = self.head_inputs();
        let head = Head {
            batch: self.batch.windows,
            weights: weights.skip(spec.head_range().start).array,
            top: top.array,
            x: x.array,
            d_outputs: space.d_outputs.array(),
            d_top: space.d_inputs.span().skip(self.points()[1] * spec.hidden).array,
            scores: space.scores.array(),
        };
        let grid = Grid::new(self.score_count(), THREADS);
        // SAFETY: see the module's comment.
        unsafe { stream.launch("score_head", grid, &[&self.sizes, &head]) }
    }

    /// Without dropout, and summed over the members.
    pub(super) fn loss(&self) -> Result<LossSum> {
        self.forward(false)?;
        let members = self.networks.stream.read(&self.space.scores)?;
        let scores = members.iter().flat_map(|own| &own.as_chunks().0[..self.score_count()]);
        Ok(scores.map(|&[total, count]| LossSum { total, count: count as u64 }).sum())
    }

    /// With dropout. Adds some of the gradient to `gradient`, and gives the rest with the loss.
    pub(super) fn gradient(&self, gradient: Span) -> Result<Parts> {
        let (spec, space) = (self.networks.spec, self.space);
        self.forward(true)?;
        for layer in (0..spec.layers).rev() {
            let job = self.recurrence(layer, space.capacity.shape.steps(), true);
            // SAFETY: see the module's comment.
            unsafe { space.kernels.backward(&job) }?;
            // The inputs that are learned come last: the layer below, or the embeddings.
            let learned = if layer == 0 { spec.embedded() } else { spec.hidden };
            if learned > 0 {
                let weights = self.last_weights(layer, learned).t();
                let d_inputs = self.traced(space.d_inputs.span(), learned);
                space.kernels.multiply(self.d_gates(layer), weights, d_inputs)?;
            }
        }
        self.embedding_gradient(gradient)?;
        Ok(Parts {
            scores: space.scores.array(),
            score_count: self.score_count() as i32,
            ..space.kernels.weight_gradients(&self.weight_gradients(), gradient)?
        })
    }

    /// Those of the layers, the head and the linear term.
    fn weight_gradients(&self) -> Vec<WeightGradient> {
        let (spec, [.., horizon]) = (self.networks.spec, self.points());
        let of_layer = |layer: usize| WeightGradient {
            inputs: self.traced(self.space.layers[layer].x.span(), spec.layer_depth(layer)),
            d_outputs: self.d_gates(layer),
            first_weight: spec.layer_range(layer).start,
        };
        let mut gradients: Vec<_> = (0..spec.layers).map(of_layer).collect();
        let ([top, x], d_outputs) = (self.head_inputs(), self.space.d_outputs.span());
        let (states, outputs) = (spec.hidden + 1, spec.likelihood.outputs());
        gradients.push(WeightGradient {
            inputs: top.dense([horizon, states]),
            d_outputs: d_outputs.dense([horizon, outputs]),
            first_weight: spec.head_range().start,
        });
        if !spec.linear_range().is_empty() {
            gradients.push(WeightGradient {
                inputs: x.skip(states).matrix([horizon, spec.lags.len()], spec.layer_depth(0)),
                d_outputs: d_outputs.matrix([horizon, 1], outputs),
                first_weight: spec.linear_range().start,
            });
        }
        gradients
    }

    fn embedding_gradient(&self, gradient: Span) -> Result<()> {
        let Uploaded { windows, occurrences, most_occurrences, .. } = self.batch;
        if most_occurrences == 0 {
            return Ok(());
        }
        let (Networks { stream, table, .. }, d_embedded) =
            (self.networks, self.space.d_inputs.array());
        let burn_in = self.space.capacity.shape.burn_in as i32;
        // SAFETY: see the module's comment.
        unsafe {
            stream.launch(
                "embedding_gradient",
                Grid::new(most_occurrences, THREADS),
                &[
                    &self.sizes,
                    &windows,
                    &occurrences,
                    &table,
                    &d_embedded,
                    &gradient.array,
                    &burn_in,
                ],
            )
        }
    }

    /// Draws the workspace's number of paths into `out`: `[rows, paths, horizon]`.
    pub(super) fn roll_out(&self, out: &mut [f32]) -> Result<()> {
        let (Networks { stream, spec, weights, table }, space) = (self.networks, self.space);
        self.run_layers(space.capacity.shape.warmup, false)?;
        let job = Rollout {
            batch: self.batch.windows,
            weights: weights.array,
            last: space.last.array(),
            gates: space.layers[0].gates.span().skip(self.points()[1] * GATES * spec.hidden).array,
            scratch: Array::default(),
            lags: table,
            out: space.draws.array().address,
            paths: space.capacity.paths as i32,
            tiles: 0,
        };
        // SAFETY: see the module's comment.
        unsafe { space.kernels.roll_out(self.sizes, self.batch.rows, job) }?;
        stream.read_into(&space.draws, out)
    }
}
