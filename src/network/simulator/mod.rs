//! Makes up series of the kinds that forecasters meet. Pretraining sees nothing else.
//!
//! A series is a sum of parts, each there by chance and at a random size, which is then observed in
//! one of several ways. The chances and sizes are a prior: what a network expects before any data.

mod dice;
mod seasons;

use dice::Dice;

use crate::floats::{add_scaled, running_totals};
use crate::moments::Moments;
use crate::random::Key;

/// Noise, swings that die away, a wandering level and a trend. `pace` is the steps in the longest
/// season: where they are many, a level moves little in one of them.
fn add_movement(dice: &mut Dice, sum: &mut [f64], pace: f64) {
    let (is_coarse, is_yearly) = (pace <= 12.0, pace == 1.0);
    if let Some(size) = dice.maybe(if is_yearly { 0.5 } else { 0.75 }, 0.08, 1.2) {
        add_scaled(sum, size, &dice.shocks());
    }
    for (chance, shortest, longest) in [(0.65, 0.7, 20.0), (0.45, 10.0, 400.0)] {
        if let Some(size) = dice.maybe(chance, 0.2, 2.5) {
            let (shocks, steps) = (dice.shocks(), dice.size(shortest, longest));
            let mut swings = dice.remembering(shocks, steps);
            // Weather and water change smoothly.
            if let Some(rate) = dice.maybe(0.3, 0.15, 0.8) {
                (1..swings.len())
                    .for_each(|t| swings[t] += (1.0 - rate) * (swings[t - 1] - swings[t]));
            }
            add_scaled(sum, size, &swings);
        }
    }
    if let Some(size) = dice.maybe(if is_coarse { 0.7 } else { 0.45 }, 0.08, 1.5) {
        add_scaled(sum, size * pace.powf(-0.3), &running_totals(dice.shocks()));
    }
    if let Some(size) = dice.maybe(if is_coarse { 0.65 } else { 0.3 }, 0.08, 1.2) {
        let (steps, swing) = (dice.size(2.0, 40.0) * pace.sqrt(), dice.size(0.15, 1.5));
        // More things grow than shrink.
        let mut slopes = vec![0.6 + 0.8 * dice.normal(); sum.len()];
        add_scaled(&mut slopes, swing, &dice.drift(steps));
        add_scaled(sum, size * pace.powf(-0.65), &running_totals(slopes));
    }
}

fn add_seasons(dice: &mut Dice, sum: &mut [f64], [short, long]: [usize; 2]) {
    // A year holds a little more than its whole weeks.
    let exact = |period: usize| {
        period as f64 * if period.is_multiple_of(52) { 365.25 / 364.0 } else { 1.0 }
    };
    let is_hourly = short > 7 && long == 7 * short;
    if short > 1
        && let Some(size) =
            dice.maybe(if is_hourly { 0.9 } else { 0.68 }, 0.2, if is_hourly { 10.0 } else { 5.0 })
    {
        let mut season = seasons::season(dice, exact(short));
        if is_hourly && dice.chance(0.65) {
            seasons::add_week(dice, &mut season, short);
        }
        add_scaled(sum, size, &season);
    }
    if long > 1
        && let Some(size) = dice.maybe(if is_hourly { 0.25 } else { 0.45 }, 0.15, 3.5)
    {
        add_scaled(sum, size, &seasons::season(dice, exact(long)));
    }
    // A job that runs in every cycle, but not always at the same step.
    if short >= 12
        && let Some(size) = dice.maybe(0.04, 2.0, 20.0)
    {
        let (first, spread) = (dice.below(short), dice.size(2.0, short as f64 / 4.0) as usize);
        for start in (first..sum.len().saturating_sub(spread)).step_by(short) {
            sum[start + dice.below(spread)] += size;
        }
    }
    // A cycle that no calendar tells of.
    if let Some(size) = dice.maybe(0.07, 0.3, 3.0) {
        let period = dice.size(3.0, 80.0);
        add_scaled(sum, size, &seasons::season(dice, period));
    }
}

