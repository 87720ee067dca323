//! Files that appear whole or not at all. Every file that deepar writes goes through here.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::error::{Error, ErrorKind, Result};

/// Begins the name of every file that is still being written.
pub(crate) const STAGED_PREFIX: &str = ".deepar-";

/// Writes `bytes` to `path`. A file that was there stays whole until the new one is, and passes on
/// its permissions.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    StagedFile::create(path)?.filled(bytes)?.commit()
}

/// Finds out whether [`write()`] would work, and leaves no trace.
pub fn check_writable(path: &Path) -> Result<()> {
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

/// Where a path leads, whether or not its last parts exist yet.
pub fn resolved(path: &Path) -> PathBuf {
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

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Short enough for any file system, and telling whose it is.
fn prefix_for(path: &Path) -> String {
    let name: String =
        path.file_name().unwrap_or_default().to_string_lossy().chars().take(32).collect();
    format!("{STAGED_PREFIX}{name}.")
}

/// Removes what killed processes had staged for `path`. A live one holds a lock on its own.
pub(crate) fn remove_leftovers(path: &Path) {
    let prefix = prefix_for(path);
    for entry in fs::read_dir(folder_of(path)).into_iter().flatten().flatten() {
        let is_unlocked = || File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok());
        if entry.file_name().to_string_lossy().starts_with(&prefix) && is_unlocked() {
            // If it stays, it only takes up room.
            fs::remove_file(entry.path()).ok();
        }
    }
}

fn temporary_in(folder: &Path, destination: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(&prefix_for(destination))
        .make_in(folder, |path| File::create_new(path))
}

/// On Linux, a file can be written before it has a name, so that even a kill leaves nothing.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, io};

    fn own_path(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    /// `None` where the file system or a sandbox doesn't allow it.
    pub(super) fn create_in(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from(0o666)).ok()?);
        Path::new(&own_path(&file)).exists().then_some(file)
    }

    pub(super) fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, own_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub(super) fn create_in(_folder: &Path) -> Option<File> {
        None
    }

    pub(super) fn link(_file: &File, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Written beside its destination, which it replaces on `commit`. Dropped, it leaves nothing.
pub(crate) struct StagedFile {
    file: File,
    name: Option<TempPath>,
    destination: PathBuf,
}

impl StagedFile {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        Self::in_place_of(path, path)
    }

    /// For a file that will be renamed to `replaced` in the end, and so takes its permissions.
    pub(crate) fn in_place_of(path: &Path, replaced: &Path) -> Result<Self> {
        // Through a link, it is the file behind it that is replaced.
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let folder = folder_of(&destination);
        let create = || {
            fs::create_dir_all(folder)?;
            remove_leftovers(&destination);
            let (file, name) = match unnamed::create_in(folder) {
                Some(file) => (file, None),
                None => temporary_in(folder, &destination)
                    .map(NamedTempFile::into_parts)
                    .map(|(file, name)| (file, Some(name)))?,
            };
            // Where files can't be locked, no leftovers are removed either.
            file.try_lock().ok();
            if let Ok(replaced) = fs::metadata(replaced) {
                file.set_permissions(replaced.permissions())?;
            }
            Ok((file, name))
        };
        let (file, name) = create().map_err(|cause| Error::io("write", path, cause))?;
        Ok(Self { file, name, destination })
    }

    pub(crate) fn filled(mut self, bytes: &[u8]) -> Result<Self> {
        self.file.write_all(bytes).map_err(|cause| Error::io("write", &self.destination, cause))?;
        Ok(self)
    }

    /// For a writer that wants to own its file.
    #[cfg(feature = "polars")]
    pub(crate) fn handle(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub(crate) fn commit(self) -> Result<()> {
        let (Self { file, name, destination }, mut named) = (self, tempfile::Builder::new());
        let (folder, prefix) = (folder_of(&destination), prefix_for(&destination));
        let commit = || {
            file.sync_all()?;
            let name = match name {
                Some(name) => name,
                None => named
                    .prefix(&prefix)
                    .make_in(folder, |name| unnamed::link(&file, name))?
                    .into_temp_path(),
            };
            name.persist(&destination).map_err(|refusal| refusal.error)
        };
        commit().map_err(|cause| Error::io("write", &destination, cause))?;
        // Makes the rename outlast a power cut, on the systems that let a folder be synced.
        File::open(folder).and_then(|folder| folder.sync_all()).ok();
        Ok(())
    }
}
