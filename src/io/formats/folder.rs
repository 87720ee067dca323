//! Which files of a folder or a zip file hold data.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::dataset::Dataset;
use crate::error::{Error, ErrorKind, Result, ensure, list_some};
use crate::panel::Reading;

const EXTENSIONS: [&str; 15] = [
    "csv", "tsv", "tab", "txt", "parquet", "pq", "arrow", "ipc", "feather", "xlsx", "json",
    "jsonl", "ndjson", "gz", "zip",
];
const MAX_DEPTH: usize = 9;

/// Such names are other tools' own.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_']) || name.starts_with("~$")
}

pub(super) fn is_data(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension))
        && !["meta.json", "metadata.json", "readme.txt"].contains(&&*name)
}

/// A folder's data files, in the order of their names.
pub(super) fn data_files(folder: &Path, reading: &mut Reading) -> Result<Vec<PathBuf>> {
    // In GluonTS's and SageMaker's data sets, `test` holds the same series again, but longer.
    let train = folder.join("train");
    if train.is_dir() && folder.join("test").is_dir() {
        let (folder, train_name) = (folder.display(), train.display());
        reading.warn(format!("{folder} has a train and a test part, and only {train_name} was read; to read the other, name it"));
        return data_files(&train, reading);
    }
    let (mut files, mut passed_over) = (Vec::new(), Vec::new());
    let walk = WalkDir::new(folder).min_depth(1).max_depth(MAX_DEPTH).follow_links(true);
    let entries = walk.sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| !is_hidden(&entry.file_name().to_string_lossy())) {
        let entry = entry
            .map_err(|cause| Error::io("list", folder, cause.into()).with_kind(ErrorKind::Data))?;
        if entry.file_type().is_file() && is_data(entry.path()) {
            files.push(entry.into_path());
        } else if !entry.file_type().is_dir() || entry.depth() == MAX_DEPTH {
            passed_over.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    ensure!(
        !files.is_empty(),
        Data,
        "{} holds no file ending in {}",
        folder.display(),
        EXTENSIONS.join(", ")
    );
    // Spark leaves a file for a partition that has no rows, and an archive is often left beside its contents.
    let is_empty = |file: &Path| file.metadata().is_ok_and(|found| found.len() == 0);
    let is_archive =
        |file: &Path| file.extension().is_some_and(|own| own.eq_ignore_ascii_case("zip"));
    if !files.iter().all(|file| is_empty(file) || is_archive(file)) {
        let others = files.extract_if(.., |file| is_empty(file) || is_archive(file));
        passed_over.extend(others.map(|file| {
            format!("{}{}", file.display(), if is_empty(&file) { " (empty)" } else { "" })
        }));
    }
    if !passed_over.is_empty() {
        reading.warn(format!("these files were not read: {}", list_some(passed_over)));
    }
    Ok(files)
}

/// What a file's place in a folder says about all its rows: `key=value` folders, and its name.
pub(super) fn constants(root: &Path, file: &Path) -> Vec<(String, String)> {
    let Some(relative) = file.strip_prefix(root).ok().filter(|_| root.is_dir()) else {
        return Vec::new();
    };
    let folders =
        relative.parent().into_iter().flat_map(Path::iter).map(|folder| folder.to_string_lossy());
    let mut constants: Vec<_> = folders
        .filter_map(|folder| folder.split_once('=').map(|(key, value)| (key.into(), value.into())))
        .collect();
    let mut stem = relative.with_extension("");
    if relative.extension().is_some_and(|own| own == "gz") {
        stem.set_extension("");
    }
    constants.push((Dataset::FILE_COLUMN.to_owned(), stem.to_string_lossy().into_owned()));
    constants
}
