//! The model folder.
//!
//! Two files can't be replaced at once, so a save has one deciding moment. The new weights are
//! written under a name that holds their checksum, `model.json` is replaced, and only then do the
//! weights take their usual name. At every point, the weights that `model.json` names are there.

mod checkpoint;
mod format;
mod upgrade;
mod version_3;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use checkpoint::{CHECKPOINT, SET_ASIDE};
pub(crate) use checkpoint::{CheckpointFile, damaged_checkpoint};
use format::{Header, Manifest, checksum};

use crate::error::{Error, ErrorKind, Result, ensure, error, list_some};
use crate::files::{STAGED_PREFIX, StagedFile, check_writable, write};
use crate::model::Model;

const MANIFEST: &str = "model.json";
const WEIGHTS: &str = "weights.safetensors";
const PENDING_SUFFIX: &str = ".pending";

fn pending_weights(folder: &Path, checksum: &str) -> PathBuf {
    let checksum: String = checksum.chars().filter(char::is_ascii_hexdigit).collect();
    folder.join(format!("{STAGED_PREFIX}{checksum}{PENDING_SUFFIX}"))
}

/// Keeps other saves and loads out until it is dropped. Where folders can't be locked, the
/// checksum still keeps a mixed model from being used.
fn lock(folder: &Path, take: fn(&File) -> io::Result<()>) -> Option<File> {
    File::open(folder).ok().filter(|handle| take(handle).is_ok())
}

fn entry_names(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect()
}

pub(crate) fn check_destination(folder: &Path) -> Result<()> {
    ensure!(
        !folder.as_os_str().is_empty(),
        Config,
        "the model folder's name is empty; name a folder"
    );
    if folder.exists() {
        let place = folder.display();
        ensure!(
            folder.is_dir(),
            Config,
            "{place} is a file, and a model is a folder; choose another name"
        );
        let mut names = entry_names(folder).map_err(|cause| Error::io("list", folder, cause))?;
        // A fresh volume has a lost+found.
        names.retain(|name| {
            !name.starts_with(STAGED_PREFIX)
                && ![CHECKPOINT, SET_ASIDE, "lost+found"].contains(&&**name)
        });
        names.sort();
        let holds_model =
            || fs::read(folder.join(MANIFEST)).is_ok_and(|json| Header::read(&json).is_some());
        ensure!(
            names.is_empty() || holds_model(),
            Config,
            "{place} holds something other than a deepar model ({}), so it is left alone; choose a new or empty folder",
            list_some(&names)
        );
    }
    check_writable(&folder.join(MANIFEST))
}

pub(crate) fn save(model: &Model, folder: &Path) -> Result<()> {
    check_destination(folder)?;
    let (json, tensors) = format::encode(model)?;
    fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
    let _lock = lock(folder, File::lock);

    let (pending, weights) = (pending_weights(folder, &checksum(&tensors)), folder.join(WEIGHTS));
    StagedFile::in_place_of(&pending, &weights)?.filled(&tensors)?.commit()?;
    write(&folder.join(MANIFEST), &json)?;
    fs::rename(&pending, &weights).map_err(|cause| Error::io("replace", &weights, cause))?;

    for name in entry_names(folder).unwrap_or_default() {
        if name.starts_with(STAGED_PREFIX) && name.contains(PENDING_SUFFIX) {
            // Left by a save that was cut short. If it stays, it only takes up room.
            fs::remove_file(folder.join(name)).ok();
        }
    }
    Ok(())
}

pub(crate) fn load(folder: &Path) -> Result<Model> {
    let _lock = lock(folder, File::lock_shared);
    let read = |path: &Path| {
        fs::read(path).map_err(|cause| Error::io("read", path, cause).with_kind(ErrorKind::Model))
    };
    let manifest = folder.join(MANIFEST);
    if !manifest.is_file() {
        return Err(error!(
            Model,
            "{} holds no {MANIFEST}; name a folder that training wrote",
            folder.display()
        ));
    }
    let manifest =
        Manifest::decode(&read(&manifest)?).map_err(|error| error.at(folder.display()))?;
    let pending = pending_weights(folder, &manifest.weights_checksum);
    let tensors = read(&if pending.exists() { pending } else { folder.join(WEIGHTS) })?;
    manifest.with_tensors(&tensors).map_err(|error| error.at(folder.display()))
}

pub(crate) fn to_bytes(model: &Model) -> Result<(Vec<u8>, Vec<u8>)> {
    format::encode(model)
}

pub(crate) fn from_bytes(json: &[u8], tensors: &[u8]) -> Result<Model> {
    Manifest::decode(json)?.with_tensors(tensors)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ModelConfig, ModelMetadata};
    use crate::panel::Panel;

    fn model(seed: u64) -> Model {
        let series = crate::testing::series(&[1.0; 30]);
        let panel = Panel::new(vec![series]).unwrap();
        let config = ModelConfig { prediction_length: 2, ..ModelConfig::default() };
        let metadata = ModelMetadata { seed, ..ModelMetadata::new(&config, &panel).unwrap() };
        let weights = metadata.spec().initial_weights(seed, 0);
        Model::new(metadata, vec![weights], &panel, None)
    }

    #[test]
    fn a_save_that_stops_at_any_stage_leaves_a_whole_model() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, old, new) = (folder.path(), model(1), model(2));
        save(&old, folder).unwrap();
        let (json, tensors) = format::encode(&new).unwrap();

        write(&pending_weights(folder, &checksum(&tensors)), &tensors).unwrap();
        assert_eq!(load(folder).unwrap().networks, old.networks);
        write(&folder.join(MANIFEST), &json).unwrap();
        assert_eq!(load(folder).unwrap().networks, new.networks);

        save(&old, folder).unwrap();
        assert_eq!(load(folder).unwrap().networks, old.networks);
        assert_eq!(entry_names(folder).unwrap().len(), 2);
    }

    #[test]
    fn loads_during_rival_saves_always_give_a_whole_model() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, models) = (folder.path(), [model(1), model(2)]);
        save(&models[0], folder).unwrap();
        std::thread::scope(|scope| {
            for model in &models {
                scope.spawn(move || (0..10).for_each(|_| save(model, folder).unwrap()));
            }
            for _ in 0..if cfg!(unix) { 100 } else { 0 } {
                let loaded = load(folder).unwrap();
                assert_eq!(loaded.networks, models[loaded.metadata.seed as usize - 1].networks);
            }
        });
    }
}
