//! The advice on what fills the stores, and on limits that cannot be met.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::figures::{Advice, Status};
use crate::apply::Env;
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::gateway::StateDir;
use crate::jobs::reclaim::Holdings;
use crate::model::AgentId;
use crate::model::key::Kind;
use crate::model::units::{show_duration, show_size};
use crate::policy::Session;
use crate::policy::disk_limits::{self, SizeState};
use crate::policy::retention::{self, Decision, Mode, Reason};
use crate::store::Contents;

const MIB: u64 = 1 << 20;
/// Less space than this is not worth an operator's time.
const WORTH_RECLAIMING: u64 = MIB;
/// Advice that costs conversations has to save this much, and a tenth of what the stores hold.
const WORTH_DELETING: u64 = 50 * MIB;
const PARTS_SHOWN: usize = 4;

/// One store's sessions that count toward `maxEntries`, and that the cap cannot take.
#[derive(Default)]
pub struct Protected {
    sessions: usize,
    within_reach_of_rules: BTreeMap<Kind, usize>,
}

impl Protected {
    pub fn add(&mut self, session: &Session, decision: &Decision) {
        self.sessions += usize::from(decision.fills_cap);
        if decision.fills_cap && matches!(decision.reason, Reason::Protected(by) if by.yields_to_rules()) {
            *self.within_reach_of_rules.entry(session.kind()).or_default() += 1;
        }
    }
}

/// If protected sessions alone fill `maxEntries`.
pub fn on_full_cap(directory: &StateDir, agent: &AgentId, protected: Protected) -> Option<Advice> {
    let Protected { sessions: protected, within_reach_of_rules } = protected;
    if !retention::is_cap_full(protected, &directory.settings.maintenance) {
        return None;
    }
    let problem = format!(
        "agent {agent} has {}, which alone fill session.maintenance.maxEntries ({}). So the cap takes every other \
         session: the worker after a day without use, and the gateway or `cleanup` at once",
        count(protected, "protected session"),
        directory.settings.maintenance.max_entries,
    );
    let mut fix = format!("run `openclaw config set session.maintenance.maxEntries {}`", protected * 2);
    if let Some((kind, _)) = within_reach_of_rules.into_iter().max_by_key(|(_, count)| *count) {
        let rule = format!("{{kind: \"{kind}\", olderThan: \"30d\", action: \"archive\"}}");
        fix +=
            &format!("; or archive the old ones, which their next message revives: {}", how_to_add(&rule, directory));
    }
    Some(Advice { problem, fix })
}

fn how_to_add(rule: &str, directory: &StateDir) -> String {
    let file = directory.paths.worker_config();
    if directory.has_worker_config {
        format!("add {rule} to retention.rules in {}", file.display())
    } else {
        format!("put {{retention: {{rules: [{rule}]}}}} in {}", file.display())
    }
}

/// If the store is over `maxDiskBytes`.
pub fn on_size_limit(env: Env, store: &StorePaths, contents: &Contents) -> Result<Option<Advice>> {
    let (directory, agent) = (env.directory, &store.agent);
    let Some(limit) = directory.settings.maintenance.size_limit else { return Ok(None) };
    if store.is_shared || Holdings::are_surely_within(env, store, limit.max_bytes)? {
        return Ok(None);
    }
    let listing = &env.catalog(store).sessions()?;
    let holdings = Holdings::read(env, store, listing)?;
    let plan =
        disk_limits::plan(&holdings.inventory(store, listing), &directory.settings, &Default::default(), env.now());
    if plan.used_bytes <= limit.max_bytes {
        return Ok(None);
    }
    let (used, max) = (show_size(plan.used_bytes), show_size(limit.max_bytes));
    let over = format!("agent {agent} holds {used}, over session.maintenance.maxDiskBytes ({max})");
    let raise = format!(
        "run `openclaw config set session.maintenance.maxDiskBytes {}mb`",
        (plan.used_bytes + plan.used_bytes / 4).div_ceil(MIB)
    );
    if let SizeState::OutOfReach { least_bytes } = plan.size_state {
        let kept = plan.kept.iter().map(|(reason, bytes)| (*bytes, reason.describe()));
        let parts = largest(kept.chain(other_than_text(contents)), 1);
        let problem = format!(
            "{over}. The worker cannot get it below {}, so it destroys nothing for that limit. A gateway that runs \
                 still destroys what it can. What has to stay: {}",
            show_size(least_bytes),
            parts.unwrap_or_else(|| "the empty tables".into()),
        );
        return Ok(Some(Advice { problem, fix: format!("{raise}, or set it to false") }));
    }
    let consequence = match (directory.settings.maintenance.mode, plan.size_state) {
        (Mode::Warn, _) => "nothing is destroyed while session.maintenance.mode is \"warn\"",
        (_, SizeState::RetentionFirst) => "it fits if the sessions past pruneAfter or maxEntries are deleted",
        _ => "old text will be destroyed for good",
    };
    let fix = format!("see what would go with `sessionwarden cleanup --dry-run --agent {agent}`; to keep it, {raise}");
    Ok(Some(Advice { problem: format!("{over}; {consequence}"), fix }))
}

