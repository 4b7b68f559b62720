//! What each exact release of OpenClaw does by default: one table, with a row for each change.

use super::{Release, RuleSet};
use crate::model::Span;

/// On which sessions a pin stops the gateway's retention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PinRule {
    Any,
    /// Not a sub-agent, and with no parent.
    TopLevel,
    /// Those, and the children of the main session.
    TopLevelOrUnderMain,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Traits {
    /// The release is not in the table, so these are the traits of the nearest one that is.
    pub assumed: bool,
    /// The defaults that `--rules` names.
    pub rules: RuleSet,
    /// It keeps its sessions in `sessions.json`.
    pub is_file_backed: bool,

    pub resets_daily: bool,
    /// It moves `session.idleMinutes` into `session.reset` when it starts.
    pub moves_idle_minutes: bool,
    /// A session whose model is locked is never stale.
    pub locked_model_stops_resets: bool,
    /// An `updatedAt` of 0 marks a session as due for a reset.
    pub zero_time_means_reset: bool,
    /// An entry's provider counts only together with its model.
    pub provider_needs_model: bool,
    /// `claudeCliSessionId` shows that the provider owns the session.
    pub reads_claude_cli_id: bool,
    /// A token count is believed unless it is marked as stale.
    pub trusts_unmarked_tokens: bool,
    /// A sender on the channel's allow list may give commands, whatever `commands.allowFrom` says.
    pub listed_senders_may_command: bool,
    /// Among several agents, it does not take the first for the default.
    pub needs_named_default_agent: bool,
    /// A Telegram account that a binding names can be the default one, though the config has no block for Telegram.
    pub binding_alone_makes_account: bool,
    /// `default: true` gives an agent the main workspace.
    pub marked_agent_has_workspace: bool,

    /// The default of `maxEntries`.
    pub max_entries: usize,
    /// The default of `archiveDashboardAfter`.
    pub dashboard_age: Option<Span>,
    /// DMs are exempt from `pruneAfter` and the cap.
    pub spares_dms: bool,
    /// So is a session that is marked as running.
    pub spares_running: bool,
    pub heeds_pin: PinRule,
    /// `pruneAfter` deletes a conversation. Otherwise it archives it.
    pub age_deletes: bool,
    /// The cap deletes a conversation. Otherwise it archives it, and the disk budget may destroy it later.
    pub cap_deletes: bool,
    /// The disk budget spares the earlier transcripts of a pinned or archived session.
    pub budget_spares_marked: bool,
    /// `resetArchiveRetention` applies to the archives of resets too.
    pub expires_reset_archives: bool,
    /// A `cron.sessionRetention` of 0 deletes runs at once. Otherwise it switches the sweep off.
    pub zero_expires_cron_runs: bool,

    /// It has been seen to take over a starter store at its first start.
    pub adopts_starter: bool,
    /// Its sessions have the column `legacy_acp_migration_json`. It adopts no starter that differs in this.
    pub has_acp_migration_column: bool,
    /// It loads and unloads a plugin without a restart.
    pub loads_plugins_live: bool,
    /// Its uninstaller leaves the plugin's entry in the config, switched off.
    pub uninstall_keeps_entry: bool,
}

