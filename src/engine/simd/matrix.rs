//! A layer's weights in the forms that an instruction set multiplies the fastest.

use super::cell;
use super::instruction_set::InstructionSet;
#[cfg(target_arch = "x86_64")]
use super::integers::CrossedMatrix;
use super::integers::{Kernel, Rounded, RoundedMatrix};
use super::lanes::{LANES, Lanes};
use super::matmul::{Offsets, Packed};
use crate::engine::spec::GATES;

/// Weights that are packed anew after each update.
pub(super) enum Matrix {
    Floats(Packed),
    Integers(RoundedMatrix, Kernel, InstructionSet),
}

impl Matrix {
    pub(super) fn new(set: InstructionSet, depth: usize, outputs: usize) -> Self {
        match set.integers {
            Some(kernel) => Self::Integers(RoundedMatrix::default(), kernel, set),
            None => Self::Floats(Packed::new(set, depth, outputs)),
        }
    }

    /// Takes a `[depth, outputs]` matrix.
    pub(super) fn pack(&mut self, matrix: &[f32], outputs: usize) {
        let rows = matrix.chunks_exact(outputs);
        match self {
            Self::Floats(own) => own.pack(matrix),
            Self::Integers(own, _, set) => {
                own.round(*set, (rows.len(), outputs), |first, panel| {
                    for (lanes, row) in panel.iter_mut().zip(rows.clone()) {
                        match row[first..].first_chunk() {
                            Some(whole) => lanes.0 = *whole,
                            None => lanes.0[..outputs - first].copy_from_slice(&row[first..]),
                        }
                    }
                })
            }
        }
    }

    /// Takes each output's `depth` weights in turn.
    pub(super) fn pack_transposed<'a>(
        &mut self,
        mut rows: impl Iterator<Item = &'a [f32]>,
        (depth, outputs): (usize, usize),
    ) {
        match self {
            Self::Floats(own) => own.pack_transposed(rows),
            Self::Integers(own, _, set) => own.round(*set, (depth, outputs), |_, panel| {
                for (lane, row) in (0..LANES).zip(&mut rows) {
                    panel.iter_mut().zip(row).for_each(|(lanes, &weight)| lanes.0[lane] = weight);
                }
            }),
        }
    }

    /// As `Packed::multiply`. Where the weights are integers, `x` is rounded into `spare`.
    pub(super) fn multiply(
        &self,
        (x, spare): (&[Lanes], &mut Rounded),
        out: &mut [Lanes],
        upcoming: &[Lanes],
    ) {
        match self {
            Self::Floats(own) => own.multiply(x, out, upcoming),
            Self::Integers(own, kernel, set) => {
                own.multiply(*kernel, spare.round(*set, x), out, upcoming)
            }
        }
    }
}

/// A layer's forward weights as `cell::advance` wants them. The bias stands apart, which saves a row.
pub(super) struct Frozen {
    set: InstructionSet,
    pub(super) floats: Packed,
    integers: Integers,
    /// `[GATES * hidden]`.
    pub(super) bias: Vec<f32>,
}

enum Integers {
    None,
    Plain(Matrix),
    #[cfg(target_arch = "x86_64")]
    Crossed(CrossedMatrix),
}

impl Integers {
    fn new(set: InstructionSet, matrix: &[f32], outputs: usize) -> Self {
        if set.integers.is_none() {
            return Self::None;
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(crossed) = CrossedMatrix::new(set, matrix, outputs) {
            return Self::Crossed(crossed);
        }
        let mut plain = Matrix::new(set, matrix.len() / outputs, outputs);
        plain.pack(matrix, outputs);
        Self::Plain(plain)
    }
}

impl Frozen {
    /// Takes a layer's `[depth, GATES * hidden]` matrix.
    pub(super) fn new(set: InstructionSet, matrix: &[f32], hidden: usize) -> Self {
        let scaled = |(place, weight)| weight * cell::exponent_rate(place / hidden % GATES);
        let (mut matrix, gates): (Vec<f32>, _) =
            (matrix.iter().enumerate().map(scaled).collect(), GATES * hidden);
        let bias = matrix.drain(hidden * gates..(hidden + 1) * gates).collect();
        let mut floats = Packed::new(set, matrix.len() / gates, gates);
        floats.pack(&matrix);
        Self { set, floats, integers: Integers::new(set, &matrix, gates), bias }
    }

