//! Which sessions a store keeps: repairs if asked for, then probes, then age, then the cap.

mod grace;
mod protection;
mod reason;
mod sifter;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

pub use super::maintenance::{Maintenance, Mode};
pub use grace::erasing_rules;
use protection::is_spared_by_repairs;
pub use protection::{exemption, protection};
pub use reason::{Action, Protection, Reason};
pub use sifter::Sifter;

use super::rules::{Disposal, Keep};
use super::ties::Tie;
use super::{Capabilities, Session, Settings, dm_scope};
use crate::model::key;
use crate::model::time::DAY;
use crate::model::{AgentId, SessionKey, Span, Timestamp};

pub const PROBE_AGE: Span = DAY;

/// A cap that protected sessions fill would take every other session as soon as it is made.
const SPARED_BY_FULL_CAP: Span = DAY;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The pass follows a write, so the cap acts only from the high-water mark.
    pub after_write: bool,
    pub active_keys: HashSet<SessionKey>,
    pub fix_dm_scope: bool,
    /// Use from before this does not keep a session from `--fix-dm-scope`.
    pub routing_changed_at: Option<Timestamp>,
    /// Keys whose transcript has no messages, for `--fix-missing`.
    pub missing: HashSet<SessionKey>,
    /// Take nothing but old model probes.
    pub only_probes: bool,
    /// Act even under `mode: "warn"`.
    pub enforce: bool,
    /// The operator typed the command. It may delete a conversation without the plugin, and its cap is the gateway's.
    pub is_command: bool,
}

impl Options {
    pub fn mode(&self, settings: &Settings) -> Mode {
        if self.enforce { Mode::Enforce } else { settings.maintenance.mode }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub action: Action,
    pub reason: Reason,
    /// When its age takes the session, or took it.
    pub due_at: Option<Timestamp>,
    /// It stays and counts toward the cap, which cannot take it.
    pub fills_cap: bool,
}

/// Whether so many sessions with [`Decision::fills_cap`] leave no room under `maxEntries`.
pub fn is_cap_full(protected: usize, limits: &Maintenance) -> bool {
    protected >= limits.max_entries
}

/// One decision for each session, in the same order. It is the enforced outcome, whatever the mode.
/// `has_plugin` is asked only if a session is due to be archived beside a running gateway.
pub fn plan(
    agent: &AgentId,
    sessions: &[Session],
    settings: &Settings,
    options: &Options,
    capabilities: Capabilities,
    now: Timestamp,
    has_plugin: impl FnOnce() -> bool,
) -> Vec<Decision> {
    Planner { agent, settings, options, capabilities, now, unlisted: Unlisted::default() }.plan(sessions, has_plugin)
}

struct Planner<'a> {
    agent: &'a AgentId,
    settings: &'a Settings,
    options: &'a Options,
    capabilities: Capabilities,
    now: Timestamp,
    unlisted: Unlisted,
}

/// The store's sessions that a [`Sifter`] has found to stay, and that the plan therefore is not given.
#[derive(Default)]
struct Unlisted {
    active: usize,
    filling_cap: usize,
    /// The store was within its cap, so some of them are not protected from it.
    is_within_cap: bool,
}

struct Deadline {
    at: Timestamp,
    action: Action,
    reason: Reason,
}

struct Row<'a> {
    session: &'a Session,
    decision: Decision,
    rule: Option<usize>,
    /// The cap may take it.
    evictable: bool,
    capabilities: Capabilities,
}

impl Row<'_> {
    fn is_kept(&self) -> bool {
        self.decision.action == Action::Keep
    }

    fn counts(&self) -> bool {
        self.is_kept() && !self.session.facts.stays_archived()
    }

    fn take(&mut self, action: Action, reason: Reason) {
        // Only the gateway can bring a transcript out of cold storage, for it to be archived.
        let reaches_cold = matches!(reason, Reason::Rule(_)) && self.capabilities.is_live();
        if action.deletes() && self.session.cold && !reaches_cold {
            self.spare(Protection::Cold);
        } else {
            self.decision = Decision { action, reason, ..self.decision };
        }
    }

    fn spare(&mut self, protection: Protection) {
        self.decision =
            Decision { action: Action::Keep, reason: Reason::Protected(protection), due_at: None, ..self.decision };
    }

    fn leave(&mut self, tie: Tie) {
        self.decision =
            Decision { action: Action::Keep, reason: Reason::NeedsGateway(tie), due_at: None, ..self.decision };
    }
}

