//! What takes the place of `loader.rs` where NVIDIA's libraries are linked in the ordinary way.

use crate::error::Result;

pub(super) fn load_driver() -> Result<()> {
    Ok(())
}

pub(super) fn with_blas<T>(_: bool, open: impl FnOnce() -> Result<T>) -> Result<T> {
    open()
}

pub(crate) fn search_packages(_: Vec<std::path::PathBuf>) {}
