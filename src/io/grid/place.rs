//! Puts one series' rows on its steps: merges duplicates and fills gaps.

use super::steps::{Fit, Steps, observed_zone};
use super::track::{Point, Track};
use crate::error::{Error, Result, error, quoted};
use crate::io::bad_rows::BadRowLog;
use crate::io::covariates::Collected;
use crate::io::formats::{Dataset, Row};
use crate::io::parallel;
use crate::panel::{Duplicates, Gaps, Series};
use crate::time::{DAY, Freq, Time, Unit, Zone};

/// What placing some series came to.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) gaps: usize,
    pub(super) duplicates: usize,
    pub(super) moved: usize,
    /// A description of each gap that is longer than the rest of its series.
    pub(super) long_gaps: Vec<String>,
}

impl Tally {
    fn add(&mut self, later: Self) {
        self.gaps += later.gaps;
        self.duplicates += later.duplicates;
        self.moved += later.moved;
        self.long_gaps.extend(later.long_gaps);
    }
}

pub(super) struct Placer<'a> {
    pub(super) dataset: &'a Dataset,
    pub(super) covariates: &'a Collected,
    /// Whether blank targets at a series' end are its future, rather than missing.
    pub(super) has_future_rows: bool,
    pub(super) freq: Freq,
    pub(super) fit: Fit,
    pub(super) gaps: Gaps,
    pub(super) duplicates: Duplicates,
    /// The time that all series run to.
    pub(super) common_end: Option<Time>,
    pub(super) zone: Option<Zone>,
    /// In a wide file, a series begins with its first value.
    pub(super) trim_leading_blanks: bool,
}

impl Placer<'_> {
    /// `tracks` are sorted. Those with only bad rows are left out.
    pub(super) fn place_all(
        &self,
        tracks: Vec<Track>,
        log: &mut BadRowLog,
    ) -> Result<(Vec<Series>, Tally)> {
        let (mut all, mut total) = (Vec::with_capacity(tracks.len()), Tally::default());
        let place = |tracks: Vec<Track>| {
            let (mut tally, mut off_grid) = (Tally::default(), Vec::new());
            let series = tracks
                .into_iter()
                .filter_map(|track| self.place(track, &mut tally, &mut off_grid).transpose());
            (series.collect::<Result<Vec<_>>>(), tally, off_grid)
        };
        parallel::in_batches(
            self.dataset.threads,
            tracks.into_iter(),
            place,
            |(series, tally, off_grid)| {
                for point in off_grid {
                    let fault = format!(
                        "the time {} is off the grid of the other rows, whose frequency is {}",
                        point.time.brief(),
                        self.freq
                    );
                    log.add(point.row, &fault, "name the frequency in data.freq to move it to the nearest step, name the zone in data.timezone if the clocks changed")?;
                }
                all.extend(series?);
                total.add(tally);
                Ok(())
            },
        )?;
        Ok((all, total))
    }

    fn place(
        &self,
        mut track: Track,
        tally: &mut Tally,
        off_grid: &mut Vec<Point>,
    ) -> Result<Option<Series>> {
        let even_stride = match self.freq.unit {
            Unit::Second | Unit::Step => Some(self.freq.count),
            Unit::Day => Some(self.freq.count * DAY),
            Unit::BusinessDay | Unit::Month => None,
        };
        let needs_rows = self.has_future_rows || self.covariates.any_dynamic();
        let is_placed = !needs_rows
            && self.fit != Fit::Resample
            && track.as_even().is_some_and(|(_, stride)| Some(stride) == even_stride);
        let points =
            if is_placed { track.first_point().into_iter().collect() } else { track.points() };
        let steps = Steps::of(&points, self.freq, self.fit);
        let zone = self.zone.clone().unwrap_or_else(|| observed_zone(&points));
        let mut rows = Vec::new();
        let (mut first_step, mut values) = if is_placed {
            (steps.locate(points[0].time).0, std::mem::take(&mut track.values))
        } else {
            track.values = Vec::new();
            let located = self.locate(&points, &steps, tally, off_grid);
            if needs_rows {
                rows.extend(located.iter().map(|&(step, index)| (step, points[index])));
            }
            self.merge(&track, &points, &located, tally)?
        };
        if values.is_empty() {
            return Ok(None);
        }

        let common_end = self.common_end.map(|end| steps.last_by(end, self.fit));
        let last_observed = rows.iter().rfind(|(_, point)| !point.value.is_nan());
        let last_observed = last_observed.filter(|_| self.has_future_rows).map(|&(step, _)| step);
        if self.has_future_rows && last_observed.is_none() {
            // A launch is one blank step, so that its forecast begins with its first row.
            (first_step, values) = (first_step - 1, vec![f64::NAN]);
        } else {
            let own_end = last_observed.unwrap_or(first_step + values.len() as i64 - 1);
            let len = (own_end.max(common_end.unwrap_or(own_end)) - first_step + 1) as usize;
            values.truncate(len);
            self.fill_to(&mut values, len, tally);
        }
        if let Some(blanks) =
            values.iter().position(|value| !value.is_nan()).filter(|_| self.trim_leading_blanks)
        {
            values.drain(..blanks);
            first_step += blanks as i64;
        }
        values.shrink_to_fit();
        let position = |(step, point): (i64, Point)| {
            Some((usize::try_from(step - first_step).ok()?, point.row))
        };
        let rows: Vec<(usize, Row)> = rows.into_iter().filter_map(position).collect();
        Ok(Some(Series {
            id: Some(track.id),
            timeline: steps.timeline(first_step, zone),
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
    fn locate(
        &self,
        points: &[Point],
        steps: &Steps,
        tally: &mut Tally,
        off_grid: &mut Vec<Point>,
    ) -> Vec<(i64, usize)> {
        let mut located = Vec::with_capacity(points.len());
        for (index, point) in points.iter().enumerate() {
            let (step, is_on) = steps.locate(point.time);
            if is_on || self.fit != Fit::Exact {
                tally.moved += usize::from(!is_on);
                located.push((step, index));
            } else {
                off_grid.push(*point);
            }
        }
        // Offsets that differ can put local dates out of order.
        located.sort_by_key(|&(step, _)| step);
        located
    }

    /// The first step, and the values from it on.
    fn merge(
        &self,
        track: &Track,
        points: &[Point],
        located: &[(i64, usize)],
        tally: &mut Tally,
    ) -> Result<(i64, Vec<f64>)> {
        let Some((&(first, _), &(last, _))) = located.first().zip(located.last()) else {
            return Ok((0, Vec::new()));
        };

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
                Duplicates::Sum => observed().reduce(|sum, value| sum + value).unwrap_or(f64::NAN),
                Duplicates::Mean => observed().sum::<f64>() / observed().count() as f64,
                Duplicates::Last => observed().next_back().unwrap_or(f64::NAN),
            };
            if value.is_infinite() {
                return Err(error!(
                    Data,
                    "{}: the values of this step add up to infinity; correct them",
                    self.dataset.place(point.row)
                ));
            }
            values.push(value);
        }
        Ok((first, values))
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
             to \"sum\", \"mean\" or \"last\"; for a list of sales, use \"sum\" and set data.freq",
            dataset.place(second.row),
            quoted(&track.id.text()),
            second.time.brief()
        )
    }
}
