//! What retention does to a session, and why.

use crate::model::Worded;
use crate::model::units::show_duration;
use crate::policy::ties::Tie;
use crate::policy::{Facts, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Action {
    Keep,
    PruneMissing,
    RetireDmScope,
    PruneModelRun,
    PruneStale,
    CapOverflow,
    ArchiveDashboard,
    ArchiveAge,
    ArchiveCap,
    Erase,
}

impl Action {
    /// The gateway's `archiveReason`, for an action that archives in place.
    pub fn archive_reason(self) -> Option<&'static str> {
        match self {
            Self::ArchiveDashboard => Some("stale-dashboard"),
            Self::ArchiveAge => Some("age-retention"),
            Self::ArchiveCap => Some(Facts::ARCHIVED_BY_CAP),
            _ => None,
        }
    }

    pub fn deletes(self) -> bool {
        self != Self::Keep && self.archive_reason().is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Protection {
    Archived,
    Active,
    Main,
    Running,
    RemoteWorker,
    UndeliveredResult,
    ModelLocked,
    Pinned,
    Recent,
    StaleRun,
    Thread,
    Group,
    Direct,
    #[strum(serialize = "cold-storage")]
    Cold,
    LeftToGateway,
}

impl Protection {
    /// The gateway never prunes these, but a rule may.
    pub fn yields_to_rules(self) -> bool {
        matches!(self, Self::StaleRun | Self::Thread | Self::Group | Self::Direct)
    }

    pub fn describe(self, settings: &Settings) -> &'static str {
        match self {
            Self::Archived => "it is already archived",
            Self::Active => "it is in use",
            Self::Main => "it is the main session",
            Self::Running => "it has a run in progress or input waiting",
            Self::RemoteWorker => Tie::RemoteWorker.describe(),
            Self::UndeliveredResult => Tie::UndeliveredResult.describe(),
            Self::ModelLocked => "its model is locked",
            Self::Pinned => "it is pinned",
            Self::Recent => "it was active within session.maintenance.preserveRecent",
            Self::StaleRun => {
                "it is marked as running, though it has been still for over a day; only a retention rule reaches it"
            }
            Self::Thread => "threads are exempt from pruneAfter and maxEntries; only a retention rule reaches them",
            Self::Group => "groups are exempt from pruneAfter and maxEntries; only a retention rule reaches them",
            Self::Direct => {
                "since 2026.9.3 DMs are exempt from pruneAfter and maxEntries; only a retention rule reaches them"
            }
            Self::Cold => {
                "its transcript is in cold storage, so only a retention rule deletes it, and only while the gateway runs"
            }
            Self::LeftToGateway if settings.live.archives => {
                "beside a running gateway, retention needs the plugin for a conversation; see `sessionwarden status`"
            }
            Self::LeftToGateway => "archiving waits while the gateway runs, as retention.live is \"never\"",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Protected(Protection),
    /// It is younger than `pruneAfter`, or has no age.
    Fresh,
    Missing,
    DmScope,
    Probe,
    Dashboard,
    Age,
    Cap,
    /// The cap would take it, but cannot be met, and it was used within the last day.
    CapOutOfReach,
    /// It is due, but the change takes more than the store.
    NeedsGateway(Tie),
    /// The position of a retention rule.
    Rule(usize),
}

impl Reason {
    /// The short form, for JSON.
    pub fn code(self, settings: &Settings) -> &str {
        match self {
            Self::Protected(protection) => protection.word(),
            Self::Fresh => "not-expired",
            Self::Missing => "transcript-missing",
            Self::DmScope => "dm-scope",
            Self::Probe => "probe-under-pressure",
            Self::Dashboard => "archiveDashboardAfter",
            Self::Age => "pruneAfter",
            Self::Cap => "maxEntries",
            Self::CapOutOfReach => "cap-out-of-reach",
            Self::NeedsGateway(tie) => tie.word(),
            Self::Rule(position) => &settings.retention_rules[position].name,
        }
    }

    pub fn describe(self, settings: &Settings) -> String {
        let limits = &settings.maintenance;
        let (age, cap) = (show_duration(limits.prune_after), limits.max_entries);
        match self {
            Self::Protected(protection) => protection.describe(settings).to_owned(),
            Self::Fresh => format!("it is younger than session.maintenance.pruneAfter ({age})"),
            Self::Missing => "its transcript has no messages (--fix-missing)".to_owned(),
            Self::DmScope => "dmScope is main, so no message can reach it (--fix-dm-scope)".to_owned(),
            Self::Probe => format!(
                "it is a model probe over 24h old, and the store is over session.maintenance.maxEntries ({cap})"
            ),
            Self::Dashboard => format!(
                "session.maintenance.archiveDashboardAfter is {}",
                show_duration(limits.archive_dashboard_after.unwrap_or_default())
            ),
            Self::Age => format!("it is older than session.maintenance.pruneAfter ({age})"),
            Self::Cap => format!("it is among the oldest in a store over session.maintenance.maxEntries ({cap})"),
            Self::CapOutOfReach => format!(
                "protected sessions alone fill session.maintenance.maxEntries ({cap}), so the cap spares what was used in the last day"
            ),
            Self::NeedsGateway(tie) => format!("it is due, but {}, so it is left to the gateway", tie.describe()),
            Self::Rule(position) => settings.retention_rules[position].describe(),
        }
    }
}
