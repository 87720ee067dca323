//! Bytes on disk that can be read again: the user's file, or a temporary one made from it.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};
use zip::ZipArchive;

use super::table::guarded;
use crate::error::{Error, Result, ensure, error};

/// Real tables pack 3 to 50 times; a file made to fill the disk packs 1,000 times.
const MAX_EXPANSION: u64 = 200;
const ALWAYS_UNPACKED: u64 = 256 << 20;

enum Place {
    Original(PathBuf),
    /// It has no name, so it goes with the process however that ends.
    Unnamed(File),
    Named(TempPath),
}

pub(super) struct Stored {
    place: Place,
    /// Whether so many files are read together that their copies can't all stay open.
    is_among_many: bool,
}

pub(super) fn unreadable(cause: io::Error) -> Error {
    error!(Data, "cannot be read: {cause}")
}

impl Stored {
    /// Standard input for `-`. That and other pipes can be read only once, so they are copied.
    pub(super) fn new(path: &Path, is_among_many: bool) -> Result<Self> {
        let original = Self { place: Place::Original(path.to_owned()), is_among_many };
        if path == Path::new("-") {
            original.replaced_by(io::stdin().lock())
        } else if path.is_file() {
            Ok(original)
        } else {
            original.replaced_by(original.open()?)
        }
    }

    /// At the start. The files that it gives may share their position.
    pub(super) fn open(&self) -> Result<File> {
        match &self.place {
            Place::Original(path) => File::open(path),
            Place::Unnamed(file) => file.try_clone().and_then(|mut own| own.rewind().map(|()| own)),
            Place::Named(path) => File::open(path),
        }
        .map_err(unreadable)
    }

    /// Only for a temporary file, and never the user's.
    pub(super) fn open_to_write(&self) -> Result<File> {
        match &self.place {
            Place::Named(path) => File::options().write(true).open(path).map_err(unreadable),
            _ => self.open(),
        }
    }

    pub(super) fn len(&self) -> Result<u64> {
        Ok(self.open()?.metadata().map_err(unreadable)?.len())
    }

    pub(super) fn head(&self, bytes: u64) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.open()?.take(bytes).read_to_end(&mut head).map_err(unreadable)?;
        Ok(head)
    }

    /// A temporary file with the `contents` that were made from this one.
    pub(super) fn replaced_by(&self, mut contents: impl Read) -> Result<Self> {
        let unwritable = |cause| Error::io("write to", &std::env::temp_dir(), cause);
        let (mut file, name) = if self.is_among_many {
            let (file, name) = NamedTempFile::new().map_err(unwritable)?.into_parts();
            (file, Some(name))
        } else {
            (tempfile::tempfile().map_err(unwritable)?, None)
        };
        io::copy(&mut contents, &mut file).map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull => unwritable(cause),
            _ => unreadable(cause),
        })?;
        Ok(Self { place: name.map_or(Place::Unnamed(file), Place::Named), ..*self })
    }

    /// Lets `unpack` make up to a byte more than the limit, and refuses this file if it does.
    /// `unpack` gives its outcome and how many bytes it made.
    pub(super) fn within_limit<T>(
        &self,
        unpack: impl FnOnce(u64) -> Result<(T, u64)>,
    ) -> Result<T> {
        let limit = self.len()?.saturating_mul(MAX_EXPANSION).max(ALWAYS_UNPACKED);
        let (outcome, size) = unpack(limit + 1)?;
        ensure!(
            size <= limit,
            Data,
            "it unpacks to over {} MB, the limit for its size; if that is right, save it as plain CSV",
            limit >> 20
        );
        Ok(outcome)
    }

    pub(super) fn archive(&self) -> Result<ZipArchive<BufReader<File>>> {
        let file = BufReader::new(self.open()?);
        guarded("xlsx or zip", || ZipArchive::new(file))
    }

    /// The contents of gzip, or of a zip file's `member`.
    pub(super) fn unpacked(&self, member: Option<&str>) -> Result<Self> {
        self.within_limit(|most| {
            let unpacked = match member {
                None => {
                    self.replaced_by(flate2::read::MultiGzDecoder::new(self.open()?).take(most))?
                }
                Some(name) => {
                    let mut archive = self.archive()?;
                    self.replaced_by(guarded("zip", || archive.by_name(name))?.take(most))?
                }
            };
            unpacked.len().map(|size| (unpacked, size))
        })
    }
}
