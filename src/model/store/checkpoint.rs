//! An unfinished run's file in the model folder, and the lock that keeps other runs out.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::format::{FORMAT_VERSION, checksum};
use super::upgrade;
use super::version_3::{self, recast};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::files::{self, STAGED_PREFIX};
use crate::floats::{bytes_of, floats_of};
use crate::model::ModelMetadata;
use crate::panel::Panel;

pub(super) const CHECKPOINT: &str = "checkpoint.safetensors";
pub(super) const SET_ASIDE: &str = "checkpoint.previous.safetensors";

pub(crate) fn damaged_checkpoint(cause: impl std::fmt::Display) -> Error {
    error!(Model, "the checkpoint is damaged ({cause}); train without resuming")
}

fn cannot_encode(cause: impl std::fmt::Display) -> Error {
    error!(Compute, "cannot encode the checkpoint: {cause}")
}

pub(crate) struct CheckpointFile {
    path: PathBuf,
    lock: (File, PathBuf),
    /// The folder, if this run made it.
    created: Option<PathBuf>,
}

impl CheckpointFile {
    pub(crate) fn claim(folder: &Path) -> Result<Self> {
        super::check_destination(folder)?;
        let created = (!folder.exists()).then(|| folder.to_owned());
        let lock_path = folder.join(format!("{STAGED_PREFIX}training"));
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::create(&lock_path))
            .map_err(|cause| Error::io("write to", folder, cause))?;
        // Where files can't be locked, each save is still whole.
        ensure!(
            !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)),
            Config,
            "another run is training into {}; wait for it, or choose another folder",
            folder.display()
        );
        let path = folder.join(CHECKPOINT);
        files::remove_leftovers(&path);
        Ok(Self { path, lock: (lock, lock_path), created })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Where a checkpoint that was there has gone.
    pub(crate) fn set_aside(&self) -> Result<Option<PathBuf>> {
        let aside = self.path.with_file_name(SET_ASIDE);
        let rename =
            || fs::rename(&self.path, &aside).map_err(|cause| Error::io("move", &self.path, cause));
        Ok(self.path.exists().then(rename).transpose()?.map(|()| aside))
    }

    /// `arrays` have one length.
    pub(crate) fn write<'a>(
        &self,
        record: &impl Serialize,
        arrays: impl Iterator<Item = &'a Vec<f32>>,
    ) -> Result<()> {
        let arrays: Vec<Vec<u8>> = arrays.map(|array| bytes_of(array)).collect();
        let record =
            recast::<version_3::Checkpoint>(record).and_then(|disk| serde_json::to_string(&disk));
        let (record, data) = (record.map_err(cannot_encode)?, arrays.concat());
        let metadata = HashMap::from([
            ("format_version".to_owned(), FORMAT_VERSION.to_string()),
            ("checksum".to_owned(), checksum(&[record.as_bytes(), &data].concat())),
            ("record".to_owned(), record),
        ]);
        let bytes = TensorView::new(
            Dtype::F32,
            vec![arrays.len(), data.len() / 4 / arrays.len().max(1)],
            &data,
        )
        .and_then(|view| safetensors::serialize([("arrays", view)], Some(metadata)))
        .map_err(cannot_encode)?;
        files::write(&self.path, &bytes)
    }

    /// The record and the arrays. `fresh` describes a new run on `panel`, for what an earlier
    /// format left out.
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        fresh: &ModelMetadata,
        panel: &Panel,
    ) -> Result<Option<(T, Vec<Vec<f32>>)>> {
        if !self.path.exists() {
            return Ok(None);
        }
        let bytes = fs::read(&self.path)
            .map_err(|cause| Error::io("read", &self.path, cause).with_kind(ErrorKind::Model))?;
        let upgraded = decode(&bytes).and_then(|(version, record, arrays)| {
            let record = upgrade::checkpoint(version, record, fresh, panel);
            let record = serde_json::from_value::<version_3::Checkpoint>(record).and_then(recast);
            Ok(Some((record.map_err(damaged_checkpoint)?, arrays)))
        });
        upgraded.map_err(|error| error.at(self.path.display()))
    }

    /// If it stays, it only takes up room.
    pub(crate) fn remove(self) {
        fs::remove_file(&self.path).ok();
    }
}

fn decode(bytes: &[u8]) -> Result<(u64, Value, Vec<Vec<f32>>)> {
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(damaged_checkpoint)?;
    let field = |name: &str| {
        header.metadata().as_ref().and_then(|fields| fields.get(name)).map_or("", |text| text)
    };
    let version: u64 =
        field("format_version").parse().map_err(|_| damaged_checkpoint("it has no version"))?;
    ensure!(
        version <= FORMAT_VERSION,
        Model,
        "the checkpoint is from a newer deepar; upgrade deepar"
    );
    let tensors = SafeTensors::deserialize(bytes).map_err(damaged_checkpoint)?;
    let arrays = tensors.tensor("arrays").map_err(damaged_checkpoint)?;
    let is_whole =
        checksum(&[field("record").as_bytes(), arrays.data()].concat()) == field("checksum");
    match arrays.shape() {
        &[_, length @ (1..)] if is_whole && arrays.dtype() == Dtype::F32 => Ok((
            version,
            serde_json::from_str(field("record")).map_err(damaged_checkpoint)?,
            arrays.data().chunks(4 * length).map(|array| floats_of(array).collect()).collect(),
        )),
        _ => Err(damaged_checkpoint("it doesn't match its checksum")),
    }
}

impl Drop for CheckpointFile {
    /// A run that came to nothing leaves nothing. A folder with anything in it stays.
    fn drop(&mut self) {
        fs::remove_file(&self.lock.1).ok();
        self.created.as_ref().map(fs::remove_dir);
    }
}
