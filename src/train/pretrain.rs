//! Makes the weights that ship, from simulated series alone. `examples/pretrain.rs` calls it.

use std::path::Path;

use super::schedule::Schedule;
use crate::engine::batch::{Batch, Shape, Window};
use crate::engine::device::Device;
use crate::engine::{AdamStep, State};
use crate::error::{Error, Result, error};
use crate::files;
use crate::floats::bytes_of;
use crate::model::{ModelConfig, ModelMetadata};
use crate::network::pretrained::{self, Pretrained, RECENT, STRETCH, Shipped};
use crate::network::{MOST_WARMUP, Place, Prepared, WindowSpec, simulator};
use crate::panel::{Panel, Series};
use crate::random::{Key, Purpose};
use crate::time::{Freq, Time, Unit};
use crate::transform::{Outliers, Settings, Stages};
use crate::view::View;

/// Each network, with its file's name and its updates.
const RUNS: [(Shipped, &str, f64); 2] =
    [(Shipped::Start, "start", 16_000.0), (Shipped::Member, "member", 100_000.0)];
const ROWS: usize = 64;
const LEARNING_RATE: f64 = 0.005;
const WEIGHT_DECAY: f64 = 0.01;
const UPDATES_PER_CHECKPOINT: usize = 500;
/// Updates take these in turn.
const HORIZONS: [usize; 7] = [6, 12, 16, 24, 32, 48, 96];
/// The seasons of years, quarters, months, weeks, days, business days, hours and shorter steps, each
/// as often as it is listed for. A 0 stands for any that a user may set.
const SEASONS: [([usize; 2], usize); 11] = [
    ([1, 1], 11),
    ([4, 1], 7),
    ([12, 1], 19),
    ([52, 1], 15),
    ([7, 364], 19),
    ([5, 260], 3),
    ([24, 168], 18),
    ([48, 336], 2),
    ([96, 672], 2),
    ([288, 1], 1),
    ([0, 1], 3),
];

/// Writes `own` into a `window` of the shipped network's `shape`. Each multiple of a season reads a
/// stretch of its own there, so that a batch can mix frequencies.
fn lay_out(
    own: Window,
    Shape { reach, .. }: Shape,
    centres: [Option<usize>; 7],
    shape: Shape,
    window: &mut Window,
) {
    let (mut values, len) = (std::mem::take(&mut window.values), shape.steps() + 2);
    values.fill(0.0);
    values[shape.reach - RECENT..].copy_from_slice(&own.values[reach - RECENT..]);
    for (stretch, centre) in (1..).zip(centres) {
        let Some(centre) = centre else { continue };
        let first = shape.reach - (RECENT + 1 + stretch * STRETCH) - 1;
        values[first..][..len].copy_from_slice(&own.values[reach - centre - 1..][..len]);
    }
    *window = Window { values, ..own };
}

/// Cuts windows from simulated series, as a model would from real ones.
struct Teacher {
    network: Shipped,
    /// Of a model with no covariates and no calendar.
    plain: ModelMetadata,
}

impl Teacher {
    fn new(network: Shipped) -> Result<Self> {
        let series = Series::new(Freq::new(Unit::Step, 1), Time::step(0), vec![1.0])?;
        let config = ModelConfig { prediction_length: 1, ..ModelConfig::default() };
        let mut plain = ModelMetadata::new(&config, &Panel::new(vec![series])?)?;
        plain.schema.history_length = 4096;
        Ok(Self { network, plain })
    }

    fn shape(&self, update: usize) -> Shape {
        let spec = self.network.spec();
        let warmup = match self.network {
            Shipped::Member => Pretrained::new([1; 2], 0).windows(&self.plain.inputs, 1).warmup,
            Shipped::Start => [7, 13, MOST_WARMUP, MOST_WARMUP][update % 4],
        };
        let (reach, horizon) = (spec.lags[spec.lags.len() - 1], HORIZONS[update % HORIZONS.len()]);
        Shape { reach, warmup, burn_in: 0, horizon, reals: spec.reals, categories: 0 }
    }

