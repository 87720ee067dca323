//! A series' local level and its season, by classical decomposition with weights.

/// The level is a centred moving mean. The season is added to it, or multiplies it.
pub(super) struct Baseline {
    half_width: usize,
    pub(super) level: Vec<f64>,
    /// One for each phase, counted from the first value.
    pub(super) season: Vec<f64>,
}

impl Baseline {
    /// `neutral` is the season that changes nothing: 0 to add, or 1 to multiply.
    pub(super) fn new(len: usize, width: usize, season: usize, neutral: f64) -> Self {
        Self { half_width: width / 2, level: vec![0.0; len], season: vec![neutral; season] }
    }

    /// Fits `values` as level + season. NaN is missing.
    pub(super) fn additive(values: &[f64], width: usize, season: usize) -> Self {
        let mut baseline = Self::new(values.len(), width, season, 0.0);
        let weight = |t: usize| if values[t].is_nan() { 0.0 } else { 1.0 };
        for _ in 0..2 {
            baseline.improve_additive(|t| values[t], weight);
        }
        baseline
    }

    /// One round of fitting the level to what the season leaves, and the season to the rest.
    pub(super) fn improve_additive(
        &mut self,
        value: impl Fn(usize) -> f64,
        weight: impl Fn(usize) -> f64,
    ) {
        self.fit_level(|t, season| (value(t) - season, 1.0), &weight);
        self.fit_season(|t, level| (value(t) - level, 1.0), &weight);
    }

    /// The same for `value = level * season * factor`.
    pub(super) fn improve_multiplicative(
        &mut self,
        value: impl Fn(usize) -> f64,
        factor: impl Fn(usize) -> f64,
        weight: impl Fn(usize) -> f64,
    ) {
        self.fit_level(|t, season| (value(t), season * factor(t)), &weight);
        let relative =
            |t, level| if level > 0.0 { (value(t) / level, factor(t)) } else { (0.0, 0.0) };
        self.fit_season(relative, &weight);
    }

    /// The level is the ratio of two moving sums. Near the ends the window narrows on both sides,
    /// since a lopsided one would take a trend for an effect.
    fn fit_level(
        &mut self,
        terms: impl Fn(usize, f64) -> (f64, f64),
        weight: impl Fn(usize) -> f64,
    ) {
        let len = self.level.len();
        let mut running = vec![(0.0, 0.0); len + 1];
        for (t, &season) in (0..len).zip(self.season.iter().cycle()) {
            running[t + 1] = add_weighted(running[t], weight(t), || terms(t, season));
        }
        for (t, level) in self.level.iter_mut().enumerate() {
            let reach = self.half_width.min(t).min(len - 1 - t);
            let (before, after) = (running[t - reach], running[t + reach + 1]);
            *level =
                if after.1 > before.1 { (after.0 - before.0) / (after.1 - before.1) } else { 0.0 };
        }
    }

    fn fit_season(
        &mut self,
        terms: impl Fn(usize, f64) -> (f64, f64),
        weight: impl Fn(usize) -> f64,
    ) {
        let mut sums = vec![(0.0, 0.0); self.season.len()];
        for ((t, &level), phase) in self.level.iter().enumerate().zip((0..sums.len()).cycle()) {
            sums[phase] = add_weighted(sums[phase], weight(t), || terms(t, level));
        }
        for (season, (above, below)) in self.season.iter_mut().zip(sums) {
            if below > 0.0 {
                *season = above / below;
            }
        }
    }
}

/// Terms without weight are not computed, since they may be NaN.
fn add_weighted(sums: (f64, f64), weight: f64, terms: impl FnOnce() -> (f64, f64)) -> (f64, f64) {
    if weight == 0.0 {
        return sums;
    }
    let terms = terms();
    (sums.0 + weight * terms.0, sums.1 + weight * terms.1)
}
