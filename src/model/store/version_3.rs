//! Format version 3, as `model.json` and a checkpoint hold it.
//!
//! These structs name no live type, have no defaults, and refuse unknown fields. All that is
//! written or read passes through them, so a live struct that changes can't change the format: it
//! fails to be saved instead.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

macro_rules! on_disk {
    ($($item:item)+) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        $item
    )+};
}

type Names = Option<Vec<String>>;
/// Each name's days since 1970.
type Dates = BTreeMap<String, Vec<i64>>;
type Coefficients = Vec<(Term, f64)>;
type Loadings = BTreeMap<u64, [f32; 8]>;

on_disk! {
    pub(super) struct Metadata {
        freq: String, data: Data, conventions: Conventions, resampled: bool, model: Settings,
        schema: Schema, stages: Vec<Stage>, inputs: Inputs, combination: Combination,
        correlation: Option<Correlation>, tails: Option<Tails>, provenance: Option<Provenance>,
        seed: u64, trainer: Value,
    }

    struct Data {
        item_id: Names, timestamp: Names, target: Names, freq: Option<String>,
        timezone: Option<String>, date_format: Option<String>, missing_values: Vec<String>,
        gaps: Option<String>, end: Option<String>, duplicates: String, bad_rows: String,
        static_cat: Names, static_real: Names, dynamic_cat: Names, dynamic_real: Names,
        past_cat: Names, past_real: Names, available: Option<String>, holidays: Option<String>,
        events: Option<String>, fill: BTreeMap<String, String>, separator: Option<char>,
        decimal: Option<char>, encoding: Option<String>, sheet: Option<String>,
        header_row: Option<usize>,
    }

    struct Conventions {
        decimal: Option<char>, date_order: Option<String>, counts_weeks: bool,
        encoding: Option<String>,
    }

    struct Settings {
        prediction_length: usize, context_length: usize, num_layers: usize, hidden_size: usize,
        dropout_rate: f64, likelihood: String, lags: Vec<usize>, seasonality: usize,
        scaling: String, non_negative: bool, ensemble_size: Option<usize>,
        lower_bound: Option<f64>, upper_bound: Option<f64>, outliers: String,
        start: Option<String>, combine: Option<bool>,
    }

    struct Schema {
        history_length: usize, covariates: Vec<Covariate>, calendar: Calendar,
        is_blank_available: bool,
    }

    struct Covariate {
        name: String, role: String, fill: Option<String>, mean: f64, deviation: f64,
        range: Option<[f64; 2]>, limit: f64, sizes: Sizes, trust: f64, lead: usize,
        labels: Vec<String>, embedding_size: usize,
    }

    struct Sizes { typical: f64, by_series: Option<BTreeMap<u64, f32>> }

    struct Calendar {
        days_around: i64, region: Option<String>, column: Option<String>,
        holidays: BTreeMap<String, Dates>, weekends: Option<BTreeMap<String, Weekends>>,
        events: Option<Events>,
    }

    struct Weekends { changes: Vec<(i64, u8)>, worked: Vec<i64> }

    struct Events { id_columns: Vec<String>, selections: Vec<Selection> }

    struct Selection { columns: Vec<String>, dates: BTreeMap<String, Dates> }

    enum Stage {
        Closures { chance: f64, fewest_weeks: i32 },
        Bounds {
            lower: Option<f64>, upper: Option<f64>, non_negative: Option<bool>,
            signed_series: Vec<u64>, returns: Option<Returns>,
        },
        Counts(String),
        Effects {
            by_link: BTreeMap<String, Hierarchy>, units: Option<Sizes>, basis: Basis,
            log_range: [f64; 2], least_factor: f64, is_usual_by_sales: bool, own: Option<Design>,
        },
        OutlierFilter {
            factor: f64, near_one_in: usize, fewest_near: usize, fewest_moves: usize,
            flat_move: f64, recurrence: f64, seasonal_lags: Vec<usize>, likeness: Option<f64>,
            longest_run: usize, shared_peaks: Vec<i64>,
        },
        Blanks {
            seasonality: usize, level_rates: Vec<f64>, trend_shares: Vec<f64>, damping: f64,
            fewest_blank_seasons: usize,
        },
        Calibration { first: f64, last: f64, horizon: usize },
    }

    struct Basis { range_margin: f64, positive_share: f64, month_end_days: i64, shared_steps: i8 }

    struct Returns { rare_among: usize, few_among: usize }

    struct Design {
        rules: Rules, columns: Vec<Term>, has_indicators: bool, has_dates: bool, width: usize,
        season: usize, block: usize,
    }

    struct Rules {
        rounds: usize, least_new_share: f64, least_factor: f64, huber_limit: f64, least_noise: f64,
        fewest_cycles: usize, most_autocorrelation: f64, thresholds: [f64; 6],
    }

    struct Hierarchy {
        of_all: Coefficients, of_categories: BTreeMap<String, BTreeMap<String, Coefficients>>,
        of_series: BTreeMap<u64, Coefficients>,
    }

    enum Term {
        Real { input: u32 }, Hinge { input: u32, knot: i8 }, Harmonic { waves: u8, is_sine: bool },
        Category { input: u32, label: u32 }, Any { kind: String, after: i8 },
        Named { name: u32, after: i8 }, HolidayOnWeekend, WorkedWeekend, HolidayHour(u8),
        BeforeMonthEnd(u8), AfterMonthStart(u8), Weekday { month: u8, nth: u8, weekday: u8 },
        Date { month: u8, day: u8 }, DateOnWeekend { month: u8, day: u8 }, StepOfYear(u8),
        Days { working: bool },
    }

    struct Inputs {
        reals: Vec<Real>, level_mean: f64, level_deviation: f64, cold_starts: Option<ColdStarts>,
        guards: Guards, level_share: f64, least_scale: f64, real_limit: f64, age_offset: f32,
        scale_weight: f64, least_deviation: f64, even_odds_at: f32, stopped: f32,
        augmentation: Augmentation, most_warmup: Option<usize>,
    }

    struct Augmentation { shifted_share: f64, most_simulated: f64, half_simulated_at: f64 }

    enum Real {
        Position(String), Wave(String, f32), Weekend, Age, Level, RelativeScale, LongMean, Idle,
        Event(String), Covariate { input: usize }, Change { input: usize, lag: usize },
        Past { input: usize, lag: usize }, Summary(Summary), Floor,
    }

    enum Summary {
        Deviation, Roughness, Drift, Cycles { period: usize }, Profile { period: usize, rate: f64 },
        Misfit { period: usize, rate: f64, of_moves: bool },
    }

    struct Combination {
        members: Vec<Member>, drift: f64, typical_error: Option<f64>,
        pretrained: Option<Pretrained>, smoothing: Option<Smoothing>, analogs: Option<Analogs>,
        follows_clock: bool,
    }

    struct Member { name: String, weight: f64, wql: Option<f64> }

    struct Pretrained {
        seasons: [usize; 2], lags: Vec<usize>, reals: Vec<Real>, context_length: usize,
        warmup: usize, num_layers: usize, hidden_size: usize,
    }

    struct Smoothing {
        level_rates: Vec<f64>, memories: Vec<f64>, trends: Vec<Trend>, season_rates: Vec<f64>,
        periods: [usize; 2], longest_period: usize, error_steps: f64, tempering: f64, picks: usize,
        least_expected: f64, error_phases: usize, fewest_errors: usize, error_cycles: f64,
    }

    struct Analogs { seasons: [usize; 2], calendar: Vec<usize>, calendar_weight: f32, causes: Vec<usize>, mean_rank: f64 }

    struct Trend { rate: f64, damping: f64 }

    struct ColdStarts {
        base: f64, effects: Vec<Vec<f64>>, error: f64, relative_mean: f64, relative_deviation: f64,
    }

    struct Guards { input_limit: f32, min_sigma: f32, min_df: f32, min_count: f32 }

    struct Correlation {
        of_series: Loadings, mean: [f32; 8], of_traits: Loadings, persistence: [f32; 8],
        most_shared: f32, odds: f32,
    }

    struct Tails { distances: Vec<f64>, index: f64, usual_steps: usize, usual_share: f64 }

    struct Provenance { trained_at: String, first: String, last: String, series: usize }

    /// All of a checkpoint but its arrays.
    pub(super) struct Checkpoint {
        identity: BTreeMap<String, Value>, metadata: Metadata, position: Position,
        members: Vec<(i32, Tally)>,
    }

    struct Position {
        updates: usize, pooled: usize, skipped: u64, schedule: Schedule, validate_until: usize,
        best: Option<Best>, losses: Vec<f64>,
    }

    struct Schedule { peak: f64, decay_from: usize, end: usize }

    struct Best { epoch: usize, loss: f64 }

    struct Tally { loss: LossSum, skipped: u64 }

    struct LossSum { total: f64, count: u64 }
}

/// One type's fields as another's.
pub(super) fn recast<T: serde::de::DeserializeOwned>(
    from: impl Serialize,
) -> serde_json::Result<T> {
    serde_json::to_value(from).and_then(serde_json::from_value)
}