    /// Writes the window of a simulated series, unless that has nothing to teach.
    fn write(&self, key: Key, shape: Shape, window: &mut Window) -> Option<()> {
        let size = |index, least: usize, most: usize| {
            (least as f64 * (most as f64 / least as f64).powf(key.uniform(index))) as usize
        };
        let mut kinds =
            SEASONS.into_iter().flat_map(|(seasons, times)| std::iter::repeat_n(seasons, times));
        let mut seasons = kinds.nth((key.uniform(0) * 100.0) as usize)?;
        seasons[0] = if seasons[0] == 0 { size(1, 2, 100) } else { seasons[0] };
        let (whole, least) = (3 * seasons[0].max(seasons[1]) + 60, (shape.horizon / 3).max(3));
        let origin = if key.uniform(2) < 0.15 {
            size(3, least, least + 24)
        } else {
            size(3, least.max(seasons[0]).max(16), 2 * whole)
        };
        // A model's lags reach as far as its training data did.
        let longest = match self.network {
            Shipped::Member => size(4, 2 * origin, 4 * origin),
            Shipped::Start => size(4, origin.div_ceil(3), 2 * origin).max(seasons[0] + 2),
        };
        let centres = pretrained::centres(seasons, longest);
        let (member, reals) = (Pretrained::new(seasons, longest), self.network.reals(seasons));
        let mut spec = WindowSpec {
            reals: &reals,
            warmup: shape.warmup,
            ..member.windows(&self.plain.inputs, shape.horizon)
        };
        if self.network == Shipped::Start {
            spec.context_length = if shape.warmup < MOST_WARMUP {
                shape.warmup + 1
            } else {
                spec.context_length.max(shape.horizon)
            };
        }

        lay_out(self.cut(key, &spec, origin)?, spec.shape(), centres, shape, window);
        Some(())
    }

    /// The window at `origin` of a new series, once the stages have been through it.
    fn cut(&self, key: Key, spec: &WindowSpec, origin: usize) -> Option<Window> {
        let values = simulator::series(key.child(0), origin + spec.horizon, spec.seasons);
        let series = Series::new(self.plain.freq, Time::step(0), values).ok()?;
        // A user may lift the bound of a series that keeps to it.
        let non_negative = (key.uniform(5) < 0.05).then_some(false);
        let settings = Settings {
            seasonality: spec.seasons[0],
            outliers: Outliers::Keep,
            non_negative,
            ..Settings::default()
        };
        let histories = Stages::new(settings).fit(&[View::new(
            &self.plain.schema,
            &series,
            origin + spec.horizon,
            1,
        )]);
        spec.is_informative(&histories[0], origin).then_some(())?;
        let (series, mut window) = (
            &Prepared::all(spec, &histories, |_| origin)[0],
            Batch::new(spec.shape(), 1).windows.pop()?,
        );
        spec.write(Place { series, origin, training: None }, &mut window);
        Some(window)
    }

    fn batch(&self, update: usize) -> Batch {
        let (shape, key) = (
            self.shape(update),
            Key::new(self.network as u64, Purpose::Windows).child(update as u64),
        );
        let mut batch = Batch::new(shape, ROWS);
        batch.fill(|row, window| {
            (0..)
                .find_map(|attempt| self.write(key.child(row as u64).child(attempt), shape, window))
        });
        batch
    }
}

