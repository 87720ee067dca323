//! A covariate is used only where the history shows that it bears on the target.

use deepar::Panel;

use crate::support::*;

const DAYS: usize = 200;

fn walk(seed: u64) -> Vec<f64> {
    let mut noise = noise(seed);
    std::iter::successors(Some(100.0), |level| Some(level + noise())).take(DAYS + 7).collect()
}

/// Eight series that drift together, and sell a fifth more on promotion.
fn panel(seed: u64, with_decoys: bool) -> Panel {
    let (shared, mut noise) = (walk(seed), noise(seed + 1));
    let series = |id: u64| {
        let promotion = Vec::from_iter((0..DAYS + 7).map(|_| f64::from(noise() > 1.0)));
        let sales = |t: usize| shared[t] * (1.0 + 0.2 * promotion[t]) + 2.0 * noise();
        let series = daily(&format!("s{id}"), (0..DAYS).map(sales).collect());
        let series = series.with_dynamic_real("promotion", promotion).unwrap();
        if !with_decoys {
            return series;
        }
        let late = (0..DAYS + 7).map(|t| if t < 170 { 0.0 } else { t as f64 }).collect();
        (series.with_dynamic_real("shared", walk(seed + 2)))
            .and_then(|series| series.with_dynamic_real("own", walk(seed + 10 + id)))
            .and_then(|series| series.with_dynamic_real("late", late))
            .and_then(|series| series.with_past_real("past", walk(seed + 3)[..DAYS].to_vec()))
            .unwrap()
    };
    Panel::new((0..8).map(series).collect()).unwrap()
}

#[test]
fn useless_covariates_change_no_forecast_and_a_real_one_among_them_is_trusted() {
    let estimator = estimator(7, 1).build().unwrap();
    for seed in [100, 200, 300] {
        let [(plain, without), (predictor, with)] = [false, true].map(|with_decoys| {
            let panel = panel(seed, with_decoys);
            let predictor = estimator.train(&panel).unwrap();
            let paths = Vec::from_iter(forecasts(&predictor, &panel).iter().map(paths));
            (predictor, paths)
        });
        for (name, trust) in predictor.trust() {
            assert!(if name == "promotion" { trust > 0.99 } else { trust < 0.5 }, "{name} {trust}");
        }
        assert_eq!(predictor.features(), plain.features());
        assert!(with == without, "{seed}");
    }
}
