//! Whether a session is stale: the verdict that the gateway reaches when a message arrives.

pub use super::reset_blocks::{Mode, Policy, ResetBlock, ResetBlocks, ResetType};

use super::channels::WEBCHAT;
use super::message::Chat;
use super::{Session, Settings, Traits};
use crate::model::ids::fold;
use crate::model::key;
use crate::model::units::show_duration;
use crate::model::{SessionKey, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Reason {
    NotExpired,
    ModeNone,
    ProviderOwned,
    ModelLocked,
    Daily,
    Idle,
    PendingReset,
}

/// What the message, or for a scheduled reset the stored route, says about the conversation.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResetScope<'a> {
    pub channel: Option<&'a str>,
    pub is_group: bool,
    pub is_thread: bool,
    /// The last message came from the web chat, whatever channel the session belongs to.
    pub in_webchat: bool,
}

impl<'a> ResetScope<'a> {
    pub fn of_chat(chat: &'a Chat) -> Self {
        let is_thread = chat.thread_id.is_some() || chat.parent_peer.is_some();
        Self { channel: Some(&chat.channel), is_group: !chat.is_direct(), is_thread, in_webchat: false }
    }

    pub fn of_session(session: &'a Session) -> Self {
        Self {
            channel: session.channel(),
            is_group: session.facts.in_room(),
            is_thread: session.is_thread(),
            in_webchat: session.facts.last_in_webchat,
        }
    }

    fn reset_type(&self, key: &SessionKey) -> ResetType {
        if self.is_thread || key::has_thread(key) || key::is_telegram_topic(key, &["group"]) {
            ResetType::Thread
        } else if self.is_group || key.contains(":group:") || key.contains(":channel:") {
            ResetType::Group
        } else {
            ResetType::Direct
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict<'a> {
    pub reset_type: ResetType,
    pub policy: Policy<'a>,
    pub reason: Reason,
    /// The latest daily boundary, where the daily rule was evaluated.
    pub daily_reset_at: Option<Timestamp>,
    pub idle_expires_at: Option<Timestamp>,
    /// The start of the session as far as the clock can vouch for it.
    pub started_at: Timestamp,
}

impl Verdict<'_> {
    pub fn is_fresh(&self) -> bool {
        !matches!(self.reason, Reason::Daily | Reason::Idle | Reason::PendingReset)
    }

    pub fn is_past_daily_boundary(&self) -> bool {
        self.daily_reset_at.is_some_and(|boundary| self.started_at < boundary)
    }

    /// The reason in a sentence that names the deciding config key.
    pub fn describe(&self, reason: Reason, settings: &Settings) -> String {
        let (policy, zone) = (&self.policy, &settings.zone.name);
        let source = policy.source.map_or_else(|| format!("the default of rules {}", settings.rules), str::to_owned);
        let (hour, idle) = (policy.at_hour, policy.idle_limit().map(show_duration));
        match (reason, idle) {
            (Reason::Daily, _) => format!("it began before the daily reset at {hour:02}:00 {zone} ({source})"),
            (Reason::Idle, idle) => format!("it has been idle for over {} ({source})", idle.unwrap_or_default()),
            (Reason::PendingReset, _) => "the gateway has marked it for a reset".to_owned(),
            (Reason::ModelLocked, _) => "its model is locked, so it never expires".to_owned(),
            (Reason::ProviderOwned, _) => {
                "a provider's own CLI holds the conversation, and no reset rule is configured".to_owned()
            }
            (Reason::ModeNone, _) => format!("resets are off ({source})"),
            (_, None) if policy.mode == Mode::Idle => format!("its mode is idle but no idleMinutes is set ({source})"),
            (_, Some(idle)) if policy.mode == Mode::Idle => format!("it resets after {idle} idle ({source})"),
            (_, Some(idle)) => format!("it resets daily at {hour:02}:00 {zone} or after {idle} idle ({source})"),
            (_, None) => format!("it resets daily at {hour:02}:00 {zone} ({source})"),
        }
    }

    /// When the session went stale, or will if nothing happens.
    pub fn due_at(&self, settings: &Settings) -> Option<Timestamp> {
        let daily = self.daily_reset_at.map(|_| settings.zone.next_boundary(self.policy.at_hour, self.started_at));
        daily.into_iter().chain(self.idle_expires_at).min()
    }
}

fn is_provider_owned(session: &Session, traits: &Traits) -> bool {
    let Some(cli) = &session.facts.cli else { return false };
    let stored = cli.model_provider.as_ref().filter(|_| !traits.provider_needs_model || cli.has_model);
    cli.provider_override.as_ref().or(stored).map(|provider| fold(provider)).is_some_and(|provider| {
        cli.bound_providers.contains(&provider)
            || (traits.reads_claude_cli_id && provider == "claude-cli" && cli.has_claude_cli_id)
    })
}

pub fn verdict<'a>(session: &Session, reset_scope: ResetScope, settings: &'a Settings, now: Timestamp) -> Verdict<'a> {
    let (facts, traits) = (&session.facts, &settings.traits);
    let reset_type = reset_scope.reset_type(&session.key);
    let has_webchat_rule = reset_scope.in_webchat && settings.reset.by_channel.contains_key(WEBCHAT);
    let channel = if has_webchat_rule { Some(WEBCHAT) } else { reset_scope.channel };
    let policy = settings.reset.policy(settings.rules, reset_type, channel);
    let plausible = |time: Option<Timestamp>| time.filter(|time| (Timestamp::EPOCH..=now).contains(time));
    let start = facts.started_at.filter(|time| *time >= Timestamp::EPOCH).or(session.header_time);
    let started_at = plausible(start).or(plausible(facts.updated_at)).unwrap_or(Timestamp::EPOCH);
    let mut verdict = Verdict {
        reset_type,
        policy,
        reason: Reason::NotExpired,
        daily_reset_at: None,
        idle_expires_at: None,
        started_at,
    };

    verdict.reason = if traits.locked_model_stops_resets && facts.model_locked {
        Reason::ModelLocked
    } else if policy.source.is_none() && is_provider_owned(session, traits) {
        Reason::ProviderOwned
    } else if traits.zero_time_means_reset && facts.updated_at == Some(Timestamp::EPOCH) {
        Reason::PendingReset
    } else if policy.mode == Mode::None {
        Reason::ModeNone
    } else {
        let last = plausible(facts.last_interaction_at).unwrap_or(started_at);
        verdict.daily_reset_at = (policy.mode == Mode::Daily).then(|| settings.zone.last_boundary(policy.at_hour, now));
        verdict.idle_expires_at = policy.idle_limit().map(|limit| last + limit);
        let daily = verdict.daily_reset_at.filter(|boundary| started_at < *boundary);
        match (daily, verdict.idle_expires_at.filter(|expiry| now > *expiry)) {
            (Some(boundary), Some(expiry)) if expiry < boundary => Reason::Idle,
            (Some(_), _) => Reason::Daily,
            (None, Some(_)) => Reason::Idle,
            (None, None) => Reason::NotExpired,
        }
    };
    verdict
}
