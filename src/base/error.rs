//! One error type. Its kind picks the exit code; its text says what failed, where, and what to do.

use std::fmt::{self, Display};
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Failed,
    /// Bad usage or configuration: trying again will not help.
    Usage,
    /// Nothing is wrong, but the work cannot be done at this moment.
    TryLater,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn failed(message: impl Display) -> Self {
        Self { kind: ErrorKind::Failed, message: message.to_string() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self { kind: ErrorKind::Usage, message: message.to_string() }
    }

    pub fn try_later(message: impl Display) -> Self {
        Self { kind: ErrorKind::TryLater, message: message.to_string() }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

const FREE_SPACE: &str = "free some space; nothing was lost, and the work resumes by itself";
const MAKE_WRITABLE: &str = "give this user access to it; nothing was lost";

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded => Self::failed(format!("{error}; {FREE_SPACE}")),
            PermissionDenied | ReadOnlyFilesystem => Self::failed(format!("{error}; {MAKE_WRITABLE}")),
            _ => Self::failed(error),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::*;
        let advice = match error.sqlite_error_code() {
            Some(DiskFull) => FREE_SPACE,
            Some(SystemIoFailure) => "check that the disk has room and is healthy",
            Some(ReadOnly | CannotOpen) => "check that this user can write the file and its folder",
            Some(DatabaseBusy | DatabaseLocked) => "another process is writing to it; the next pass tries again",
            Some(DatabaseCorrupt | NotADatabase) => {
                "the file is damaged and was left as it is; restore it from a backup"
            }
            _ => return Self::failed(error),
        };
        Self::failed(format!("{error}; {advice}"))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(error)
    }
}

/// Puts the "where" in front of an error, keeping its kind.
pub trait Context<T>: Sized {
    fn context<D: Display>(self, place: impl FnOnce() -> D) -> Result<T>;

    fn at(self, path: &Path) -> Result<T> {
        self.context(|| path.display())
    }
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, place: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            let place = place().to_string();
            if error.message.starts_with(&place) {
                return error;
            }
            Error { kind: error.kind, message: format!("{place}: {error}") }
        })
    }
}
