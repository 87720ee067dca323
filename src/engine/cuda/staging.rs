//! The way batches get to the device: through a ring of page-locked buffers, each with its twin on
//! the device, and on a stream of their own. So a round's upload overlaps the kernels of the round
//! before it.

use candle_core::cuda::cudarc::driver::{CudaEvent, PinnedHostSlice, result};

use super::arguments::Array;
use super::stream::{Buffer, Stream};
use crate::engine::batch::{Shape, Window};
use crate::engine::spec::Spec;
use crate::error::Result;

/// How many rounds the host may run ahead in training.
const STAGES: usize = 3;

/// An embedding's first input, a category, and a row that has it: the kernels' `Occurrence`.
type Occurrence = [u32; 3];

struct Stage {
    words: PinnedHostSlice<u32>,
    on_device: Buffer<u32>,
    /// Passed once the device has taken the words.
    copied: CudaEvent,
    /// Passed once no kernel needs `on_device` any more.
    released: CudaEvent,
}

impl Drop for Stage {
    fn drop(&mut self) {
        // If this fails, the GPU has failed, and is reading nothing.
        self.copied.synchronize().ok();
    }
}

/// Batches on the device. They are valid until the next upload.
#[derive(Clone, Copy)]
pub(super) struct Uploaded {
    pub(super) rows: usize,
    /// A `Window` of the kernels for each row.
    pub(super) windows: Array,
    /// In training, a count and then that many sorted occurrences.
    pub(super) occurrences: Array,
    pub(super) most_occurrences: usize,
}

pub(super) struct Staging {
    shape: Shape,
    is_training: bool,
    stages: Vec<Stage>,
}

fn words_per_row(shape: Shape) -> usize {
    3 + shape.size() + 3 * shape.horizon
}

impl Staging {
    /// In training there is room for a batch for each member, and otherwise for one.
    pub(super) fn new(
        stream: &Stream,
        spec: &Spec,
        shape: Shape,
        rows: usize,
        is_training: bool,
    ) -> Result<Self> {
        let mut words = rows * words_per_row(shape) + 1;
        if is_training {
            let categories = spec.embeddings.iter().map(|own| own.categories.min(shape.steps()));
            words = stream.members * (words + 3 * rows * categories.sum::<usize>());
        }
        let (gpu, context) = (&stream.gpu, stream.queue.context());
        let stage = |_| {
            let on_device = stream.allocate_shared(words)?;
            // SAFETY: the words are plain numbers, and those that matter are written before each copy.
            let words = gpu.check(unsafe { context.alloc_pinned(words) })?;
            let event = || gpu.check(context.new_event(None));
            let (copied, released) = (event()?, event()?);
            // The allocation is queued with the kernels, so the first copy must wait for it too.
            gpu.check(released.record(&stream.queue))?;
            Ok(Stage { words, on_device, copied, released })
        };
        Ok(Self {
            shape,
            is_training,
            stages: (0..if is_training { STAGES } else { 1 }).map(stage).collect::<Result<_>>()?,
        })
    }

    /// Takes equally many windows for each member, or one set that all share. It waits only if the
    /// device is a whole ring behind.
    pub(super) fn upload(
        &mut self,
        stream: &Stream,
        spec: &Spec,
        batches: &[&[Window]],
    ) -> Result<Uploaded> {
        let list = |windows: &&[Window]| match self.is_training {
            true => occurrences(spec, windows),
            false => Vec::new(),
        };
        let lists: Vec<_> = batches.iter().map(list).collect();
        let most_occurrences = lists.iter().map(Vec::len).max().unwrap_or(0);
        let (rows, row_words) = (batches[0].len(), words_per_row(self.shape));
        let member_words = rows * row_words + 1 + 3 * most_occurrences;

        // Every kernel that reads the last upload has been queued by now.
        stream.gpu.check(self.stages[0].released.record(&stream.queue))?;
        self.stages.rotate_left(1);
        let (gpu, stage) = (&stream.gpu, &mut self.stages[0]);
        gpu.check(stage.copied.synchronize())?;
        let words = &mut gpu.check(stage.words.as_mut_slice())?[..batches.len() * member_words];
        for ((windows, list), words) in
            batches.iter().zip(&lists).zip(words.chunks_exact_mut(member_words))
        {
            assert_eq!(windows.len(), rows);
            let rest = windows.iter().fold(words, put_window);
            put(put(rest, &[list.len() as u32], u32::from), list.as_flattened(), u32::from);
        }
        let address = stage.on_device.array().address;
        gpu.check(stream.copies.wait(&stage.released))?;
        // SAFETY: the device's buffer is as long as the stage, whose words stay as they are until
        // `copied` has passed. Waiting for that has bound the context.
        gpu.check(unsafe { result::memcpy_htod_async(address, words, stream.copies.cu_stream()) })?;
        gpu.check(stage.copied.record(&stream.copies))?;
        gpu.check(stream.queue.wait(&stage.copied))?;

        let member_stride = if batches.len() == 1 { 0 } else { member_words };
        let after_windows = address + (rows * row_words * size_of::<u32>()) as u64;
        Ok(Uploaded {
            rows,
            windows: Array { address, member_stride },
            occurrences: Array { address: after_windows, member_stride },
            most_occurrences,
        })
    }
}

/// Sorted, so that an embedding's gradient visits each category's rows alone, in a fixed order.
fn occurrences(spec: &Spec, windows: &[Window]) -> Vec<Occurrence> {
    let (mut all, mut first_input) = (Vec::new(), 0);
    for (column, embedding) in spec.embeddings.iter().enumerate() {
        for (row, window) in windows.iter().enumerate() {
            for &category in window.categories[column..].iter().step_by(spec.embeddings.len()) {
                // A static category is the same at every step, so this keeps the list short.
                if all.last() != Some(&[first_input, category, row as u32]) {
                    all.push([first_input, category, row as u32]);
                }
            }
        }
        first_input += embedding.size as u32;
    }
    all.sort_unstable();
    all.dedup();
    all
}

/// Writes the kernels' `Window` at the start of `words`, and gives the rest.
fn put_window<'a>(words: &'a mut [u32], window: &Window) -> &'a mut [u32] {
    let rest = put(words, &window.key.0, u32::from);
    let rest = put(rest, &[window.scale], f32::to_bits);
    let rest = put(rest, window.bounds.as_flattened(), f32::to_bits);
    let rest = put(rest, &window.values, f32::to_bits);
    let rest = put(rest, &window.reals, f32::to_bits);
    let rest = put(rest, &window.categories, u32::from);
    put(rest, &window.observed, u32::from)
}

fn put<'a, T: Copy>(words: &'a mut [u32], values: &[T], word: impl Fn(T) -> u32) -> &'a mut [u32] {
    let (own, rest) = words.split_at_mut(values.len());
    own.iter_mut().zip(values).for_each(|(out, &value)| *out = word(value));
    rest
}