    /// As `Packed::multiply`, plus `offsets`. It is in floats unless there is a `spare` to round `x` into.
    pub(super) fn multiply(
        &self,
        (x, spare): (&[Lanes], Option<&mut Rounded>),
        offsets: Offsets,
        out: &mut [Lanes],
    ) {
        match (&self.integers, spare) {
            #[cfg(target_arch = "x86_64")]
            (Integers::Crossed(own), Some(spare)) => return own.multiply((x, spare), offsets, out),
            (Integers::Plain(own), Some(spare)) => own.multiply((x, spare), out, &[]),
            _ => self.floats.multiply(x, out, &[]),
        }
        offsets.add_to(self.set, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;

    fn uniform(index: usize) -> f32 {
        2.0 * Key::default().uniform(index as u64) as f32 - 1.0
    }

    /// On every instruction set, and with the plain integer product too, so that any x86 tests it.
    fn forms(matrix: &[f32], hidden: usize) -> Vec<Frozen> {
        let frozen = |set| Frozen::new(set, matrix, hidden);
        let (best, mut all) = (
            InstructionSet::best(),
            Vec::from_iter(InstructionSet::available().into_iter().map(frozen)),
        );
        let without_vectors = InstructionSet { integers: best.integers, ..all[all.len() - 1].set };
        all.push(frozen(without_vectors));
        all
    }

    #[test]
    fn a_frozen_product_errs_no_more_than_its_rounding_implies() {
        for (hidden, inputs, given) in
            [(1, 1, 0), (3, 6, 3), (5, 9, 2), (40, 51, 7), (40, 40, 40), (9, 2000, 2000)]
        {
            let (gates, depth) = (GATES * hidden, hidden + given);
            // The first output's weights and the first lanes' values all pull one way. The second output and the
            // fourth lane each have one entry that dwarfs the rest, at the places that Winograd's product adds.
            let weight = |row: usize, m: usize| match m {
                0 => 3.0,
                1 if row == 2 => 1e3,
                _ => uniform(row * gates + m).powi(3),
            };
            let value = |k: usize, lane: usize| match lane {
                0..3 => [1e9, -1e-9, 0.0][lane],
                3 if k == 0 => -1e3,
                4 if k == 0 => 1e3,
                5 if k + 1 == depth => f32::NAN,
                _ => uniform(!(k * LANES + lane)),
            };
            let matrix = Vec::from_iter(
                (0..(hidden + 1 + inputs) * gates)
                    .map(|place| weight(place / gates, place % gates)),
            );
            let x = Vec::from_iter(
                (0..depth).map(|k| Lanes(std::array::from_fn(|lane| value(k, lane)))),
            );
            for (form, frozen) in forms(&matrix, hidden).iter().enumerate() {
                let product = |offsets| {
                    let mut out = vec![Lanes::ONE; gates];
                    frozen.multiply((&x, Some(&mut Rounded::default())), offsets, &mut out);
                    Vec::from_iter(
                        out.iter().map(|lanes| lanes.0.map(|one| (!one.is_nan()).then_some(one))),
                    )
                };
                let by_lane = Vec::from_iter(frozen.bias.iter().map(|&bias| Lanes([bias; LANES])));
                let out = product(Offsets::Shared(&frozen.bias));
                // Otherwise a series' forecast would depend on which others share its tiles.
                assert_eq!(out, product(Offsets::ByLane(&by_lane)), "form {form}");
                for (m, lane) in (0..gates).flat_map(|m| (0..LANES).map(move |lane| (m, lane))) {
                    let rate = f64::from(cell::exponent_rate(m / hidden));
                    let column = Vec::from_iter(
                        (0..=hidden + inputs).map(|row| rate * f64::from(weight(row, m))),
                    );
                    let (bias, column) =
                        (column[hidden], [&column[..hidden], &column[hidden + 1..]].concat());
                    let values = Vec::from_iter(x.iter().map(|lanes| f64::from(lanes.0[lane])));
                    let expected =
                        bias + column.iter().zip(&values).map(|(a, b)| a * b).sum::<f64>();
                    // Rounding moves each value by at most half a step, of which a vector's length has 16,383 or more.
                    let length = |all: &[f64]| all.iter().map(|one| one * one).sum::<f64>().sqrt();
                    let moved = (depth as f64).sqrt() / 16383.0 * length(&column) * length(&values);
                    let is_close =
                        |own| (f64::from(own) - expected).abs() <= moved + 1e-6 * bias.abs();
                    assert!(
                        out[m][lane].map_or(lane == 5, is_close),
                        "form {form}: {m} in lane {lane} of {depth}"
                    );
                }
            }
        }
    }
}