impl Planner<'_> {
    fn plan(&self, sessions: &[Session], has_plugin: impl FnOnce() -> bool) -> Vec<Decision> {
        let mut rows: Vec<Row> = sessions.iter().map(|session| self.first_row(session)).collect();
        self.repair(&mut rows);
        self.prune_probes(&mut rows);
        self.expire(&mut rows);
        self.trim_cron_runs(&mut rows);
        self.cap(&mut rows);
        if self.options.only_probes {
            for row in rows.iter_mut().filter(|row| row.decision.action != Action::PruneModelRun) {
                row.decision.action = Action::Keep;
            }
        }
        self.leave_to_gateway(&mut rows, has_plugin);
        rows.into_iter().map(|row| row.decision).collect()
    }

    fn first_row<'s>(&self, session: &'s Session) -> Row<'s> {
        let rules = &self.settings.retention_rules;
        let rule = self.settings.retention_rule(self.agent, session);
        let protected_by = if self.options.active_keys.contains(&session.key) {
            Some(Protection::Active)
        } else {
            protection(session, self.settings, self.now)
        };
        let archived = session.facts.stays_archived();
        let rule = rule.filter(|&position| {
            protected_by.is_none_or(Protection::yields_to_rules)
                && (!archived || matches!(rules[position].disposal, Some(Disposal::Delete | Disposal::Erase)))
        });
        let reason = match (rule, protected_by) {
            (Some(position), _) => Reason::Rule(position),
            _ if archived => Reason::Protected(Protection::Archived),
            (None, Some(protected_by)) => Reason::Protected(protected_by),
            (None, None) => Reason::Fresh,
        };
        let evictable = !archived
            && protected_by.is_none()
            && rule.is_none_or(|position| matches!(rules[position].keep, Keep::For(_)));
        Row {
            session,
            decision: Decision { action: Action::Keep, reason, due_at: None, fills_cap: false },
            rule,
            evictable,
            capabilities: self.capabilities,
        }
    }

    fn repair(&self, rows: &mut [Row]) {
        if !self.options.fix_dm_scope && self.options.missing.is_empty() {
            return;
        }
        for row in rows {
            let (session, facts) = (row.session, &row.session.facts);
            if self.options.active_keys.contains(&session.key)
                || facts.stays_archived()
                || is_spared_by_repairs(self.agent, session, self.settings)
            {
                continue;
            }
            if self.options.missing.contains(&session.key) && !facts.initialising {
                row.take(Action::PruneMissing, Reason::Missing);
            } else if self.options.fix_dm_scope
                && dm_scope::is_stranded(&self.settings.routing, self.agent, session)
                && !super::routing::is_in_use(session, self.options.routing_changed_at, self.now)
            {
                row.take(Action::RetireDmScope, Reason::DmScope);
            }
        }
    }

    /// How many sessions must go; 0 while there is no pressure.
    fn excess(&self, rows: &[Row]) -> usize {
        let limits = &self.settings.maintenance;
        let count = self.unlisted.active + rows.iter().filter(|row| row.counts()).count();
        if self.unlisted.is_within_cap || (self.options.after_write && count < limits.high_water()) {
            0
        } else {
            count.saturating_sub(limits.max_entries)
        }
    }

    fn prune_probes(&self, rows: &mut [Row]) {
        if self.excess(rows) == 0 {
            return;
        }
        for row in rows.iter_mut().filter(|row| row.decision.reason == Reason::Fresh && key::is_probe(&row.session.key))
        {
            row.decision.due_at = row.session.updated_at().map(|at| at + PROBE_AGE).filter(|due| *due < self.now);
            if row.decision.due_at.is_some() {
                row.take(Action::PruneModelRun, Reason::Probe);
            }
        }
    }

    fn expire(&self, rows: &mut [Row]) {
        for row in rows.iter_mut().filter(|row| row.is_kept()) {
            let deadlines = match row.decision.reason {
                Reason::Fresh => [self.dashboard_deadline(row), self.age_deadline(row)],
                Reason::Rule(position) => [self.rule_deadline(row, position), None],
                _ => continue,
            };
            row.decision.due_at = deadlines.iter().flatten().map(|deadline| deadline.at).min();
            if let Some(passed) = deadlines.into_iter().flatten().find(|deadline| deadline.at < self.now) {
                row.take(passed.action, passed.reason);
            }
        }
    }

    fn dashboard_deadline(&self, row: &Row) -> Option<Deadline> {
        let age = self.settings.maintenance.archive_dashboard_after?;
        let active_at = row.session.active_at();
        if active_at <= Timestamp::EPOCH || !key::is_dashboard(&row.session.key) || !self.capabilities.can_archive() {
            return None;
        }
        Some(Deadline { at: active_at + age, action: Action::ArchiveDashboard, reason: Reason::Dashboard })
    }

    fn age_deadline(&self, row: &Row) -> Option<Deadline> {
        let at = row.session.updated_at()? + self.settings.maintenance.prune_after;
        Some(Deadline { at, action: self.action_by_age(row), reason: Reason::Age })
    }

    fn rule_deadline(&self, row: &Row, position: usize) -> Option<Deadline> {
        let Keep::For(age) = self.settings.retention_rules[position].keep else { return None };
        let used_at = row.session.used_at();
        if used_at <= Timestamp::EPOCH {
            return None;
        }
        Some(Deadline { at: used_at + age, action: self.action_by_age(row), reason: Reason::Rule(position) })
    }

    /// For a cron run under `keepLast`: the rule's position, how many runs it keeps, and the job.
    fn series_of<'s>(&self, row: &Row<'s>) -> Option<(usize, usize, &'s str)> {
        let position = row.rule?;
        let Keep::Last(count) = self.settings.retention_rules[position].keep else { return None };
        Some((position, count, key::cron_run_job(&row.session.key)?))
    }

    fn trim_cron_runs(&self, rows: &mut [Row]) {
        let mut runs: HashMap<_, Vec<&mut Row>> = HashMap::new();
        for row in rows.iter_mut().filter(|row| row.is_kept()) {
            if let Some(series) = self.series_of(row) {
                runs.entry(series).or_default().push(row);
            }
        }
        for ((position, count, _), mut job_runs) in runs {
            job_runs.sort_by_key(|row| (Reverse(row.session.active_at()), &row.session.key));
            for row in job_runs.into_iter().skip(count) {
                row.take(self.action_by_age(row), Reason::Rule(position));
            }
        }
    }

    fn fills_cap(&self, row: &Row) -> bool {
        let is_only_in_use = self.options.active_keys.contains(&row.session.key)
            && protection(row.session, self.settings, self.now).is_none();
        row.counts() && !row.evictable && !is_only_in_use
    }

    fn cap(&self, rows: &mut [Row]) {
        for row in rows.iter_mut() {
            row.decision.fills_cap = self.fills_cap(row);
        }
        let mut excess = self.excess(rows);
        if excess == 0 {
            return;
        }
        let protected = self.unlisted.filling_cap + rows.iter().filter(|row| row.decision.fills_cap).count();
        let is_full = is_cap_full(protected, &self.settings.maintenance);
        let mut victims: Vec<_> = rows.iter_mut().filter(|row| row.evictable && row.is_kept()).collect();
        victims.sort_by_key(|row| (row.session.active_at(), Reverse(&row.session.key)));
        for row in victims {
            let spared_until = row.session.active_at() + SPARED_BY_FULL_CAP;
            if is_full && !self.options.is_command && self.now <= spared_until {
                row.decision.reason = Reason::CapOutOfReach;
                row.decision.due_at = Some(row.decision.due_at.map_or(spared_until, |due| due.min(spared_until)));
                continue;
            }
            // A rule's `delete` speaks of its own age limit, not of the cap.
            let deletes = key::automation(&row.session.key).is_some() && self.disposal(row) != Some(Disposal::Archive);
            row.take(
                if deletes || !self.capabilities.can_archive() { Action::CapOverflow } else { Action::ArchiveCap },
                Reason::Cap,
            );
            excess -= usize::from(!row.is_kept());
            if excess == 0 {
                break;
            }
        }
    }

    /// This comes last, so that the cap deletes nothing in place of a session that stays.
    fn leave_to_gateway(&self, rows: &mut [Row], has_plugin: impl FnOnce() -> bool) {
        let archives = |row: &Row| row.decision.action.archive_reason().is_some();
        for row in rows.iter_mut().filter(|row| !row.is_kept()) {
            match row.session.needs_gateway() {
                // For a deletion that is no longer wanted.
                _ if archives(row) && row.session.facts.is_archived() => row.spare(Protection::Archived),
                Some(tie) if !self.capabilities.is_live() => row.leave(tie),
                // Archiving has to pack the worktree away, which the plugin cannot do.
                _ if archives(row) && row.session.facts.has_worktree => row.leave(Tie::Worktree),
                _ => {}
            }
        }
        if !self.capabilities.is_live() {
            return;
        }
        let may_archive = self.settings.live.archives && rows.iter().any(archives) && has_plugin();
        for row in rows {
            // Age and the cap delete a conversation only where it cannot be archived, and no plugin works there.
            let deletes_unasked = row.decision.action.deletes()
                && matches!(row.decision.reason, Reason::Age | Reason::Cap)
                && key::automation(&row.session.key).is_none()
                && !self.options.is_command;
            if deletes_unasked || (archives(row) && !may_archive) {
                row.spare(Protection::LeftToGateway);
            }
        }
    }

    fn disposal(&self, row: &Row) -> Option<Disposal> {
        row.rule.and_then(|position| self.settings.retention_rules[position].disposal)
    }

    fn action_by_age(&self, row: &Row) -> Action {
        if self.disposal(row) == Some(Disposal::Erase) {
            return Action::Erase;
        }
        let deletes = deletes_by_age(row.session, self.disposal(row), self.capabilities);
        if deletes { Action::PruneStale } else { Action::ArchiveAge }
    }
}

/// Whether the session is deleted once it is too old. Otherwise it is archived. `chosen` is its rule's `action`.
pub fn deletes_by_age(session: &Session, chosen: Option<Disposal>, capabilities: Capabilities) -> bool {
    let deletes = match chosen {
        Some(chosen) => chosen != Disposal::Archive,
        None => key::automation(&session.key).is_some(),
    };
    deletes || !capabilities.can_archive()
}
