//! Counter-based random numbers (Philox 4x32-10, Salmon et al. 2011).
//!
//! A number depends only on its key and its counter, so it is the same on any thread or device.

/// The fractions of its multiples spread evenly over 0 to 1, and fall in step with no season.
pub(crate) const GOLDEN: f64 = 0.618_033_988_749_895;

/// At most `most` numbers below `total`, ascending. They are spread evenly, but in step with no season.
pub(crate) fn spread_below(total: usize, most: usize) -> impl ExactSizeIterator<Item = usize> {
    let count = total.min(most);
    (0..count).map(move |index| {
        let [low, high] = [index, index + 1].map(|index| total * index / count);
        low + ((GOLDEN * index as f64).fract() * (high - low) as f64) as usize
    })
}

/// At most `most` of `all`, picked in that way.
pub(crate) fn spread<T: Copy>(all: &[T], most: usize) -> Vec<T> {
    spread_below(all.len(), most).map(|index| all[index]).collect()
}

/// The independent uses of one seed.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Weights = 1,
    Windows = 2,
    Paths = 3,
    Shocks = 4,
    Trials = 5,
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
    pub(crate) fn bits(self, counter: [u32; 4]) -> [u32; 4] {
        // Only each word's low half counts. Kept at a product's width, the words vectorise without shuffles.
        let (mut key, mut words) = (self.0.map(u64::from), counter.map(u64::from));
        for _ in 0..10 {
            let first = u64::from(words[0] as u32) * 0xD251_1F53;
            let second = u64::from(words[2] as u32) * 0xCD9E_8D57;
            words = [
                (second >> 32) ^ words[1] ^ key[0],
                second,
                (first >> 32) ^ words[3] ^ key[1],
                first,
            ];
            key = [key[0] + 0x9E37_79B9, key[1] + 0xBB67_AE85];
        }
        words.map(|word| word as u32)
    }

    /// Uniform on `[0, 1)`.
    pub(crate) fn uniform(self, index: u64) -> f64 {
        let [low, high, ..] = self.bits([index as u32, (index >> 32) as u32, 0, 0]);
        ((u64::from(high) << 32 | u64::from(low)) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// The random numbers of one step of one sample path.
    #[inline(always)]
    pub(crate) fn noise(self, path: usize, step: usize) -> Noise {
        Noise { key: self, path: path as u32, step: step as u32 }
    }

    /// The dropout draws of units `8 * group..8 * group + 8`, two in each word and the low half first.
    #[inline(always)]
    pub(crate) fn dropout_words(self, layer: usize, step: usize, group: usize) -> [u32; 4] {
        self.bits([group as u32, step as u32, layer as u32, 2])
    }

    /// The same, one by one.
    pub(crate) fn dropout_draws(self, layer: usize, step: usize, group: usize) -> [u32; 8] {
        let words = self.dropout_words(layer, step, group);
        std::array::from_fn(|unit| (words[unit / 2] >> (16 * (unit % 2))) & 0xFFFF)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Noise {
    key: Key,
    path: u32,
    step: u32,
}

impl Noise {
    /// Four that are uniform on `(0, 1)`, and independent for each `round`.
    #[inline(always)]
    pub(crate) fn uniforms(self, round: u32) -> [f64; 4] {
        let bits = self.key.bits([self.step, self.path, round, 1]);
        bits.map(|bits| (f64::from(bits) + 0.5) / 4_294_967_296.0)
    }

    /// An exponential draw, and the cosine of a uniform angle.
    #[inline]
    pub(crate) fn polar(self) -> (f32, f32) {
        let [radius, angle, ..] = self.uniforms(0);
        (-(radius as f32).ln(), (angle as f32 * std::f32::consts::TAU).cos())
    }

    pub(crate) fn normal(self) -> f32 {
        let (exponential, cosine) = self.polar();
        (2.0 * exponential).sqrt() * cosine
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn philox_gives_the_published_known_answers() {
        assert_eq!(Key([0, 0]).bits([0; 4]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(
            Key([u32::MAX; 2]).bits([u32::MAX; 4]),
            [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]
        );
    }
}
