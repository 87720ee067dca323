//! What a person should know about the series that were read.

use std::collections::HashMap;

use super::{Covariate, DataConfig, Duplicates, OWN_ID, Panel, Reading, Role, Series};
use crate::error::{Result, error, list_some, quoted};
use crate::time::Unit;
use crate::warning::WarningKind;

/// Adds the ids where they are a category, and counts the blanks that will be imputed.
pub(crate) fn complete_covariates(all: &mut [Series], reading: &mut Reading) {
    let listed: Vec<(Role, &str)> = reading.config.covariates().collect();
    let mut blanks = vec![0; listed.len()];
    for series in all.iter_mut().filter(|_| !listed.is_empty()) {
        if let Some(&(role, name)) = listed.iter().find(|(_, name)| *name == OWN_ID)
            && series.covariate(name).is_none()
        {
            let id = series.item_id().unwrap_or_default();
            series.covariates.push(Covariate::of_labels(name, role, [id].iter()));
        }
        let by_name: HashMap<_, _> =
            series.covariates.iter().map(|own| (&*own.name, own)).collect();
        for (blanks, (role, name)) in
            blanks.iter_mut().zip(&listed).filter(|_| series.is_observed())
        {
            let (own, steps) =
                (by_name.get(name), if role.is_dynamic() { series.values.len() } else { 1 });
            *blanks += (0..steps as i64)
                .filter(|&step| own.is_none_or(|own| own.at(step).is_nan()))
                .count();
        }
    }
    for ((role, name), blanks) in listed.into_iter().zip(blanks) {
        let treated = match role {
            _ if blanks == 0 || reading.config.fill.contains_key(name) => continue,
            // Training and predicting refuse a series that has no region.
            Role::Holidays => continue,
            Role::Group => "form a group with no name",
            Role::Available => "count as available",
            Role::DynamicReal | Role::PastReal => "repeat the value before them",
            Role::StaticReal => "take the mean",
            Role::StaticCat | Role::DynamicCat | Role::PastCat => "count as unknown",
        };
        let name = quoted(name);
        reading.warnings.push(WarningKind::Reading.of(format!(
            "{name} has {blanks} blank(s), which {treated}; data.fill can say what a blank means"
        )));
    }
}

pub(crate) fn check_available(all: &[Series], config: &DataConfig) -> Result<()> {
    // Rows of one step are averaged, and the step is available if any of them was.
    let is_merged = config.duplicates != Duplicates::Error;
    let is_wrong = |flag: &f64| {
        let is_flag = [0.0, 1.0].contains(flag) || is_merged && (0.0..1.0).contains(flag);
        !is_flag && !flag.is_nan()
    };
    for (index, series) in all.iter().enumerate() {
        let Some(own) = series.available() else { continue };
        if let Some(position) = own.values.iter().position(is_wrong) {
            return Err(error!(
                Data,
                "series {} has {} for {} at {}, but data.available takes only 0 and 1, or true and false",
                series.label(index),
                own.values[position],
                quoted(&own.name),
                series.time_at(position)
            ));
        }
    }
    Ok(())
}

/// Says where the steps aren't what `data.freq` may have meant.
pub(crate) fn compare_freq(panel: &Panel, reading: &mut Reading) {
    let Some(given) = reading.config.freq else { return };
    if given.may_mean_minutes {
        let count = given.count;
        reading.warn(format!(
            "data.freq was read as {count} month(s); write \"{count}min\" for minutes, or \"{count}M\" for months"
        ));
    }
    // A period is named by its first month or by its last.
    let is_fiscal = |series: &Series| {
        [0, given.count - 1]
            .contains(&(series.timeline.first - given.fiscal_shift).rem_euclid(given.count))
    };
    let (found, is_models) = (panel.freq(), reading.config.training_rows.is_some());
    let own_dates = format!("data.freq is {given}, but the rows keep their own dates");
    if given.unit == Unit::Month && given.fiscal_shift != 0 && !panel.series().iter().all(is_fiscal)
    {
        reading.warn(format!("{own_dates}, which neither begin nor end those fiscal periods"));
    } else if given.anchor.is_some() && given.anchor != found.anchor && !is_models {
        reading.notes.push(format!("{own_dates}, which are {found}"));
    }
}

/// Names the series whose forecast will start sooner, or rest on less, than a person may think.
pub(crate) fn ends(panel: &Panel) -> impl Iterator<Item = String> {
    let warning = |applies: &dyn Fn(&Series) -> bool, what: &str| {
        let found = || panel.series().iter().enumerate().filter(|(_, series)| applies(series));
        let (count, labels) = (found().count(), found().map(|(index, series)| series.label(index)));
        (count > 0).then(|| format!("{count} series {what}: {}", list_some(labels)))
    };
    let (latest, long_run) = (panel.last_time(), panel.freq().seasonality().clamp(3, 24));
    let ends_early =
        |series: &Series| series.time_at(series.values.len()).instant() <= latest.instant();
    let ends_in_blanks = |series: &Series| {
        let blanks = series.values.iter().rev().take_while(|value| value.is_nan()).count();
        (long_run..series.values.len()).contains(&blanks)
    };
    let after_blanks = format!(
        "end in {long_run} or more blanks, and their forecasts will start after those, unless data.end = \"observed\""
    );
    let warnings = [
        warning(&|series| !series.is_observed(), "have no observed value"),
        warning(
            &ends_early,
            &format!("end before {latest}, and their forecasts will start sooner"),
        ),
        warning(&ends_in_blanks, &after_blanks),
    ];
    warnings.into_iter().flatten()
}
