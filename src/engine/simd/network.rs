//! The weights, packed for the kernels, and a tile's windows, turned so that rows lie in lanes.

use rayon::prelude::*;

use super::head::Head;
use super::lanes::{InstructionSet, Lanes};
use super::matmul::Packed;
use crate::batch::{Shape, Window};
use crate::spec::{GATES, Spec};

pub(super) struct Layer {
    /// From the previous state, a one and the inputs to the gates.
    pub(super) forward: Packed,
    /// From the gates to the previous state and, above the first layer, the inputs.
    pub(super) backward: Packed,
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
        let layer = |layer| Layer {
            forward: Packed::new(set, spec.layer_depth(layer), gates),
            backward: Packed::new(
                set,
                gates,
                if layer == 0 { spec.hidden } else { 2 * spec.hidden },
            ),
        };
        let layers = (0..spec.layers).map(layer).collect();
        let mut network = Self { set, spec, weights: weights.to_vec(), layers };
        network.repack();
        network
    }

    pub(super) fn repack(&mut self) {
        let hidden = self.spec.hidden;
        self.layers.par_iter_mut().enumerate().for_each(|(index, layer)| {
            let matrix = &self.weights[self.spec.layer_range(index)];
            layer.forward.pack(matrix);
            let rows = matrix.chunks_exact(GATES * hidden);
            layer.backward.pack_transposed(rows.clone().take(hidden).chain(rows.skip(hidden + 1)));
        });
    }

    pub(super) fn head(&self) -> Head<'_> {
        Head {
            set: self.set,
            weights: self.weights[self.spec.head_range()].as_chunks().0,
            linear: &self.weights[self.spec.linear_range()],
        }
    }
}

/// Up to `LANES` windows. Unused lanes hold zeros.
#[derive(Default)]
pub(super) struct TileInputs {
    /// `[values]`.
    values: Vec<Lanes>,
    /// `[steps, reals]`.
    reals: Vec<Lanes>,
}

impl TileInputs {
    pub(super) fn load(&mut self, windows: &[Window]) {
        interleave(windows, |window| &window.values, &mut self.values);
        interleave(windows, |window| &window.reals, &mut self.reals);
    }

    /// Writes the first layer's inputs at step `t`: the lags, then the reals.
    pub(super) fn gather(&self, spec: &Spec, shape: Shape, t: usize, inputs: &mut [Lanes]) {
        let (lagged, reals) = inputs.split_at_mut(spec.lags.len());
        for (input, lag) in lagged.iter_mut().zip(&spec.lags) {
            *input = self.values[shape.reach + t - lag];
        }
        reals[..shape.reals].copy_from_slice(&self.reals[t * shape.reals..][..shape.reals]);
    }
}

fn interleave(windows: &[Window], part: impl Fn(&Window) -> &Vec<f32>, out: &mut Vec<Lanes>) {
    // Stretches that fit the first-level cache.
    const STRETCH: usize = 128;
    out.resize(part(&windows[0]).len(), Lanes::ZERO);
    for (index, stretch) in out.chunks_mut(STRETCH).enumerate() {
        stretch.fill(Lanes::ZERO);
        for (row, window) in windows.iter().enumerate() {
            for (lanes, &value) in stretch.iter_mut().zip(&part(window)[index * STRETCH..]) {
                lanes.0[row] = value;
            }
        }
    }
}