/// Steps that last, spikes that fade, and spells at another level.
fn add_accidents(dice: &mut Dice, sum: &mut [f64]) {
    let len = sum.len();
    if let Some(size) = dice.maybe(0.25, 0.5, 5.0) {
        let (mut steps, apart) = (vec![0.0; len], dice.size(20.0, 600.0));
        dice.times(apart).into_iter().for_each(|t| steps[t] = dice.normal());
        add_scaled(sum, size, &running_totals(steps));
    }
    if let Some(size) = dice.maybe(0.25, 1.0, 6.0) {
        let (mut spikes, apart) = (vec![0.0; len], dice.size(8.0, 200.0));
        dice.times(apart).into_iter().for_each(|t| spikes[t] = dice.normal().abs());
        let kept = dice.maybe(0.5, 0.3, 0.93).unwrap_or(0.0);
        (1..len).for_each(|t| spikes[t] += kept * spikes[t - 1]);
        add_scaled(sum, if dice.chance(0.7) { size } else { -size }, &spikes);
    }
    if let Some(size) = dice.maybe(0.12, 1.0, 5.0) {
        let (apart, size) = (dice.size(20.0, 300.0), if dice.chance(0.6) { size } else { -size });
        let usual = dice.size(1.5, apart / 5.0);
        for first in dice.times(apart) {
            let (steps, height) = (usual * dice.size(0.5, 2.0), size * dice.size(0.6, 1.6));
            sum[first..].iter_mut().take(steps.ceil() as usize).for_each(|value| *value += height);
        }
    }
}

/// `len` values with a mean of 0 and a deviation of 1. A season of 1 is none.
pub(super) fn signal(key: Key, len: usize, seasons: [usize; 2]) -> Vec<f64> {
    let dice = &mut Dice::new(key, len);
    let mut sum = vec![0.0; len];
    add_scaled(&mut sum, 0.04, &dice.normals(len));
    add_movement(dice, &mut sum, seasons[0].max(seasons[1]) as f64);
    // A mature business, or a machine, does little but repeat itself.
    if let Some(share) = dice.maybe(0.12, 0.03, 0.5) {
        sum.iter_mut().for_each(|value| *value *= share);
    }
    add_seasons(dice, &mut sum, seasons);
    add_accidents(dice, &mut sum);
    let Moments { mean, deviation, .. } = Moments::of(&sum).unwrap_or_default();
    sum.into_iter().map(|value| (value - mean) / deviation).collect()
}

/// What an item's life multiplies its demand by: it may start slowly or with a peak, fade, or die.
fn life(dice: &mut Dice) -> Vec<f64> {
    let (len, mut factors) = (dice.len as f64, vec![1.0; dice.len]);
    if let Some(rise) = dice.maybe(if len < 40.0 { 0.2 } else { 0.08 }, 0.5, 2.0 + len / 4.0) {
        let (peak, fall) = (dice.maybe(0.5, 1.0, 20.0).unwrap_or(0.0), rise * dice.size(1.0, 6.0));
        let launch = |t: f64| (1.0 - (-t / rise).exp()) * (1.0 + peak * (-t / fall).exp());
        (1..).zip(&mut factors).for_each(|(t, factor)| *factor = launch(t.into()));
    }
    if let Some(steps) = dice.maybe(0.05, 0.1, 1.0 + len / 4.0) {
        let last = dice.size(1.0, len) as usize;
        let ending = (1..).zip(&mut factors[dice.len - last..]);
        ending.for_each(|(t, factor)| *factor *= (-f64::from(t) / steps).exp());
    }
    factors
}

/// Some things sell, or run, for only a part of each season.
fn shut_out_of_season(dice: &mut Dice, values: &mut [f64], seasons: [usize; 2]) {
    let period = seasons[dice.below(2)];
    if period > 1 && dice.chance(0.06) {
        let (first, shut) = (dice.below(period), dice.uniform(0.1, 0.7) * period as f64);
        let steps = (first..).zip(values).filter(|(t, _)| ((t % period) as f64) < shut);
        steps.for_each(|(_, value)| *value = 0.0);
    }
}

