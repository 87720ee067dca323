//! What looking for GPUs came to.

pub(super) struct Choice<Gpu> {
    /// Empty for the CPU.
    pub(super) gpus: Vec<Gpu>,
    pub(super) reason: String,
    pub(super) warnings: Vec<String>,
}
