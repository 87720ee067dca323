//! The one error type.

use std::fmt;
use std::path::Path;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an [`Error`] is about, for callers that react differently to each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument is wrong.
    Config,
    /// The data can't be read or used.
    Data,
    /// A stored model is absent, damaged or too new.
    Model,
    /// The device that was asked for isn't there.
    Device,
    /// The operating system failed a read or a write.
    Io,
    /// Training or sampling failed, or gave numbers that aren't finite.
    Compute,
    /// The caller stopped the work.
    Cancelled,
}

/// A failure, with a message that names its place and its cure. `{:#}` adds the system's own words.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<std::io::Error>,
}

impl Error {
    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    pub(crate) fn io(action: &str, path: &Path, source: std::io::Error) -> Self {
        let message = format!("cannot {action} {}", path.display());
        Self { kind: ErrorKind::Io, message, source: Some(source) }
    }

    /// Blames an input, for failures such as a path that leads nowhere.
    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Adds each as a line after the message.
    #[cfg(feature = "polars")]
    pub(crate) fn with_remarks(mut self, remarks: &[crate::warning::Warning]) -> Self {
        remarks.iter().for_each(|remark| self.message.extend(["\n  ", remark]));
        self
    }

    /// Puts the place where it happened before the message.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source.as_ref().filter(|_| f.alternate()) {
            Some(source) => write!(f, "{}: {source}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_ref().map(|source| source as _)
    }
}

/// Builds an [`Error`] from a kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] unless the condition holds, so a NaN in a comparison fails.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($kind, $($message)+));
        }
    };
}

pub(crate) use {ensure, error};

/// The first few items for a message, and how many more there are.
pub(crate) fn list_some<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Users' text for a message: in quotes, cut short, and without control characters.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 80;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
