//! Counter-based random numbers (Philox 4x32-10, Salmon et al. 2011).
//!
//! A number depends only on its key and its counter, so it is the same on any thread or device.

/// The independent uses of one seed.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Weights = 1,
    Windows = 2,
    Paths = 3,
}

/// Names one stream of random numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub(crate) [u32; 2]);

impl Key {
    pub(crate) fn new(seed: u64, purpose: Purpose) -> Self {
        Self([seed as u32, (seed >> 32) as u32]).child(purpose as u64)
    }

    /// An independent stream for each `index`.
    pub(crate) fn child(self, index: u64) -> Self {
        // No draw uses this last counter word.
        let [low, high, ..] = self.bits([index as u32, (index >> 32) as u32, 0, u32::MAX]);
        Self([low, high])
    }

    #[inline(always)]
    pub(crate) fn bits(self, mut counter: [u32; 4]) -> [u32; 4] {
        let mut key = self.0;
        for _ in 0..10 {
            let first = u64::from(counter[0]) * 0xD251_1F53;
            let second = u64::from(counter[2]) * 0xCD9E_8D57;
            counter = [
                (second >> 32) as u32 ^ counter[1] ^ key[0],
                second as u32,
                (first >> 32) as u32 ^ counter[3] ^ key[1],
                first as u32,
            ];
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        counter
    }

    /// Uniform on `[0, 1)`.
    pub(crate) fn uniform(self, index: u64) -> f64 {
        let [low, high, ..] = self.bits([index as u32, (index >> 32) as u32, 0, 0]);
        ((u64::from(high) << 32 | u64::from(low)) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// The standard normal noise of a sample path, step by step.
    pub(crate) fn normals(self, path: usize) -> impl Iterator<Item = f32> {
        (0..u32::MAX).flat_map(move |block| {
            let [a, b, c, d] = self.bits([block, path as u32, 0, 1]);
            let (first, second) = (box_muller(a, b), box_muller(c, d));
            [first.0, first.1, second.0, second.1]
        })
    }

    /// The 16-bit dropout draws of units `8 * group..8 * group + 8`.
    #[inline(always)]
    pub(crate) fn dropout_draws(self, layer: usize, step: usize, group: usize) -> [u32; 8] {
        let words = self.bits([group as u32, step as u32, layer as u32, 2]);
        std::array::from_fn(|unit| (words[unit / 2] >> (16 * (unit % 2))) & 0xFFFF)
    }
}

fn box_muller(radius_bits: u32, angle_bits: u32) -> (f32, f32) {
    const UNIT: f32 = 1.0 / 4_294_967_296.0;
    let radius = (-2.0 * ((radius_bits as f32 + 0.5) * UNIT).ln()).sqrt();
    let (sin, cos) = (angle_bits as f32 * UNIT * std::f32::consts::TAU).sin_cos();
    (radius * cos, radius * sin)
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{ContinuousCDF, Normal};

    use super::*;

    #[test]
    fn philox_gives_the_published_known_answers() {
        assert_eq!(Key([0, 0]).bits([0; 4]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(
            Key([u32::MAX; 2]).bits([u32::MAX; 4]),
            [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]
        );
    }

    #[test]
    fn normals_follow_the_normal_distribution() {
        let key = Key::new(7, Purpose::Paths);
        let mut draws: Vec<f32> = (0..1000).flat_map(|path| key.normals(path).take(50)).collect();
        draws.sort_by(f32::total_cmp);
        let count = draws.len() as f64;
        for (rank, &draw) in draws.iter().enumerate() {
            let distance = Normal::standard().cdf(draw.into()) - rank as f64 / count;
            // The Kolmogorov-Smirnov bound at the 0.1% level.
            assert!(distance.abs() < 1.95 / count.sqrt(), "{distance} at {draw}");
        }
    }
}
