//! The reset and maintenance parts of `openclaw.json`'s `session` block.

use strum::VariantArray;

use super::ConfigValue;
use crate::base::Result;
use crate::model::time::{DAY, HOUR};
use crate::model::{Span, Worded};
use crate::policy::Traits;
use crate::policy::disk_limits::SizeLimit;
use crate::policy::holds::Timers;
use crate::policy::reset::{self, ResetBlock, ResetBlocks, ResetType};
use crate::policy::retention::{Maintenance, Mode};

/// Every key that a supported release accepts, or migrates by itself.
const SESSION_KEYS: &[&str] = &[
    "scope",
    "dmScope",
    "groupScope",
    "mainKey",
    "identityLinks",
    "store",
    "sendPolicy",
    "reset",
    "resetByType",
    "resetByChannel",
    "resetTriggers",
    "threadBindings",
    "idleMinutes",
    "typingMode",
    "typingIntervalSeconds",
    "agentToAgent",
    "writeLock",
    "sharing",
    "notifyOnCreate",
    "parentForkMaxTokens",
    "maintenance",
];
const MAINTENANCE_KEYS: &[&str] = &[
    "mode",
    "pruneAfter",
    "pruneDays",
    "rotateBytes",
    "maxEntries",
    "archiveDashboardAfter",
    "preserveRecent",
    "resetArchiveRetention",
    "maxDiskBytes",
    "highWaterBytes",
    "coldStorage",
];
/// Bundled hooks that listen for something other than a reset.
const OTHER_HOOKS: [&str; 3] = ["boot-md", "bootstrap-extra-files", "compaction-notifier"];

/// What an unknown key under `session` does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnknownKeys {
    /// As in the gateway.
    Refuse,
    /// Beside a release newer than we know, which may have added some.
    Allow,
}

pub struct SessionReader {
    pub traits: Traits,
    pub unknown_keys: UnknownKeys,
}

impl SessionReader {
    fn allow_only(&self, node: &ConfigValue, known: &[&str]) -> Result<()> {
        match self.unknown_keys {
            UnknownKeys::Refuse => node.allow_only(known),
            UnknownKeys::Allow => node.refuse_nulls(),
        }
    }

    pub fn check_keys(&self, session: &ConfigValue) -> Result<()> {
        self.allow_only(session, SESSION_KEYS)
    }

    fn rule(&self, node: ConfigValue) -> Result<Option<ResetBlock>> {
        let Some(node) = node.if_set() else { return Ok(None) };
        self.allow_only(&node, &["mode", "atHour", "idleMinutes"])?;
        Ok(Some(ResetBlock {
            source: node.place(),
            mode: node.get("mode")?.word()?,
            at_hour: node.get("atHour")?.integer(0..=23)?,
            idle_minutes: minutes(&node.get("idleMinutes")?)?,
        }))
    }

    pub fn resets(&self, session: &ConfigValue) -> Result<ResetBlocks> {
        let legacy = session.get("idleMinutes")?;
        let mut rules = ResetBlocks {
            base: self.rule(session.get("reset")?)?,
            legacy_idle_minutes: minutes(&legacy)?,
            ..ResetBlocks::default()
        };
        // Later gateways move the old key into `session.reset` when they start.
        if self.traits.moves_idle_minutes
            && let Some(idle) = rules.legacy_idle_minutes.take()
        {
            let moved = ResetBlock { source: legacy.place(), mode: Some(reset::Mode::Idle), ..ResetBlock::default() };
            rules.base.get_or_insert(moved).idle_minutes.get_or_insert(idle);
        }
        if let Some(block) = session.get("resetByType")?.if_set() {
            self.allow_only(&block, &["direct", "group", "thread", "dm"])?;
            let by_type = rules.by_type.insert(Default::default());
            let dm = block.get("dm")?;
            by_type.extend(self.rule(dm)?.map(|rule| (ResetType::Direct, rule)));
            for &reset_type in ResetType::VARIANTS {
                by_type.extend(self.rule(block.get(reset_type.word())?)?.map(|rule| (reset_type, rule)));
            }
        }
        for (channel, node) in session.get("resetByChannel")?.entries()? {
            rules.by_channel.extend(self.rule(node)?.map(|rule| (channel.to_owned(), rule)));
        }
        Ok(rules)
    }

