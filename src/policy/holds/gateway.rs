//! When the gateway itself would take a session, by its own settings. It does not read the worker's rules.
//!
//! Its cap is left out, since that has no date.

use crate::model::key;
use crate::model::units::show_duration;
use crate::model::{Span, Timestamp};
use crate::policy::retention::{Protection, exemption};
use crate::policy::{Capabilities, Session, Settings};

/// The setting by which the gateway takes a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(into = "&str")]
pub enum Setting {
    #[strum(serialize = "session.maintenance.pruneAfter")]
    PruneAfter,
    #[strum(serialize = "session.maintenance.archiveDashboardAfter")]
    Dashboards,
    #[strum(serialize = "cron.sessionRetention")]
    CronRuns,
    #[strum(serialize = "agents.defaults.subagents.archiveAfterMinutes")]
    Subagents,
}

impl Setting {
    pub fn is_timer(self) -> bool {
        matches!(self, Self::CronRuns | Self::Subagents)
    }

    pub fn age(self, settings: &Settings) -> Option<Span> {
        match self {
            Self::PruneAfter => Some(settings.maintenance.prune_after),
            Self::Dashboards => settings.maintenance.archive_dashboard_after,
            Self::CronRuns => settings.gateway_timers.cron_runs,
            Self::Subagents => settings.gateway_timers.subagents,
        }
    }

    /// Its name, with its value.
    pub fn describe(self, settings: &Settings) -> String {
        match self.age(settings) {
            Some(age) => format!("{self} ({})", show_duration(age)),
            None => format!("an earlier value of {self}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Removal {
    /// It acts at its first clean-up after this.
    pub at: Timestamp,
    pub setting: Setting,
    /// Otherwise it archives.
    pub deletes: bool,
}

/// What its cron sweep or its sub-agent timer will do. Both delete pinned and archived sessions too.
pub fn by_timer(session: &Session, settings: &Settings) -> Option<Removal> {
    if key::cron_run_job(&session.key).is_some() {
        let at = session.facts.updated_at.unwrap_or_default() + settings.gateway_timers.cron_runs?;
        return Some(Removal { at, setting: Setting::CronRuns, deletes: true });
    }
    Some(Removal { at: session.timer_ends_at?, setting: Setting::Subagents, deletes: true })
}

/// What its retention would do under `enforce`, once any run has ended, if the worker had not pinned the session.
/// It goes by the stored times: to the gateway, a reset of ours is activity too.
pub fn by_age(session: &Session, settings: &Settings, capabilities: Capabilities) -> Option<Removal> {
    by_age_unless_exempt(session, exemption(session, settings.traits.spares_dms), settings, capabilities)
}

/// What a hold has to guard against. A release whose retention is only assumed may exempt no kind of conversation.
pub fn by_age_at_worst(session: &Session, settings: &Settings, capabilities: Capabilities) -> Option<Removal> {
    if settings.traits.assumed && heeds_pin(session, settings, capabilities) {
        by_age_unless_exempt(session, None, settings, capabilities)
    } else {
        by_age(session, settings, capabilities)
    }
}

fn by_age_unless_exempt(
    session: &Session,
    exempt_as: Option<Protection>,
    settings: &Settings,
    capabilities: Capabilities,
) -> Option<Removal> {
    let (facts, limits) = (&session.facts, &settings.maintenance);
    let by_prune_after =
        |deletes| Some(Removal { at: facts.updated_at? + limits.prune_after, setting: Setting::PruneAfter, deletes });
    if capabilities.file_backed {
        return if matches!(exempt_as, Some(Protection::Thread | Protection::Group)) {
            None
        } else {
            by_prune_after(true)
        };
    }
    let is_pinned = facts.pinned && heeds_pin(session, settings, capabilities);
    if is_pinned || facts.is_archived() || facts.model_locked || key::is_main(&session.key) || exempt_as.is_some() {
        return None;
    }
    let is_automation = key::automation(&session.key).is_some();
    let active_at = session.stored_times().max()?;
    let dashboard_age = limits.archive_dashboard_after.filter(|_| key::is_dashboard(&session.key));
    let removals = [
        dashboard_age.map(|age| Removal { at: active_at + age, setting: Setting::Dashboards, deletes: false }),
        by_prune_after(is_automation || settings.traits.age_deletes),
    ];
    let mut first = removals.into_iter().flatten().min_by_key(|removal| removal.at)?;
    if let Some(recent) = limits.preserve_recent
        && !is_automation
    {
        first.at = first.at.max(active_at + recent);
    }
    Some(first)
}

/// Whether a pin keeps the session from the gateway's retention.
pub fn heeds_pin(session: &Session, settings: &Settings, capabilities: Capabilities) -> bool {
    !capabilities.file_backed && settings.traits.heeds_pin.covers(session)
}
