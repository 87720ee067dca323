//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, ErrorKind, Result};

/// Begins the name of every file that is still being written.
pub(crate) const STAGED_PREFIX: &str = ".deepar-";

/// Written beside its destination, which it replaces on `commit`. Dropped, it leaves nothing.
pub(crate) struct StagedFile {
    file: NamedTempFile,
    destination: PathBuf,
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Short enough for any file system, and telling whose it is.
fn prefix_for(path: &Path) -> String {
    let name: String =
        path.file_name().unwrap_or_default().to_string_lossy().chars().take(32).collect();
    format!("{STAGED_PREFIX}{name}.")
}

/// Removes what killed processes had staged for `path`. The caller keeps live ones out.
pub(crate) fn remove_leftovers(path: &Path) {
    for entry in fs::read_dir(folder_of(path)).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix_for(path)) {
            // If it stays, it only takes up room.
            fs::remove_file(entry.path()).ok();
        }
    }
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = StagedFile::create(path)?;
    file.handle()
        .and_then(|mut own| own.write_all(bytes))
        .map_err(|cause| Error::io("write", path, cause))?;
    file.commit()
}

fn temporary_in(folder: &Path, destination: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    // As for any new file, the umask decides.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    builder.prefix(&prefix_for(destination)).tempfile_in(folder)
}

/// Tries the nearest folder above `path` that exists, and leaves no trace.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let existing =
        folder_of(path).ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    let outcome = if path.is_dir() {
        Err(io::ErrorKind::IsADirectory.into())
    } else {
        temporary_in(existing, path).map(drop)
    };
    outcome
        .map_err(|cause| Error::io("write", path, cause.kind().into()).with_kind(ErrorKind::Config))
}

impl StagedFile {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        // Through a link, it is the file behind it that is replaced.
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let folder = folder_of(&destination);
        let create = || {
            fs::create_dir_all(folder)?;
            let file = temporary_in(folder, &destination)?;
            if let Ok(replaced) = fs::metadata(&destination) {
                file.as_file().set_permissions(replaced.permissions())?;
            }
            Ok(file)
        };
        let file = create().map_err(|cause| Error::io("write", path, cause))?;
        Ok(Self { file, destination })
    }

    /// For a writer that wants to own its file.
    pub(crate) fn handle(&self) -> io::Result<File> {
        self.file.as_file().try_clone()
    }

    pub(crate) fn commit(self) -> Result<()> {
        let failed = |cause| Error::io("write", &self.destination, cause);
        self.file.as_file().sync_all().map_err(failed)?;
        self.file.persist(&self.destination).map_err(|refusal| failed(refusal.error))?;
        // Makes the rename outlast a power cut, on the systems that let a folder be synced.
        File::open(folder_of(&self.destination)).and_then(|folder| folder.sync_all()).ok();
        Ok(())
    }
}
