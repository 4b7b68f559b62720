//! What the worker notes in the name of a file that it has read from. One rename records it, so no crash can
//! part it from the file. The spelling is a stored format.

use std::ffi::OsStr;
use std::path::Path;

use super::Position;

const PREFIX: &str = "taken-";
/// With a label, a name has to stay within 255 bytes.
const MAX_NAME_BYTES: usize = 160;

pub struct Label {
    /// The file's id XOR its [`super::snapshot::Snapshot::inode_id`]. If a producer replaces the file just before
    /// the rename, the newcomer thus gets an id of its own.
    pub tag: u64,
    /// Of the file as it was read.
    pub fingerprint: u64,
    /// Where to go on, while the fingerprint holds.
    pub resume_at: Position,
    /// The producer's name for it.
    pub name: String,
}

impl Label {
    pub fn parse(file_name: &OsStr) -> Option<Self> {
        let mut parts = file_name.to_str()?.strip_prefix(PREFIX)?.splitn(5, '-');
        let mut hash = || u64::from_str_radix(parts.next().filter(|part| part.len() == 16)?, 16).ok();
        let (tag, fingerprint) = (hash()?, hash()?);
        // No file has more lines or bytes than this type counts, and sums of them cannot overflow.
        let mut count = || u64::try_from(parts.next()?.parse::<i64>().ok()?).ok();
        let resume_at = Position { number: count()?, offset: count()? };
        Some(Self { tag, fingerprint, resume_at, name: parts.next()?.to_owned() })
    }

    pub fn file_name(&self) -> String {
        let Self { tag, fingerprint, resume_at: Position { number, offset }, name } = self;
        let label = format!("{PREFIX}{tag:016x}-{fingerprint:016x}-{number}-{offset}");
        if name.len() <= MAX_NAME_BYTES {
            return format!("{label}-{name}");
        }
        let name = Path::new(name);
        format!("{label}-{}.{}", short_stem(name), name.extension().unwrap_or_default().to_string_lossy())
    }
}

/// A short stem of harmless characters, to show where a file came from.
pub fn short_stem(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.chars().take(80).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}
