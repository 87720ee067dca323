//! Why a command ended early, and the exit status that says so.

use std::error::Error as _;
use std::io;

use deepar::ErrorKind;

pub(super) type Result<T, E = Failure> = std::result::Result<T, E>;

pub(super) const INTERRUPTED: u8 = 130;

/// The library's messages name settings, which every front has. These phrases gain the flags.
const FLAGS: [(&str, &str); 9] = [
    ("; set data.path", "; give --data FILE, or set data.path in a config"),
    ("is named in data.path", "goes after --data"),
    (
        "; set model.prediction_length",
        "; give --prediction-length N, or set model.prediction_length",
    ),
    ("in a table of future covariates", "with --future"),
    ("score it as cumulative", "score it with --cumulative"),
    ("without resuming", "without --resume"),
    (" and resume", " and use --resume"),
    ("an assignment", "--set"),
    ("the assignment", "--set"),
];

pub(super) fn with_flags(message: &str) -> String {
    FLAGS.iter().fold(message.to_owned(), |message, (phrase, flag)| message.replace(phrase, flag))
}

#[derive(Debug)]
pub(super) struct Failure {
    pub(super) status: u8,
    pub(super) message: String,
}

impl Failure {
    /// The user's input was wrong.
    pub(super) fn input(message: impl Into<String>) -> Self {
        Self { status: 2, message: message.into() }
    }

    pub(super) fn other(message: impl Into<String>) -> Self {
        Self { status: 1, message: message.into() }
    }

    pub(super) fn interrupted() -> Self {
        Self { status: INTERRUPTED, message: "interrupted".to_owned() }
    }

    pub(super) fn and(self, more: &str) -> Self {
        Self { message: format!("{} {more}", self.message), ..self }
    }

    /// A reader that has seen enough, as `head` does, is no fault.
    pub(super) fn io(action: &str, cause: &io::Error) -> Self {
        let status = u8::from(cause.kind() != io::ErrorKind::BrokenPipe);
        Self { status, message: format!("{action}: {cause}") }
    }
}

impl From<deepar::Error> for Failure {
    fn from(error: deepar::Error) -> Self {
        let cause = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        let failure = match cause {
            Some(cause) => Self::io(&error.to_string(), cause),
            None => Self::other(with_flags(&error.to_string())),
        };
        match error.kind() {
            ErrorKind::Config | ErrorKind::Data | ErrorKind::Model | ErrorKind::Device => {
                Self::input(failure.message)
            }
            ErrorKind::Cancelled => Self::interrupted(),
            _ => failure,
        }
    }
}
