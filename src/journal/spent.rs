//! The metrics' counters of spend, kept among the marks so that they outlast the process and the transcripts.
//!
//! Beside each total lies the most that has been counted for each recent day. A total rises only by what a day has
//! beyond that. So counting a day again, or from two processes, adds nothing, and an erasure takes nothing away.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Row, params};

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::Timestamp;

const TOTAL: &str = "spent:";
const OF_DAY: &str = "spent-on:";
/// More than are ever counted at once. They go by number and not by age, so that a wrong clock drops none.
const DAYS_KEPT: usize = 16;

/// By the start of a day and a measure, such as tokens; then by the kind of session.
pub type SpentByDay = BTreeMap<(Timestamp, &'static str), BTreeMap<&'static str, i64>>;

impl Journal {
    fn numbers_under(&self, prefix: &str) -> Result<BTreeMap<String, i64>> {
        let sql = "SELECT name, at FROM marks WHERE name >= ?1 AND name < ?1 || '~'";
        self.access(|db| db.all(sql, [prefix], |row: &Row| row.try_into()))
    }

    pub fn total_spent(&self, measure: &str, kind: &str) -> Result<i64> {
        let name = format!("{TOTAL}{measure}:{kind}");
        Ok(self.access(|db| db.value("SELECT at FROM marks WHERE name = ?", [name]))?.unwrap_or(0))
    }

    /// Whether [`Self::count_spend`] would change anything.
    pub fn has_uncounted_spend(&self, spent: &SpentByDay) -> Result<bool> {
        Ok(!self.rises(spent)?.is_empty())
    }

    pub fn count_spend(&self, spent: &SpentByDay) -> Result<()> {
        self.transact(|db| {
            // The figures come from outside, and SQLite would turn a sum that overflows into a float.
            let add = "INSERT INTO marks VALUES (?1, ?2) ON CONFLICT DO UPDATE SET at = at + min(?2, ?3 - at)";
            for (name, rise) in self.rises(spent)? {
                db.run(add, params![name, rise, i64::MAX])?;
            }
            let day_of = |name: &String| name[OF_DAY.len()..].split(':').next()?.parse::<i64>().ok();
            let days: BTreeSet<_> = self.numbers_under(OF_DAY)?.keys().filter_map(day_of).collect();
            for day in days.iter().rev().skip(DAYS_KEPT) {
                db.run("DELETE FROM marks WHERE name GLOB ?", [format!("{OF_DAY}{day}:*")])?;
            }
            Ok(())
        })
    }

    /// By the name of the mark.
    fn rises(&self, spent: &SpentByDay) -> Result<Vec<(String, i64)>> {
        let (counted, mut rises) = (self.numbers_under(OF_DAY)?, Vec::new());
        for ((day, measure), by_kind) in spent {
            let prefix = format!("{OF_DAY}{}:{measure}:", day.millis());
            let before = counted.iter().filter(|(name, _)| name.starts_with(&prefix)).map(|(_, amount)| *amount);
            // A move can take spend from one kind to another, so the kinds together rise no more than the day has.
            let mut left = by_kind.values().copied().fold(0, i64::saturating_add) - before.fold(0, i64::saturating_add);
            for (kind, amount) in by_kind {
                let name = format!("{prefix}{kind}");
                let rise = left.min(amount - counted.get(&name).unwrap_or(&0));
                if rise > 0 {
                    left -= rise;
                    rises.extend([(name, rise), (format!("{TOTAL}{measure}:{kind}"), rise)]);
                }
            }
        }
        Ok(rises)
    }
}
