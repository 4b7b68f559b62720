//! What was odd in the files, and what an import does about it.

use std::path::{Path, PathBuf};

use serde::Serialize;

/// A file of noise must not make a report without end. Neighbouring lines count as one finding.
const MAX_PER_TRANSCRIPT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Flaw {
    IndexSyntax,
    IndexLost,
    EntrySkipped,
    SessionId,
    Key,
    Time,
    Superseded,
    Diverged,
    TranscriptMissing,
    Unlisted,
    LeftInPlace,
    UnreadableLine,
    LineSyntax,
    Padding,
    #[strum(serialize = "invalid-utf8")]
    InvalidUtf8,
    Header,
    OldVersion,
    RepeatedLine,
    EventId,
    Relinked,
    More,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
    /// Counted from 1.
    pub line: u64,
    pub last_line: u64,
    #[serde(rename = "kind")]
    pub flaw: Flaw,
    /// It never quotes a conversation.
    pub message: String,
}

/// Serialises a path that need not be UTF-8.
pub fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)?;
        if self.last_line > self.line {
            write!(f, "-{}", self.last_line)?;
        }
        write!(f, ": {}", self.message)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Findings {
    all: Vec<Finding>,
    /// How many of the latest are lines of one transcript.
    #[serde(skip)]
    in_latest_file: usize,
}

impl Findings {
    pub fn add(&mut self, file: &Path, line: u64, flaw: Flaw, message: impl Into<String>) {
        self.all.push(Finding { file: file.to_owned(), line, last_line: line, flaw, message: message.into() });
    }

    /// For a transcript's lines, of which there may be millions.
    pub(super) fn add_line(&mut self, file: &Path, line: u64, flaw: Flaw, message: &str) {
        match self.all.last_mut().filter(|last| last.file == file) {
            Some(last) if last.flaw == Flaw::More || (last.message == message && line <= last.last_line + 1) => {
                last.last_line = line;
                return;
            }
            Some(_) => self.in_latest_file += 1,
            None => self.in_latest_file = 0,
        }
        if self.in_latest_file < MAX_PER_TRANSCRIPT {
            self.add(file, line, flaw, message);
        } else {
            self.add(file, line, Flaw::More, "more repairs in these lines are not listed");
        }
    }

    pub fn append(&mut self, more: Self) {
        self.all.extend(more.all);
    }

    pub fn sort(&mut self) {
        self.all.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    }
}

impl std::ops::Deref for Findings {
    type Target = [Finding];

    fn deref(&self) -> &[Finding] {
        &self.all
    }
}