    pub fn maintenance(&self, block: &ConfigValue) -> Result<Maintenance> {
        self.allow_only(block, MAINTENANCE_KEYS)?;
        let prune_days = block.get("pruneDays")?;
        let prune_after = block.get("pruneAfter")?.if_set().unwrap_or(prune_days);
        let dashboards = block.get("archiveDashboardAfter")?.if_set();
        let max_bytes = unless_off(&block.get("maxDiskBytes")?, ConfigValue::size)?.filter(|bytes| *bytes > 0);
        let high_water = block.get("highWaterBytes")?.size()?.filter(|bytes| *bytes > 0);
        Ok(Maintenance {
            mode: block.get("mode")?.word()?.unwrap_or(Mode::Enforce),
            prune_after: match prune_after.duration(Some(DAY))? {
                Some(Span::ZERO) => {
                    return Err(prune_after.error("must be more than 0, which would expire every session at once"));
                }
                age => age.unwrap_or(Span::days(30)),
            },
            max_entries: block.get("maxEntries")?.integer(1..=1 << 53)?.unwrap_or(self.traits.default_cap()),
            archive_dashboard_after: dashboards.as_ref().map_or(Ok(self.traits.dashboard_age), optional_age)?,
            preserve_recent: optional_age(&block.get("preserveRecent")?)?,
            archive_retention: optional_age(&block.get("resetArchiveRetention")?)?,
            size_limit: max_bytes.map(|max_bytes| SizeLimit {
                max_bytes,
                high_water_bytes: high_water.map_or(max_bytes * 4 / 5, |bytes| bytes.min(max_bytes)),
            }),
        })
    }
}

fn minutes(node: &ConfigValue) -> Result<Option<u32>> {
    node.integer(1..=u32::MAX.into())
}

fn unless_off<'a, T>(
    node: &ConfigValue<'a>,
    read: impl FnOnce(&ConfigValue<'a>) -> Result<Option<T>>,
) -> Result<Option<T>> {
    if node.raw() == false { Ok(None) } else { read(node) }
}

/// `false` and 0 switch it off.
fn optional_age(node: &ConfigValue) -> Result<Option<Span>> {
    Ok(unless_off(node, |node| node.duration(Some(DAY)))?.filter(|age| *age > Span::ZERO))
}

/// As in the gateway, a value that cannot be read counts as the default.
pub fn gateway_timers(root: &ConfigValue, traits: &Traits) -> Timers {
    let cron_runs = match root.get("cron.sessionRetention") {
        Ok(node) if node.raw() == false => None,
        node => Some(node.and_then(|node| node.duration(Some(HOUR))).ok().flatten().unwrap_or(DAY)),
    };
    let minutes = root.get("agents.defaults.subagents.archiveAfterMinutes").and_then(|node| node.integer(0..=1 << 32));
    Timers {
        cron_runs: cron_runs.filter(|age| *age > Span::ZERO || traits.zero_expires_cron_runs),
        subagents: Some(minutes.ok().flatten().map_or(HOUR, Span::minutes)).filter(|age| *age > Span::ZERO),
    }
}

/// A hook that we do not know may listen for resets, so it counts.
pub fn has_reset_hooks(root: &ConfigValue) -> Result<bool> {
    let hooks = root.get("hooks.internal")?;
    let hooks = hooks.raw();
    let enabled = |hook: &serde_json::Value| hook["enabled"] != false;
    let mut entries = hooks["entries"].as_object().into_iter().flatten().peekable();
    // With no entries, `enabled: true` loads every bundled hook, `session-memory` among them.
    let loads_all = hooks["enabled"] == true && entries.peek().is_none();
    let loads_folders = hooks["load"]["extraDirs"].as_array().is_some_and(|folders| !folders.is_empty());
    Ok(enabled(hooks)
        && (loads_all
            || loads_folders
            || entries.any(|(name, hook)| enabled(hook) && !OTHER_HOOKS.contains(&name.as_str()))))
}
