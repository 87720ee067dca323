//! Times the host's share of training, with an engine that does nothing:
//! `cargo bench --bench windows`. The last line is a JSON object.

use std::f64::consts::TAU;
use std::hint::black_box;
use std::time::Instant;

use deepar::internals::{HostTiming, time_host};
use deepar::{Panel, Result, Series};
use serde_json::json;

/// What a window cost at commit cd0a4de, in turns of `calibration_loop`, as this program measured it.
const RELEASE_PLAIN: f64 = 2245.0;
const RELEASE_RETAIL: f64 = 4227.0;
const ROUNDS: usize = 1000;
const REPEATS: usize = 7;

/// Uniform on `[0, 1)`.
fn uniform(stream: usize, index: usize) -> f64 {
    let bits = xxhash_rust::xxh3::xxh3_64_with_seed(&index.to_le_bytes(), stream as u64);
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// The seconds for one turn of fixed work on whole numbers and floats.
fn calibration_loop() -> f64 {
    const TURNS: usize = 10_000_000;
    let started = Instant::now();
    black_box((0..TURNS).map(|index| uniform(1, black_box(index)).sqrt()).sum::<f64>());
    started.elapsed().as_secs_f64() / TURNS as f64
}

/// 414 hourly series of M4 Hourly's two lengths.
fn plain() -> Result<Panel> {
    let series = |id: usize| {
        let value = |hour: usize| {
            let season = (TAU * (hour + id) as f64 / 24.0).sin();
            (10 + id) as f64 * (1.0 + 0.3 * season + 0.1 * uniform(id, hour))
        };
        let values = (0..if id < 169 { 748 } else { 1008 }).map(value).collect();
        let series = Series::new("h".parse()?, "2024-01-01T00:00".parse()?, values)?;
        Ok(series.with_item_id(&format!("H{id}")))
    };
    Panel::new((0..414).map(series).collect::<Result<_>>()?)
}

/// Three years of 200 items' daily sales, with holidays, a price, a promotion and 2% of blanks.
fn retail() -> Result<Panel> {
    const DAYS: usize = 1096;
    let series = |id: usize| {
        let promotion = |day: usize| f64::from(uniform(1000 + id, day / 7) < 0.1);
        let discount = |day: usize| 1.0 - 0.3 * uniform(2000 + id, day / 14);
        let sales = |day: usize| {
            let week = [0.8, 0.9, 0.9, 1.0, 1.2, 1.4, 0.8][day % 7];
            let year = 1.0 + 0.2 * (TAU * day as f64 / 365.25).cos();
            let usual = (20 + id) as f64 * week * year * (0.8 + 0.4 * uniform(id, day));
            let is_blank = uniform(3000 + id, day) < 0.02;
            if is_blank { f64::NAN } else { usual * (1.0 + promotion(day)) / discount(day) }
        };
        let price = |day: usize| (1 + id % 9) as f64 * discount(day);
        Series::new("D".parse()?, "2022-01-03".parse()?, (0..DAYS).map(sales).collect())?
            .with_item_id(&format!("item {id}"))
            .with_dynamic_real("price", (0..DAYS).map(price).collect())?
            .with_dynamic_real("promotion", (0..DAYS).map(promotion).collect())
    };
    Ok(Panel::new((0..200).map(series).collect::<Result<_>>()?)?.with_holidays("US"))
}

/// Keeps the fastest of each, since other work on the machine can only slow a turn.
fn fastest(best: Option<HostTiming>, next: HostTiming) -> HostTiming {
    best.map_or(next, |best| HostTiming {
        effects_seconds: best.effects_seconds.min(next.effects_seconds),
        window_seconds: best.window_seconds.min(next.window_seconds),
        ..next
    })
}

fn main() -> Result<()> {
    let (plain, retail) = (plain()?, retail()?);
    let cases = [(&plain, 48, 1), (&plain, 48, 2), (&retail, 28, 1), (&retail, 28, 2)];
    let (mut turn, mut best) = (f64::INFINITY, [None; 4]);
    for _ in 0..REPEATS {
        turn = turn.min(calibration_loop());
        for (best, (panel, horizon, threads)) in best.iter_mut().zip(cases) {
            *best = Some(fastest(*best, time_host(panel, horizon, threads, ROUNDS)?));
        }
    }
    let [plain, plain_on_two, retail, retail_on_two] = best.map(Option::unwrap_or_default);
    for (name, timing) in [("plain", plain), ("retail", retail)] {
        let (micros, turns) = (1e6 * timing.window_seconds, timing.window_seconds / turn);
        println!("{name}: {micros:.2} µs a window on one thread, or {turns:.0} turns of the loop");
    }
    println!("retail: {:.2} s to fit the effects on one thread", retail.effects_seconds);
    let windows_scaling = f64::min(
        plain.window_seconds / plain_on_two.window_seconds,
        retail.window_seconds / retail_on_two.window_seconds,
    );
    let effects_scaling = retail.effects_seconds / retail_on_two.effects_seconds;
    let figures = json!({
        "plain_speedup": RELEASE_PLAIN * turn / plain.window_seconds,
        "retail_speedup": RELEASE_RETAIL * turn / retail.window_seconds,
        "windows_scaling": windows_scaling,
        "effects_scaling": effects_scaling,
        "thread_scaling": windows_scaling.min(effects_scaling),
        "tasks_in_flight": plain.tasks_in_flight,
    });
    println!("{figures}");
    Ok(())
}