/// Without a gateway these rules apply to a starter, which the newest release is to adopt. So what 2026.7 has no
/// notion of, such as pins and archived sessions, is as in that one.
const V7: Traits = Traits {
    assumed: false,
    rules: RuleSet::V7,
    is_file_backed: true,
    resets_daily: true,
    moves_idle_minutes: false,
    locked_model_stops_resets: false,
    zero_time_means_reset: false,
    provider_needs_model: true,
    reads_claude_cli_id: true,
    trusts_unmarked_tokens: true,
    listed_senders_may_command: true,
    needs_named_default_agent: false,
    binding_alone_makes_account: true,
    marked_agent_has_workspace: true,
    max_entries: 500,
    dashboard_age: None,
    spares_dms: false,
    spares_running: false,
    heeds_pin: PinRule::TopLevelOrUnderMain,
    age_deletes: false,
    cap_deletes: false,
    budget_spares_marked: true,
    expires_reset_archives: true,
    zero_expires_cron_runs: true,
    adopts_starter: false,
    has_acp_migration_column: true,
    loads_plugins_live: false,
    uninstall_keeps_entry: false,
};
const V8_1: Traits = Traits {
    rules: RuleSet::V8,
    is_file_backed: false,
    resets_daily: false,
    moves_idle_minutes: true,
    locked_model_stops_resets: true,
    zero_time_means_reset: true,
    provider_needs_model: false,
    trusts_unmarked_tokens: false,
    listed_senders_may_command: false,
    needs_named_default_agent: true,
    binding_alone_makes_account: false,
    dashboard_age: Some(Span::days(7)),
    heeds_pin: PinRule::Any,
    age_deletes: true,
    cap_deletes: true,
    budget_spares_marked: false,
    expires_reset_archives: false,
    zero_expires_cron_runs: false,
    has_acp_migration_column: false,
    ..V7
};
const V8_2: Traits = Traits { adopts_starter: true, ..V8_1 };
const V9_1: Traits = Traits {
    rules: RuleSet::V9,
    reads_claude_cli_id: false,
    marked_agent_has_workspace: false,
    budget_spares_marked: true,
    adopts_starter: false,
    has_acp_migration_column: true,
    uninstall_keeps_entry: true,
    ..V8_2
};
const V9_2: Traits = Traits { cap_deletes: false, ..V9_1 };
const V9_3: Traits = Traits {
    max_entries: 5000,
    spares_dms: true,
    spares_running: true,
    heeds_pin: PinRule::TopLevel,
    age_deletes: false,
    ..V9_2
};
const V9_5: Traits = Traits { heeds_pin: PinRule::TopLevelOrUnderMain, loads_plugins_live: true, ..V9_3 };
const V9_6: Traits = Traits { adopts_starter: true, ..V9_5 };

/// Every release with a SQLite store that has been run, oldest first.
const TABLE: [(Release, Traits); 8] = [
    (Release(2026, 8, 1), V8_1),
    (Release(2026, 8, 2), V8_2),
    (Release(2026, 9, 1), V9_1),
    (Release(2026, 9, 2), V9_2),
    (Release(2026, 9, 3), V9_3),
    (Release(2026, 9, 4), V9_3),
    (Release(2026, 9, 5), V9_5),
    (Release(2026, 9, 6), V9_6),
];

impl Release {
    /// The latest that the tests run.
    pub const NEWEST_KNOWN: Self = TABLE[TABLE.len() - 1].0;

    /// A release that is not in the table is taken to be like the last one up to the end of its month.
    pub fn traits(self) -> Traits {
        if let Some((_, traits)) = TABLE.iter().find(|(release, _)| *release == self) {
            return *traits;
        }
        match TABLE.iter().rfind(|(release, _)| (release.0, release.1) <= (self.0, self.1)) {
            Some((_, nearest)) => Traits { assumed: true, adopts_starter: false, ..*nearest },
            None => V7,
        }
    }

    /// Whether the project's tests have run this very release with a SQLite store.
    pub fn is_tested(self) -> bool {
        TABLE.iter().any(|(release, _)| *release == self)
    }

    pub fn rules(self) -> RuleSet {
        self.traits().rules
    }
}

impl RuleSet {
    /// Those of the last known release of the series.
    pub fn traits(self) -> Traits {
        TABLE.iter().map(|(_, traits)| *traits).rfind(|traits| traits.rules == self).unwrap_or(V7)
    }
}

/// The worker's own retention follows the gateway's. Where that is only assumed, it spares whatever any known
/// release spares.
impl Traits {
    /// Those of the gateway's release, unless the operator has chosen the rules of another series.
    pub fn in_force(rules: RuleSet, release: Option<Release>) -> Self {
        release.map(Release::traits).filter(|traits| traits.rules == rules).unwrap_or(rules.traits())
    }

    /// Whether the worker has to reckon with a release that has this trait.
    pub fn may_have(&self, has: impl Fn(&Self) -> bool) -> bool {
        has(self) || (self.assumed && TABLE.iter().any(|(_, known)| has(known)))
    }

    /// The worker's cap where `maxEntries` is not set.
    pub fn default_cap(&self) -> usize {
        let known = TABLE.iter().filter(|_| self.assumed).map(|(_, known)| known.max_entries);
        known.fold(self.max_entries, usize::max)
    }
}