/// A `signal` as a level, as a product of its parts, cut off at zero, or as counts or rare amounts.
fn observe(dice: &mut Dice, signal: Vec<f64>) -> Vec<f64> {
    let (kind, lowest) = (dice.uniform(0.0, 1.0), signal.iter().copied().fold(0.0, f64::min));
    let grown = |spread: f64| move |value: f64| (spread * value.clamp(-5.0, 5.0)).exp();
    let levels: Vec<f64> = match kind {
        ..0.1 => return signal,
        ..0.38 => {
            let floor = dice.size(0.2, 60.0) - lowest;
            signal.into_iter().map(|value| value + floor).collect()
        }
        ..0.78 => signal.into_iter().map(grown(dice.size(0.1, 1.3))).collect(),
        ..0.83 => {
            let floor = dice.uniform(-0.7, 1.3);
            signal.into_iter().map(|value| (value + floor).max(0.0)).collect()
        }
        _ => signal.into_iter().map(grown(dice.size(0.1, 1.2))).collect(),
    };
    let levels = levels.into_iter().zip(life(dice)).map(|(level, factor)| level * factor);
    if kind < 0.83 {
        // What has all but died is zero.
        return levels.map(|level| if level < 1e-3 { 0.0 } else { level }).collect();
    }
    let (rate, dispersion) = (dice.size(0.1, 60.0), dice.maybe(0.5, 0.15, 0.8).unwrap_or(0.0));
    let lot = dice.maybe(0.2, 2.0, 30.0);
    let count = |level: f64| {
        let luck = (dispersion * dice.normal()).exp();
        let count = dice.poisson(rate * level * luck);
        lot.map_or(count, |lot| (count * lot * (0.4 * dice.normal()).exp()).round())
    };
    levels.map(count).collect()
}

/// Wrong values, a sensor that sticks, and blanks.
fn spoil(dice: &mut Dice, values: &mut [f64]) {
    let faults = [
        (0.04, Some(dice.size(3.0, 30.0))),
        (0.04, Some(0.0)),
        (0.02, None),
        (0.1, Some(f64::NAN)),
    ];
    for (chance, factor) in faults {
        let Some(apart) = dice.maybe(chance, 15.0, 400.0) else { continue };
        let longest = dice.size(1.0, apart / 8.0);
        for first in dice.times(apart) {
            let (stuck, steps) = (values[first], dice.size(1.0, 1.0 + longest) as usize);
            let spoiled = values[first..].iter_mut().take(steps);
            spoiled.for_each(|value| *value = factor.map_or(stuck, |factor| factor * *value));
        }
    }
}

/// `len` values as a user might have them, with NaN for blanks.
pub(crate) fn series(key: Key, len: usize, seasons: [usize; 2]) -> Vec<f64> {
    let dice = &mut Dice::new(key, len);
    let mut values = observe(dice, signal(key.child(0), len, seasons));
    shut_out_of_season(dice, &mut values, seasons);
    spoil(dice, &mut values);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_fixes_a_series_and_every_kind_turns_up() {
        let simulate =
            |index: u64| series(Key::default().child(index), 3 + index as usize % 400, [7, 364]);
        let bits = |values: Vec<f64>| Vec::from_iter(values.into_iter().map(f64::to_bits));
        assert_eq!(bits(simulate(50)), bits(simulate(50)));
        let all = Vec::from_iter((0..400).map(simulate));
        let count =
            |is_of_kind: fn(&[f64]) -> bool| all.iter().filter(|one| is_of_kind(one)).count();
        assert_eq!(count(|one| one.iter().any(|value| value.is_infinite())), 0);
        let kinds = [
            count(|one| one.iter().any(|&value| value < 0.0)),
            count(|one| one.iter().any(|value| value.is_nan())),
            count(|one| one.iter().all(|value| value.fract() == 0.0)),
            count(|one| one[0] > 0.0 && one.ends_with(&[0.0; 3])),
        ];
        assert!(kinds.iter().all(|count| (5..100).contains(count)), "{kinds:?}");
    }
}
