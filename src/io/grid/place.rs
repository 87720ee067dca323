//! Puts one series' rows on its steps: merges duplicates and fills gaps.

use rayon::prelude::*;

use super::absent;
use super::steps::{Fit, Steps, observed_zone};
use super::track::{Point, Track};
use crate::error::{Error, Result, ensure, error, quoted};
use crate::io::bad_rows::{BadRowLog, Fault};
use crate::io::covariates::Collected;
use crate::io::formats::{Dataset, Row};
use crate::panel::{Duplicates, End, Gaps, Series};
use crate::time::{DAY, Freq, Time, Unit, Zone};

/// What placing some series came to.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) gaps: usize,
    pub(super) duplicates: usize,
    pub(super) moved: usize,
    /// A description of each gap that is longer than the rest of its series.
    pub(super) long_gaps: Vec<String>,
    /// The ids of the series whose last rows haven't come yet.
    pub(super) late: Vec<String>,
    off_grid: Vec<(Row, Time)>,
}

impl Tally {
    fn add(&mut self, later: Self) {
        self.gaps += later.gaps;
        self.duplicates += later.duplicates;
        self.moved += later.moved;
        self.long_gaps.extend(later.long_gaps);
        self.late.extend(later.late);
        self.off_grid.extend(later.off_grid);
    }
}

pub(super) struct Placer<'a> {
    pub(super) dataset: &'a Dataset,
    pub(super) covariates: Collected,
    /// Whether blank targets at a series' end are its future, rather than missing.
    pub(super) has_future_rows: bool,
    pub(super) freq: Freq,
    pub(super) fit: Fit,
    pub(super) gaps: Gaps,
    pub(super) duplicates: Duplicates,
    pub(super) end: End,
    /// The time at which the panel ends.
    pub(super) last: Time,
    /// Whether the step of `last` is left out.
    pub(super) is_unfinished: bool,
    /// Whether a series that stops short of `last` may just be late.
    pub(super) may_be_late: bool,
    pub(super) zone: Option<Zone>,
    /// In a wide table, a series begins with its first value.
    pub(super) is_wide: bool,
}