/// Writes `start.f32` and `member.f32` into `folder`, after this `share` of the usual updates. A run
/// that was stopped goes on from its checkpoints there. `report` hears of each network's name, its
/// updates so far and in all, and its latest loss.
pub fn pretrain(
    folder: &Path,
    device: &Device,
    share: f64,
    mut report: impl FnMut(&str, [usize; 2], f64),
) -> Result<()> {
    let checkpoint_of = |name: &str| folder.join(format!("{name}.checkpoint.json"));
    for (network, name, usual) in RUNS {
        let (teacher, spec, updates) =
            (Teacher::new(network)?, network.spec(), (share * usual) as usize);
        let checkpoint = checkpoint_of(name);
        let failed = |cause| {
            error!(
                Model,
                "{} is no checkpoint of this network ({cause}); delete it",
                checkpoint.display()
            )
        };
        let (mut done, mut state) = match std::fs::read(&checkpoint) {
            Ok(json) => serde_json::from_slice(&json).map_err(failed)?,
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
                (0, State::new(&spec.initial_weights(0, 0)))
            }
            Err(cause) => return Err(Error::io("read", &checkpoint, cause)),
        };
        let device = device.tested_for(network.architecture())?;
        let (mut engine, schedule) =
            (device.engine(spec, vec![state.clone()])?, Schedule::new(LEARNING_RATE, updates));
        while done < updates {
            let end = updates.min(done + UPDATES_PER_CHECKPOINT);
            device.run(|| {
                (done..end).try_fold(teacher.batch(done), |batch, update| {
                    let step = AdamStep {
                        learning_rate: schedule.rate(update),
                        clip: 1.0,
                        weight_decay: WEIGHT_DECAY,
                    };
                    let learn = || engine.gradient(&[batch]).and_then(|()| engine.apply(step));
                    let (learned, next) = rayon::join(learn, || teacher.batch(update + 1));
                    learned.map(|()| next)
                })
            })?;
            report(name, [end, updates], engine.take_tally()?.loss.mean().unwrap_or(f64::NAN));
            (done, state) = (end, engine.states()?.remove(0));
            files::write(&checkpoint, &serde_json::to_vec(&(done, &state)).map_err(failed)?)?;
        }
        files::write(&folder.join(format!("{name}.f32")), &bytes_of(&state.weights))?;
    }
    // Finished checkpoints would keep the next run from training.
    RUNS.map(|(_, name, _)| checkpoint_of(name)).iter().filter(|path| path.exists()).try_for_each(
        |path| std::fs::remove_file(path).map_err(|cause| Error::io("remove", path, cause)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::InstructionSet;
    use crate::engine::device::Ctx;

    #[test]
    fn a_stopped_run_goes_on_to_the_same_weights_and_a_finished_one_starts_again() {
        let (folder, device) =
            (tempfile::tempdir().unwrap(), Device::select(&Ctx::Cpu, 0).unwrap());
        let member = folder.path().join("member.f32");
        let run = || {
            let mut reports = Vec::new();
            let report =
                |name: &str, [done, _]: [usize; 2], _| reports.push(format!("{name} {done}"));
            pretrain(folder.path(), &device, 7e-5, report).map(|()| reports)
        };
        assert_eq!(run().unwrap().len(), 2);
        let weights = std::fs::read(&member).unwrap();
        assert_eq!(weights.len(), 4 * Shipped::Member.spec().num_weights());
        // A folder in its place stops the next run at its last step.
        std::fs::remove_file(&member).and_then(|()| std::fs::create_dir(&member)).unwrap();
        assert!(run().is_err());
        std::fs::remove_dir(&member).unwrap();
        assert!(run().unwrap().is_empty() && std::fs::read(&member).unwrap() == weights);
        assert_eq!(run().unwrap().len(), 2);
    }

    /// Roles that fall on one lag, as with quarters, and those that fall on none are the hard cases.
    #[test]
    fn a_network_for_real_lags_computes_what_the_shipped_one_does() {
        let (teacher, device) =
            (Teacher::new(Shipped::Member).unwrap(), Device::select(&Ctx::Cpu, 0).unwrap());
        let loss = |set, spec, weights: &[f32], batch: &Batch| {
            let device = device.clone().with_instructions(set);
            device.engine(spec, vec![State::new(weights)]).unwrap().loss(batch).unwrap().total
                as f32
        };
        for (seasons, longest) in [([1, 1], 50), ([4, 1], 50), ([7, 364], 400), ([24, 168], 999)] {
            let (member, shape) = (Pretrained::new(seasons, longest), teacher.shape(0));
            let spec = member.windows(&teacher.plain.inputs, shape.horizon);
            let own = Batch {
                shape: spec.shape(),
                windows: vec![teacher.cut(Key::default(), &spec, 600).unwrap()],
            };
            let mut shipped = Batch::new(shape, 1);
            lay_out(
                own.windows[0].clone(),
                own.shape,
                pretrained::centres(seasons, longest),
                shape,
                &mut shipped.windows[0],
            );
            let (best, spec) = (InstructionSet::best(), member.spec(teacher.plain.inputs.guards));
            let expected = loss(
                best.in_floats(),
                Shipped::Member.spec(),
                &Shipped::Member.weights(),
                &shipped,
            );
            for (set, tolerance) in [(best.in_floats(), 1e-5), (best, 2e-4)] {
                let found = loss(set, spec.clone(), &member.weights(), &own);
                crate::testing::assert_close("loss", &[found], &[expected], tolerance);
            }
        }
    }
}
