use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use deepar::{
    Estimator, EstimatorBuilder, Forecast, Panel, PredictOptions, Predictor, Series, Trainer,
};
use jiff::ToSpan;
use serde_json::Value;

/// Enough training to give a model, though not a good one.
pub(crate) const BRIEFLY: &str = "--set trainer.epochs=2 --set trainer.num_batches_per_epoch=3";

/// Seeded standard normal noise.
pub(crate) fn noise(seed: u64) -> impl FnMut() -> f64 {
    let mut count = 0u64;
    let mut uniform = move || {
        count += 1;
        let bits = xxhash_rust::xxh3::xxh3_64_with_seed(&count.to_le_bytes(), seed) >> 11;
        (bits as f64 + 0.5) / (1u64 << 53) as f64
    };
    move || (-2.0 * uniform().ln()).sqrt() * (std::f64::consts::TAU * uniform()).cos()
}

pub(crate) fn daily(id: &str, values: Vec<f64>) -> Series {
    Series::new("D".parse().unwrap(), "2024-01-01".parse().unwrap(), values)
        .unwrap()
        .with_item_id(id)
}

pub(crate) fn panel_of(count: usize, mut values: impl FnMut(usize) -> Vec<f64>) -> Panel {
    Panel::new((0..count).map(|index| daily(&format!("s{index}"), values(index))).collect())
        .unwrap()
}

/// A weekly pattern with noise, at levels from 100 up.
pub(crate) fn weekly_panel(count: usize, length: usize) -> Panel {
    let mut noise = noise(1);
    panel_of(count, |index| {
        let level = 100.0 * (1 + index) as f64;
        (0..length)
            .map(|day| level * (1.0 + 0.1 * ((day + index) % 7) as f64 + 0.05 * noise()))
            .collect()
    })
}

pub(crate) fn estimator(horizon: usize, epochs: usize) -> EstimatorBuilder {
    Estimator::builder(horizon).trainer(Trainer::builder().epochs(epochs).build().unwrap())
}

pub(crate) fn forecasts(predictor: &Predictor, panel: &Panel) -> Vec<Forecast> {
    predictor.predict(panel, &PredictOptions::default()).unwrap().map(Result::unwrap).collect()
}

pub(crate) fn paths(forecast: &Forecast) -> Vec<f64> {
    forecast.samples().flatten().copied().collect()
}

pub(crate) fn day(index: usize) -> jiff::civil::Date {
    jiff::civil::date(2024, 1, 1) + (index as i64).days()
}

/// Sixty days of two stores.
pub(crate) fn sales_csv() -> String {
    let row = |store: &str, index: usize| {
        format!("{store},{},{}\n", day(index), 10 * store.len() + index % 7 + index / 9)
    };
    let rows =
        ["north", "007"].into_iter().flat_map(|store| (0..60).map(move |index| row(store, index)));
    format!("store,date,sales\n{}", rows.collect::<String>())
}

#[cfg(unix)]
pub(crate) fn signal(child: &std::process::Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

pub(crate) fn column(csv: &str, index: usize) -> Vec<f64> {
    csv.lines().skip(1).map(|row| row.split(',').nth(index).unwrap().parse().unwrap()).collect()
}

/// An empty folder to run the binary in.
pub(crate) struct Desk(tempfile::TempDir);

pub(crate) struct Outcome {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Outcome {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

impl Desk {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn with_sales() -> Self {
        let desk = Self::new();
        desk.write("sales.csv", sales_csv());
        desk
    }

    /// With a model of `sales.csv`, for five days, in `model`.
    pub(crate) fn with_model() -> Self {
        let desk = Self::with_sales();
        desk.ok(&format!("train --data sales.csv --prediction-length 5 {BRIEFLY}"));
        desk
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub(crate) fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Copies the files of `folder`, without its subfolders.
    pub(crate) fn copy(&self, folder: &std::path::Path, to: &str) {
        for path in std::fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file())
        {
            let name = std::path::Path::new(to).join(path.file_name().unwrap());
            self.write(name.to_str().unwrap(), std::fs::read(&path).unwrap());
        }
    }

    pub(crate) fn read(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// Arguments are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(
            std::env::var("DEEPAR").unwrap_or(env!("CARGO_BIN_EXE_deepar").to_owned()),
        );
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Outcome {
        self.command(arguments).output().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn ok(&self, arguments: &str) -> Outcome {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, Some(0), "{arguments}: {}", outcome.stderr);
        outcome
    }

    /// The input is blamed, in a message that has all of `parts`, before any training.
    #[track_caller]
    pub(crate) fn refuses(&self, arguments: &str, parts: &[&str]) {
        let Outcome { status, stderr, .. } = self.run(arguments);
        assert_eq!(status, Some(2), "{arguments}: {stderr}");
        assert!(!stderr.contains("windows/s"), "{arguments}: {stderr}");
        assert_mentions(&stderr[stderr.find("error:").unwrap()..], parts);
    }
}