impl Placer<'_> {
    /// `tracks` are sorted. Those with only bad rows are left out.
    pub(super) fn place_all(
        &self,
        tracks: Vec<Track>,
        log: &mut BadRowLog,
    ) -> Result<(Vec<Series>, Tally)> {
        let (rows, mut all, mut total) = (Track::rows_in(&tracks), Vec::new(), Tally::default());
        let place = |(mut series, mut tally): (Vec<_>, Tally), track| {
            series.extend(self.place(track, &mut tally).transpose());
            (series, tally)
        };
        for (series, tally) in
            tracks.into_par_iter().fold(Default::default, place).collect::<Vec<_>>()
        {
            all.extend(series);
            total.add(tally);
        }
        log.add_points(total.off_grid.drain(..), rows, |time| {
            Fault::new(
                format!("the time {} is off the grid of the other rows, whose frequency is {}", time.brief(), self.freq),
                "name the frequency in data.freq to move it to the nearest step, name the zone in data.timezone if the clocks changed",
            )
        })?;
        Ok((all.into_iter().collect::<Result<_>>()?, total))
    }

    /// Whether a track's values are on their steps already.
    fn is_placed(&self, track: &Track) -> bool {
        let stride = match self.freq.unit {
            Unit::Second | Unit::Step => self.freq.count,
            Unit::Day => self.freq.count * DAY,
            Unit::BusinessDay | Unit::Month => return false,
        };
        self.fit != Fit::Resample && track.as_even().is_some_and(|(_, own)| own == stride)
    }

    fn place(&self, mut track: Track, tally: &mut Tally) -> Result<Option<Series>> {
        let needs_rows = self.covariates.dynamic_columns() > 0;
        let is_placed = !needs_rows && self.is_placed(&track);
        let points = if is_placed { Vec::from_iter(track.first_point()) } else { track.points() };
        let steps = Steps::of(&points, self.freq, self.fit);
        let last_observed = track.last_observed().map(|time| steps.locate(time).0);
        let located = self.locate(&points, &steps, tally);
        let Some(&(mut first_step, _)) = located.first() else { return Ok(None) };
        let mut values = std::mem::take(&mut track.values);
        if !is_placed {
            values = self.merge(&track, &points, &located, tally)?;
        }

        let own_end = match last_observed {
            Some(step) if self.has_future_rows || self.end == End::Observed => step.max(first_step),
            _ => first_step + values.len() as i64 - 1,
        };
        let last = steps.last_by(self.last, self.fit);
        let end = if self.end == End::Panel { own_end.max(last) } else { own_end };
        let end = if self.is_unfinished { end.min(last - 1) } else { end };
        if self.has_future_rows && last_observed.is_none() || end < first_step {
            // A cold start is one blank step, so that its forecast begins with its first row.
            (first_step, values) = (first_step - 1, vec![f64::NAN]);
        } else {
            let len = (end - first_step + 1) as usize;
            values.truncate(len);
            if self.may_be_late && absent::is_late(&values, len - values.len(), self.freq) {
                tally.late.push(quoted(&track.id.text()));
                values.resize(len, f64::NAN);
            }
            self.fill_to(&mut values, len, tally);
        }
        if self.is_wide
            && let Some(blanks) = values.iter().position(|value| !value.is_nan())
        {
            values.drain(..blanks);
            first_step += blanks as i64;
        }
        values.shrink_to_fit();
        let position = |&(step, index): &(i64, usize)| {
            Some((usize::try_from(step - first_step).ok()?, points[index].row))
        };
        let rows: Vec<(usize, Row)> =
            if needs_rows { located.iter().filter_map(position).collect() } else { Vec::new() };
        Ok(Some(Series {
            id: Some(track.id),
            timeline: steps
                .timeline(first_step, self.zone.clone().unwrap_or_else(|| observed_zone(&points))),
            values,
            omitted: 0,
            covariates: self.covariates.place(track.key, &rows, self.duplicates),
        }))
    }

    fn fill_to(&self, values: &mut Vec<f64>, len: usize, tally: &mut Tally) {
        tally.gaps += len - values.len();
        values.resize(len, if self.gaps == Gaps::Zero { 0.0 } else { f64::NAN });
    }

    /// Each point's step and index, by step.
    fn locate(&self, points: &[Point], steps: &Steps, tally: &mut Tally) -> Vec<(i64, usize)> {
        let mut located = Vec::with_capacity(points.len());
        for (index, point) in points.iter().enumerate() {
            let (step, is_on) = steps.locate(point.time);
            if is_on || self.fit != Fit::Exact {
                tally.moved += usize::from(!is_on);
                located.push((step, index));
            } else {
                tally.off_grid.push((point.row, point.time));
            }
        }
        // Offsets that differ can put local dates out of order.
        located.sort_by_key(|&(step, _)| step);
        located
    }

    /// The values from the first step on. `located` is not empty.
    fn merge(
        &self,
        track: &Track,
        points: &[Point],
        located: &[(i64, usize)],
        tally: &mut Tally,
    ) -> Result<Vec<f64>> {
        let (first, last) = (located[0].0, located[located.len() - 1].0);
        let mut values = Vec::with_capacity((last - first + 1) as usize);
        let mut previous = 0;
        for rows in located.chunk_by(|a, b| a.0 == b.0) {
            let (position, point) = ((rows[0].0 - first) as usize, &points[rows[0].1]);
            let gap = position - values.len();
            // Rare sales are far apart by nature.
            if 2 * gap > (last - first + 1) as usize
                && (self.gaps == Gaps::Missing || located.len() >= 20)
            {
                let before = &points[previous];
                let blamed =
                    if values.len() < (last - rows[0].0) as usize { before } else { point };
                let (id, place) = (quoted(&track.id.text()), self.dataset.place(blamed.row));
                tally.long_gaps.push(format!(
                    "{id} from {} to {} ({place})",
                    before.time.brief(),
                    point.time.brief()
                ));
            }
            self.fill_to(&mut values, position, tally);
            previous = rows[0].1;

            let observed = || {
                rows.iter().map(|&(_, index)| points[index].value).filter(|value| !value.is_nan())
            };
            tally.duplicates += rows.len() - 1;
            let value = match self.duplicates {
                _ if rows.len() == 1 => point.value,
                Duplicates::Error => {
                    return Err(self.duplicate(track, [point, &points[rows[1].1]]));
                }
                Duplicates::Sum | Duplicates::Count => {
                    observed().reduce(|sum, value| sum + value).unwrap_or(f64::NAN)
                }
                Duplicates::Mean => observed().sum::<f64>() / observed().count() as f64,
                Duplicates::Last => observed().next_back().unwrap_or(f64::NAN),
            };
            let place = || self.dataset.place(point.row);
            ensure!(
                !value.is_infinite(),
                Data,
                "{}: the values of this step add up to infinity; correct them",
                place()
            );
            values.push(value);
        }
        Ok(values)
    }

    fn duplicate(&self, track: &Track, [first, second]: [&Point; 2]) -> Error {
        let dataset = self.dataset;
        let same_file = first.row.file() == second.row.file();
        let other = if same_file {
            format!("row {}", first.row.number())
        } else {
            dataset.place(first.row)
        };
        let is_night_in_local_time = self.freq.unit == Unit::Second
            && self.zone.is_none()
            && first.time.local.rem_euclid(DAY) < DAY / 6;
        let hint = match () {
            () if !same_file => format!("If each file is a series, set data.item_id = \"{}\"", Dataset::FILE_COLUMN),
            () if is_night_in_local_time => "If the clocks went back, set data.timezone; if the rows are of different series, data.item_id".to_owned(),
            () => "If the rows are of different series, name the columns that tell them apart in data.item_id".to_owned(),
        };
        error!(
            Data,
            "{}: series {} already has a value for the step of {}, in {other}. {hint}. Otherwise set data.duplicates \
             to \"sum\", \"mean\" or \"last\"; for a list of sales, set data.freq too, and use \"sum\", or \"count\" where each row is one",
            dataset.place(second.row),
            quoted(&track.id.text()),
            second.time.brief()
        )
    }
}
