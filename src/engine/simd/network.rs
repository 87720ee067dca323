//! The weights, packed for the kernels, and a tile's windows, turned so that rows lie in lanes.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::head::Head;
use super::instruction_set::{InstructionSet, dispatch};
use super::lanes::{LANES, Lanes, Simd, zeroed};
use super::matrix::{Frozen, Matrix};
use crate::engine::batch::{Shape, Window};
use crate::engine::spec::{GATES, Spec};

pub(super) struct Layer {
    /// From the previous state, a one and the inputs to the gates.
    pub(super) forward: Matrix,
    /// From the gates to the previous state and the inputs that are learned: the layer below, or
    /// the embeddings.
    pub(super) backward: Matrix,
    /// Made once paths are drawn.
    frozen: OnceLock<Frozen>,
}

pub(super) struct Network {
    pub(super) set: InstructionSet,
    pub(super) spec: Spec,
    /// Call `repack` after a change.
    pub(super) weights: Vec<f32>,
    pub(super) layers: Vec<Layer>,
}

impl Network {
    pub(super) fn new(set: InstructionSet, spec: Spec, weights: &[f32]) -> Self {
        assert_eq!(weights.len(), spec.num_weights());
        let gates = GATES * spec.hidden;
        let layer = |layer| {
            let learned = spec.hidden + if layer == 0 { spec.embedded() } else { spec.hidden };
            let forward = Matrix::new(set, spec.layer_depth(layer), gates);
            Layer { forward, backward: Matrix::new(set, gates, learned), frozen: OnceLock::new() }
        };
        let layers = (0..spec.layers).map(layer).collect();
        let mut network = Self { set, spec, weights: weights.to_vec(), layers };
        network.repack();
        network
    }

    pub(super) fn repack(&mut self) {
        let Self { spec, weights, layers, .. } = self;
        layers.par_iter_mut().enumerate().for_each(|(index, layer)| {
            let given = 1 + if index == 0 { spec.lags.len() + spec.reals } else { 0 };
            let (matrix, gates) = (&weights[spec.layer_range(index)], GATES * spec.hidden);
            layer.forward.pack(matrix, gates);
            layer.frozen.take();
            let rows = matrix.chunks_exact(gates);
            let learned =
                rows.clone().take(spec.hidden).chain(rows.clone().skip(spec.hidden + given));
            layer.backward.pack_transposed(learned, (gates, rows.len() - given));
        });
    }

    pub(super) fn frozen(&self, layer: usize) -> &Frozen {
        let Self { set, spec, weights, layers } = self;
        layers[layer]
            .frozen
            .get_or_init(|| Frozen::new(*set, &weights[spec.layer_range(layer)], spec.hidden))
    }

    pub(super) fn head(&self) -> Head<'_> {
        Head {
            set: self.set,
            outputs: self.spec.likelihood.outputs(),
            weights: &self.weights[self.spec.head_range()],
            linear: &self.weights[self.spec.linear_range()],
        }
    }
}

/// Up to `LANES` windows. Unused lanes hold zeros.
#[derive(Default)]
pub(super) struct TileInputs {
    /// `[values]`.
    values: Vec<Lanes>,
    /// `[reals, steps]`.
    reals: Vec<Lanes>,
    /// `[steps, embedded]`.
    embedded: Vec<Lanes>,
}

impl TileInputs {
    pub(super) fn load(&mut self, network: &Network, shape: Shape, windows: &[Window]) {
        interleave(network.set, windows, |window| &window.values, &mut self.values);
        interleave(network.set, windows, |window| &window.reals, &mut self.reals);
        zeroed(&mut self.embedded, shape.steps() * network.spec.embedded());
        visit_embedded(&network.spec, windows, |input, row, weight| {
            self.embedded[input].0[row] = network.weights[weight];
        });
    }

    /// Writes the first layer's inputs at step `t`: the lags, the reals, then the embeddings.
    pub(super) fn gather(&self, spec: &Spec, shape: Shape, t: usize, inputs: &mut [Lanes]) {
        let (lagged, reals) = inputs.split_at_mut(spec.lags.len());
        for (input, lag) in lagged.iter_mut().zip(&spec.lags) {
            *input = self.values[shape.reach + t - lag];
        }
        let (reals, embedded) = reals.split_at_mut(shape.reals);
        for (real, input) in reals.iter_mut().enumerate() {
            *input = self.reals[real * shape.steps() + t];
        }
        embedded.copy_from_slice(&self.embedded[t * embedded.len()..][..embedded.len()]);
    }
}

/// Shows `visit` every embedded input: its place in `[steps, embedded]`, its row, and its weight's place.
pub(super) fn visit_embedded(
    spec: &Spec,
    windows: &[Window],
    mut visit: impl FnMut(usize, usize, usize),
) {
    let (stride, mut first_input) = (spec.embedded(), 0);
    for (column, (embedding, first_weight)) in spec.placed_embeddings().enumerate() {
        for (row, window) in windows.iter().enumerate() {
            let categories = window.categories[column..].iter().step_by(spec.embeddings.len());
            for (t, &category) in categories.enumerate() {
                let (input, weight) =
                    (t * stride + first_input, first_weight + category as usize * embedding.size);
                (0..embedding.size).for_each(|part| visit(input + part, row, weight + part));
            }
        }
        first_input += embedding.size;
    }
}

/// Puts each window's `part` in its lane of `out`.
fn interleave(
    set: InstructionSet,
    windows: &[Window],
    part: impl Fn(&Window) -> &Vec<f32>,
    out: &mut Vec<Lanes>,
) {
    out.resize(part(&windows[0]).len().next_multiple_of(LANES), Lanes::ZERO);
    let mut square = [Lanes::ZERO; LANES];
    dispatch!(set, simd => {
        for (index, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            for (row, window) in square.iter_mut().zip(windows) {
                let rest = &part(window)[index * LANES..];
                match rest.first_chunk() {
                    Some(whole) => row.0 = *whole,
                    None => row.0[..rest.len()].copy_from_slice(rest),
                }
            }
            simd.transpose(&square, out);
        }
    });
}
