//! Trains on plain vectors and prints a forecast: `cargo run --release --example minimal`.

use deepar::{Estimator, Panel, PredictOptions, Series};

fn main() -> deepar::Result<()> {
    let shop = |name: &str, size: f64| {
        let sales = (0..365).map(|day| size * (10 + day % 7 + day * 37 % 3) as f64).collect();
        Ok(Series::new("D".parse()?, "2024-01-01".parse()?, sales)?.with_item_id(name))
    };
    let panel = Panel::new(vec![shop("north", 1.0)?, shop("south", 40.0)?])?;
    let predictor = Estimator::builder(7).build()?.train(&panel)?;
    println!("trained on {}", predictor.device());

    for forecast in predictor.predict(&panel, &PredictOptions::default())? {
        let forecast = forecast?;
        let (id, week) = (forecast.item_id().unwrap_or_default(), forecast.cumulative());
        println!("{id}: {:.0?} from {}", forecast.quantile(0.5)?, forecast.times()[0]);
        println!("{id}: {:.0} cover the week nine times in ten", week.quantile(0.9)?[6]);
    }
    Ok(())
}
