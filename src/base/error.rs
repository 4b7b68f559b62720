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

/// What the system or SQLite reported, as far as a caller may act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This user may not open the file.
    NoAccess,
    /// The file is not a sound database.
    Damaged,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub fault: Fault,
    message: String,
    /// What to do, where the message does not say so.
    advice: Option<&'static str>,
}

impl Error {
    fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, fault: Fault::Other, message: message.to_string(), advice: None }
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn try_later(message: impl Display) -> Self {
        Self::new(ErrorKind::TryLater, message)
    }

    /// An index disagrees with its table.
    pub fn damaged_index(message: impl Display) -> Self {
        Self::failed(message).with_fault(Fault::Damaged).with_advice(REBUILD_INDEX)
    }

    /// A page of an index is destroyed, so that SQLite cannot even drop it. The table can be read.
    pub fn unreadable_index(message: impl Display) -> Self {
        Self::failed(message).with_fault(Fault::Damaged).with_advice(COPY_ROWS)
    }

    /// The same fault, as one in a file that the operator has to mend.
    pub fn into_usage(self) -> Self {
        Self { kind: ErrorKind::Usage, ..self }
    }

    /// Replaces the advice that it came with.
    pub fn with_advice(self, advice: &'static str) -> Self {
        Self { advice: Some(advice), ..self }
    }

    fn with_fault(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.advice {
            Some(advice) => write!(f, "{}; {advice}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

const FREE_SPACE: &str = "free some space; nothing was lost, and the work resumes by itself";
const GIVE_ACCESS: &str = "give this user access to it; nothing was lost";
const MAKE_WRITABLE: &str = "check that this user can write the file and its folder";

const REBUILD_INDEX: &str = "that index is damaged, but no row is lost: stop the gateway, copy the file, and run SQLite's \
    REINDEX on it, as docs/reference/reliability.md shows under \"A damaged store\"";
const COPY_ROWS: &str = "that index is damaged, but no row is lost: stop the gateway, and copy the rows to a new file, \
    as docs/reference/reliability.md shows under \"A damaged store\"";
const FIND_DAMAGE: &str = "the file is damaged and was left as it is; SQLite's `PRAGMA integrity_check` says where, and \
    docs/reference/reliability.md under \"A damaged store\" how to mend it";

/// Each once, as one fault can be met many times.
pub fn messages_of(errors: &[Error]) -> Vec<String> {
    errors.iter().map(ToString::to_string).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

impl From<std::io::Error> for Error {
    fn from(source: std::io::Error) -> Self {
        use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let error = Self::failed(&source);
        match source.kind() {
            StorageFull | QuotaExceeded => error.with_advice(FREE_SPACE),
            PermissionDenied => error.with_fault(Fault::NoAccess).with_advice(GIVE_ACCESS),
            ReadOnlyFilesystem => error.with_advice(GIVE_ACCESS),
            _ => error,
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(source: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::*;
        let error = Self::failed(&source);
        match source.sqlite_error_code() {
            Some(DiskFull) => error.with_advice(FREE_SPACE),
            Some(SystemIoFailure) => error.with_advice("check that the disk has room and is healthy"),
            _ if source.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_READONLY_ROLLBACK) => {
                Self::try_later("a write to it was interrupted").with_advice("start the gateway, which takes that back")
            }
            Some(ReadOnly) => error.with_advice(MAKE_WRITABLE),
            Some(CannotOpen | PermissionDenied) => error.with_fault(Fault::NoAccess).with_advice(MAKE_WRITABLE),
            Some(DatabaseBusy | DatabaseLocked) => {
                error.with_advice("another process is writing to it; the next pass tries again")
            }
            _ if source.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_CORRUPT_INDEX) => {
                Self::damaged_index("an index does not agree with its table")
            }
            Some(DatabaseCorrupt) => error.with_fault(Fault::Damaged).with_advice(FIND_DAMAGE),
            Some(NotADatabase) => error
                .with_fault(Fault::Damaged)
                .with_advice("the file is damaged and was left as it is; restore it from a backup"),
            _ => error,
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(error)
    }
}

/// Puts the "where" in front of an error, unless it is there already. Its kind and fault stay.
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
            Error { message: format!("{place}: {}", error.message), ..error }
        })
    }
}
