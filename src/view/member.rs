//! What every forecasting method has in common.

use super::History;
use crate::error::Result;
use crate::random::Key;

/// Anything that turns histories into joint sample paths.
pub(crate) trait Member: Sync {
    /// `[histories][paths, horizon]`, in the units of the histories, which have one horizon. Each
    /// history's paths depend only on it and on `seed`.
    fn draw(&self, histories: &[History], paths: usize, seed: Key) -> Result<Vec<Vec<f64>>>;
}