fn other_than_text(contents: &Contents) -> [(u64, &'static str); 3] {
    [
        (contents.memory_index, "the memory index"),
        (contents.trajectories, "the trajectories of runs"),
        (contents.other_tables, "other tables"),
    ]
}

/// The largest parts of at least `min_bytes`, in words.
fn largest(parts: impl IntoIterator<Item = (u64, &'static str)>, min_bytes: u64) -> Option<String> {
    let mut parts: Vec<_> = parts.into_iter().filter(|(bytes, _)| *bytes >= min_bytes).collect();
    parts.sort_by_key(|(bytes, _)| Reverse(*bytes));
    let shown = parts.iter().take(PARTS_SHOWN).map(|(bytes, name)| format!("{} in {name}", show_size(*bytes)));
    (!parts.is_empty()).then(|| shown.collect::<Vec<_>>().join(", "))
}

/// What the live pages hold besides conversations, if that is much.
pub fn besides_conversations(contents: &Contents) -> Option<String> {
    largest(other_than_text(contents), WORTH_RECLAIMING)
}

pub fn on_space(status: &Status, directory: &StateDir) -> Vec<Advice> {
    let (space, limits) = (&status.totals.space, &directory.settings.maintenance);
    let mut advice = Vec::new();
    let mut add = |problem: String, fix: &str| advice.push(Advice { problem, fix: fix.to_owned() });

    let worth_deleting = WORTH_DELETING.max((space.live_bytes + space.legacy_bytes) / 10);
    let worst = status.totals.kinds.iter().max_by_key(|(_, totals)| totals.idle_bytes);
    if let Some((kind, totals)) = worst.filter(|(_, totals)| totals.idle_bytes >= worth_deleting) {
        let age = show_duration(limits.prune_after);
        let problem = format!(
            "old {kind} sessions hold {}: they are exempt from pruneAfter ({age}) or only archived, which frees no space",
            show_size(totals.idle_bytes),
        );
        let edit = how_to_add(&format!("{{kind: \"{kind}\", olderThan: \"{age}\", action: \"delete\"}}"), directory);
        add(problem, &format!("{edit} (a compressed archive is kept), then `sessionwarden --run-once --dry-run`"));
    }
    if space.originals_bytes > WORTH_RECLAIMING {
        add(
            format!("the originals of an import hold {}", show_size(space.originals_bytes)),
            "once `sessionwarden import --verify` passes and you trust the result, remove the folders that it names",
        );
    }
    if space.free_bytes > WORTH_RECLAIMING && !status.daemon_running {
        add(
            format!("{} of free pages can go back to the disk", show_size(space.free_bytes)),
            "run `sessionwarden --run-once --job reclaim`",
        );
    }
    if space.archive_bytes > space.live_bytes.max(2 * WORTH_DELETING) && limits.archive_retention.is_none() {
        add(
            format!("archives hold {} and are kept for ever", show_size(space.archive_bytes)),
            "set session.maintenance.resetArchiveRetention, such as \"180d\", which destroys the older ones for good",
        );
    }
    advice
}
