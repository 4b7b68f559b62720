//! What the owner has been told, kept among the marks, and what the jobs have taken lately.

use rusqlite::{Row, params};
use strum::VariantArray;

use super::{ChangeKind, Journal};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::config::jobs::JobName;
use crate::model::{CauseWord, Timestamp, Worded};
use crate::policy::alerts::{Edit, Loss, Losses, Marks};

const PREFIX: &str = "alert:";

fn change_kind(loss: Loss) -> ChangeKind {
    match loss {
        Loss::Destroyed => ChangeKind::Destroy,
        Loss::Deleted => ChangeKind::Delete,
        Loss::Archived => ChangeKind::Archive,
        Loss::Reset => ChangeKind::Reset,
    }
}

impl Journal {
    pub fn alert_marks(&self) -> Result<Marks> {
        self.marks_under(PREFIX)
    }

    /// In their order, and all or none.
    pub fn edit_alert_marks(&self, edits: &[Edit]) -> Result<()> {
        if edits.is_empty() {
            return Ok(());
        }
        self.transact(|_| {
            edits.iter().try_for_each(|Edit { name, at }| match at {
                Some(at) => self.set_mark(&format!("{PREFIX}{name}"), *at),
                None => self.clear_mark(&format!("{PREFIX}{name}")),
            })
        })
    }

    /// Grows whenever [`Self::losses_since`] has more, and reads no history.
    pub fn count_losses(&self) -> Result<i64> {
        let is_loss = |action: &str| Loss::VARIANTS.iter().any(|loss| change_kind(*loss).word() == action);
        Ok(self.tallies()?.iter().filter(|tally| is_loss(&tally.action)).map(|tally| tally.count).sum())
    }

    /// By the minute. It leaves out what the operator typed, a spooled message's reset, and an archiving before a deletion.
    pub fn losses_since(&self, since: Timestamp) -> Result<Vec<Losses>> {
        let sql = "SELECT deed, min(at), count(*) FROM history
            WHERE at >= ? AND deed IN (SELECT value FROM json_each(?)) AND job IN (SELECT value FROM json_each(?))
                AND key != '' AND NOT (job = ? AND deed = 'reset') AND cause IS NOT ?
            GROUP BY deed, at / 60000";
        let deeds: Vec<_> = Loss::VARIANTS.iter().map(|loss| change_kind(*loss).word()).collect();
        let (deeds, jobs) = (serde_json::to_string(&deeds)?, serde_json::to_string(JobName::VARIANTS)?);
        let values = params![since, deeds, jobs, JobName::SpoolIngest.word(), CauseWord::BEFORE_DELETE];
        let rows: Vec<(String, Timestamp, u32)> = self.access(|db| db.all(sql, values, |row: &Row| row.try_into()))?;
        let losses = |(deed, at, count): (String, Timestamp, u32)| {
            let loss = *Loss::VARIANTS.iter().find(|loss| change_kind(**loss).word() == deed)?;
            Some(Losses { loss, at, count: count as usize })
        };
        Ok(rows.into_iter().filter_map(losses).collect())
    }
}
