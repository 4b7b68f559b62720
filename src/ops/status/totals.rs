//! Adds up what the catalog says of each store.

use std::cmp::Reverse;

use super::figures::{LargeSession, Totals};
use crate::apply::Env;
use crate::base::Result;
use crate::catalog::{FileKind, StateFiles, Usage};
use crate::jobs::Pass;
use crate::model::AgentId;
use crate::policy::Session;
use crate::policy::retention::{Action, Decision, Protection, Reason};

const LARGEST_SHOWN: usize = 3;

impl Totals {
    pub(super) fn add_files(&mut self, pass: Pass) -> Result<()> {
        let (found, space) = (
            StateFiles::count(pass.env.directory, pass.agent, |store| pass.env.catalog(store).files())?,
            &mut self.space,
        );
        (space.largest_other, space.unreadable) = (found.largest_other(), found.unreadable);
        space.files = found.by_kind;
        space.journal_bytes = space.files.get(&FileKind::Journal).copied().unwrap_or(0);
        space.total_bytes = space.files.values().sum();
        space.archive_bytes = space.files.get(&FileKind::Archives).copied().unwrap_or(0);
        space.originals_bytes = space.files.get(&FileKind::Originals).copied().unwrap_or(0);
        Ok(())
    }

    pub(super) fn add_session(
        &mut self,
        env: Env,
        agent: &AgentId,
        session: &Session,
        decision: &Decision,
        usage: &Usage,
    ) {
        let (settings, is_archived) = (&env.directory.settings, session.facts.is_archived());
        let bytes = usage.bytes_by_key.get(&session.key).copied().unwrap_or(0);
        let of_kind = self.kinds.entry(session.kind()).or_default();
        if is_archived {
            of_kind.archived += 1;
        } else {
            of_kind.active += 1;
        }
        of_kind.bytes += bytes;
        of_kind.due += usize::from(decision.action != Action::Keep);
        let is_overdue =
            !is_archived && session.updated_at().is_some_and(|at| at + settings.maintenance.prune_after < env.now());
        let is_exempt = matches!(decision.reason, Reason::Protected(by) if is_overdue && by.yields_to_rules());
        if (is_exempt || is_archived || decision.action.archive_reason().is_some())
            && settings.retention_rule(agent, session).is_none()
        {
            of_kind.idle_bytes += bytes;
        }
        if let Reason::Protected(protection) = decision.reason
            && (is_overdue || protection == Protection::LeftToGateway)
        {
            of_kind.overdue += 1;
            *self.overdue_but_protected.entry(protection).or_default() += 1;
        }
    }

    pub(super) fn add_usage(&mut self, agent: &AgentId, usage: &Usage) {
        self.transcripts += usage.transcripts;
        self.space.legacy_bytes += usage.loose_files.referenced_bytes();
        self.space.archives += usage.archives;
        self.space.unreferenced_files += usage.loose_files.unreferenced.len();
        self.space.unreferenced_bytes += usage.loose_files.unreferenced_bytes();
        let mut by_size: Vec<_> = usage.bytes_by_key.iter().collect();
        by_size.sort_unstable_by_key(|(key, bytes)| (Reverse(**bytes), *key));
        for (key, &bytes) in by_size.into_iter().take(LARGEST_SHOWN) {
            self.largest.push(LargeSession { agent_id: agent.clone(), key: key.clone(), bytes });
        }
        self.largest.sort_by(|a, b| (Reverse(a.bytes), &a.key).cmp(&(Reverse(b.bytes), &b.key)));
        self.largest.truncate(LARGEST_SHOWN);
    }

    pub(super) fn add_database(&mut self, usage: &Usage) {
        self.space.live_bytes += usage.space.live_bytes;
        self.space.contents += usage.contents;
        self.space.free_bytes += usage.space.free_bytes;
        self.space.wal_bytes += usage.space.wal_bytes;
    }
}
