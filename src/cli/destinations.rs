//! Where outputs go: checked before any work, and never in place of an input or of each other.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::config::Config;
use super::failure::{Failure, Result};

/// Where a path leads, whether or not its last parts exist yet.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut resolved = PathBuf::new();
    for part in absolute.components() {
        if part == std::path::Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

/// `outputs` are the files and folders that will be written, each with what it is.
pub(super) fn check(
    config: &Config,
    future: Option<&Path>,
    outputs: &[(&str, Option<&Path>)],
) -> Result<()> {
    let data = Some(config.data_path()?).filter(|&path| path != Path::new("-"));
    let inputs = [
        ("the data", data),
        ("the config", config.file.as_deref()),
        ("the future covariates", future),
    ];
    let mut taken: Vec<(&str, PathBuf)> =
        inputs.into_iter().filter_map(|(what, path)| Some((what, resolved(path?)))).collect();
    let data_folder = data.filter(|path| path.is_dir()).map(resolved);
    for (what, path) in outputs
        .iter()
        .chain(&[("the report", config.report_path())])
        .filter_map(|&(what, path)| Some((what, path?)))
    {
        let place = resolved(path);
        let refusal = |why: String| {
            Err(Failure::input(format!(
                "{what} would be written to {}, {why}; choose another name",
                path.display()
            )))
        };
        // A device such as /dev/null can take any number of outputs.
        if place.exists() && !place.is_file() && !place.is_dir() {
            continue;
        } else if let Some((other, _)) = taken.iter().find(|(_, other)| *other == place) {
            return refusal(format!("which is {other}"));
        } else if data_folder.as_ref().is_some_and(|folder| place.starts_with(folder)) {
            return refusal("inside the data's folder, where it would be read as data".to_owned());
        }
        taken.push((what, place));
    }
    Ok(())
}

/// Whether `write_file` will work, and the name ends as it should.
pub(super) fn check_file(path: &Path, endings: &[&str]) -> Result<()> {
    let place = resolved(path);
    let folder = place.ancestors().skip(1).find(|folder| folder.exists());
    let fault = match folder.map(tempfile::tempfile_in) {
        _ if !endings
            .iter()
            .any(|ending| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))) =>
        {
            format!("end its name in .{}", endings[0])
        }
        _ if place.is_dir() => "it is a folder".to_owned(),
        Some(Err(cause)) => cause.kind().to_string(),
        _ => return Ok(()),
    };
    Err(Failure::input(format!("cannot write {}: {fault}", path.display())))
}

/// A file that was there stays whole until the new one is.
pub(super) fn write_file(path: &Path, text: &str) -> Result<()> {
    let place = resolved(path);
    let write = |folder: &Path| {
        std::fs::create_dir_all(folder)?;
        let mut file =
            tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&place).map(drop).map_err(|refusal| refusal.error)
    };
    place
        .parent()
        .map_or(Ok(()), write)
        .map_err(|cause| Failure::io(&format!("cannot write {}", path.display()), &cause))
}
