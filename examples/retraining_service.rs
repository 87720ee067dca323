//! Answers requests on several threads while a new model trains in the background, and swaps it in
//! without a pause: `cargo run --release --example retraining_service`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use deepar::{Estimator, Panel, PredictOptions, Predictor, Result, Series, Trainer};

/// Stands in for the service's database.
fn sales_until(days: usize) -> Result<Panel> {
    let sales =
        (0..days).map(|day| (100 + day / 5 + 10 * (day % 7) + day * 37 % 5) as f64).collect();
    Panel::new(vec![Series::new("D".parse()?, "2024-01-01".parse()?, sales)?])
}

fn train(days: usize, previous: Option<&Predictor>) -> Result<Predictor> {
    // One thread for training leaves the rest to the requests.
    let builder = Estimator::builder(7).trainer(Trainer::builder().threads(1).build()?);
    let builder = previous.into_iter().fold(builder, |builder, model| builder.start_from(model));
    builder.build()?.train(&sales_until(days)?)?.with_threads(0)
}

fn main() -> Result<()> {
    let model = RwLock::new(Arc::new(train(200, None)?));
    // A request keeps the model that it began with, so the lock is held only for a moment.
    let current = || model.read().unwrap_or_else(PoisonError::into_inner).clone();
    let (request, is_done) = (sales_until(300)?, AtomicBool::new(false));

    let answer_requests = || -> Result<usize> {
        let mut answered = 0;
        while !is_done.load(Ordering::Relaxed) {
            let options = PredictOptions::default();
            answered += current().predict(&request, &options)?.collect::<Result<Vec<_>>>()?.len();
        }
        Ok(answered)
    };
    let retrain = |days| {
        let refreshed = train(days, Some(&current()))?;
        *model.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(refreshed);
        println!("swapped in the model of day {days}");
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers = [scope.spawn(answer_requests), scope.spawn(answer_requests)];
        let outcome = [230, 260, 290].into_iter().try_for_each(retrain);
        is_done.store(true, Ordering::Relaxed);
        for worker in workers {
            println!("a worker answered {} requests", worker.join().expect("no worker panics")?);
        }
        outcome
    })
}
