//! What one transcript has shown so far, in memory that does not grow with the transcript.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rusqlite::Connection;

use crate::base::sqlite::Sql;
use crate::base::{Context, Result};

/// The most that fit a table of 2^18 slots, which is 4.5 MB.
const MAX_IN_MEMORY: usize = 229_000;

#[derive(Clone, Copy, Hash)]
pub(super) enum Fact<'a> {
    /// An event has this id. The value is the digest of its line.
    Id(&'a str),
    /// The id was used again. The value is the number from which the latest user's new id was made.
    Renamed(&'a str),
    /// A line with this digest was given a new id.
    RenamedLine(u64),
    IdempotencyKey(&'a str),
}

impl Fact<'_> {
    fn slot(self) -> i64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish().cast_signed()
    }
}

/// Holds only hashes, so what overflows into a temporary file tells nothing of the conversation.
#[derive(Default)]
pub(super) struct Seen {
    recent: HashMap<i64, u64>,
    overflow: Option<Connection>,
}

impl Seen {
    pub fn get(&self, fact: Fact) -> Result<Option<u64>> {
        let slot = fact.slot();
        match (self.recent.get(&slot), &self.overflow) {
            (None, Some(db)) => Ok(db.value("SELECT value FROM seen WHERE slot = ?", [slot])?.map(i64::cast_unsigned)),
            (known, _) => Ok(known.copied()),
        }
    }

    pub fn set(&mut self, fact: Fact, value: u64) -> Result<()> {
        if self.recent.len() >= MAX_IN_MEMORY {
            self.spill().context(|| "the temporary folder (TMPDIR)")?;
        }
        self.recent.insert(fact.slot(), value);
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let db = match &mut self.overflow {
            Some(db) => db,
            none => {
                // An empty name gives a private file that is gone when it is closed.
                let db = Connection::open("")?;
                db.execute_batch(
                    "PRAGMA journal_mode = OFF; CREATE TABLE seen (slot INTEGER PRIMARY KEY, value); BEGIN",
                )?;
                none.insert(db)
            }
        };
        let mut rows: Vec<_> = self.recent.drain().collect();
        rows.sort_unstable();
        for (slot, value) in rows {
            db.run("INSERT OR REPLACE INTO seen VALUES (?, ?)", [slot, value.cast_signed()])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_overflowed_is_still_known() {
        let mut seen = Seen::default();
        let count = MAX_IN_MEMORY as u64 + 10;
        (0..count).for_each(|number| seen.set(Fact::RenamedLine(number), !number).unwrap());
        assert_eq!(seen.recent.len(), 10);
        seen.set(Fact::RenamedLine(1), 7).unwrap();
        let known = [0, 1, count - 1, count].map(|number| seen.get(Fact::RenamedLine(number)).unwrap());
        assert_eq!(known, [Some(!0), Some(7), Some(!(count - 1)), None]);
    }
}
