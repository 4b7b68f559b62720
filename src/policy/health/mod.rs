//! Which sessions have gone bad, with the evidence and the command that mends each.

mod failing;
mod fast_burn;
mod orphans;

use serde::Serialize;

pub use failing::Fault;
pub use orphans::{Orphan, orphan, successor};

use super::ending::{Ending, MANY_COMPACTIONS, RECENT_TURNS, SWITCHED_OFF_AFTER, attended_at};
use super::privacy::Correspondent;
use super::rule_resets::{self, Breach};
use super::spending::Burn;
use super::{Capabilities, Session, Settings};
use crate::model::shell::for_shell;
use crate::model::time::HOUR;
use crate::model::units::show_duration;
use crate::model::{AgentId, SessionKey, Span, Timestamp, key};

/// Longer than a slow model or a long tool call keeps a transcript still.
const STUCK_AFTER: Span = HOUR;
const FULL_SHARE: f64 = 0.85;
const BURNING_TURNS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Check {
    Failing,
    Stuck,
    Oversized,
    Burning,
    Orphaned,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub check: Check,
    pub agent_id: AgentId,
    pub key: SessionKey,
    pub problem: String,
    pub fix: String,
    /// Of the check `failing`.
    #[serde(skip)]
    pub fault: Option<Fault>,
    /// Of the check `orphaned`: the key that the session is to be moved to, if that is certain.
    #[serde(skip)]
    pub successor: Option<SessionKey>,
    /// Of the check `burning`, if it burns fast: what tells this burn from the session's next.
    #[serde(skip)]
    pub fast_burn: Option<String>,
}

/// One session, with all that the checks go by.
pub struct Examination<'a> {
    pub agent: &'a AgentId,
    pub session: &'a Session,
    pub ending: &'a Ending,
    pub burn: Option<&'a Burn>,
    /// The session of a burning cron job's last run, whose entry alone says how that ended.
    pub run: Option<&'a Session>,
    /// The limit of a reset rule that it has passed again, though that rule reset it.
    pub relapse: Option<Breach<'a>>,
    /// When the oldest input that waits for a turn was accepted.
    pub input_waits_since: Option<Timestamp>,
    /// Those whose DMs have reached it. Asked only of an orphan.
    pub correspondents: &'a dyn Fn() -> Vec<Correspondent>,
    /// When the routing now in force replaced another.
    pub routing_changed_at: Option<Timestamp>,
    pub settings: &'a Settings,
    pub capabilities: Capabilities,
    pub now: Timestamp,
}

struct Diagnosis {
    problem: String,
    fix: String,
}

impl Examination<'_> {
    /// An archived session has none: it is out of the way already.
    pub fn findings(&self) -> Vec<Finding> {
        if self.session.facts.is_archived() {
            return Vec::new();
        }
        let (fault, (orphaned, successor)) = (self.fault(), self.orphaned().unzip());
        let burn = self.fast_burn();
        let checks = [
            (Check::Failing, self.relapsed(rule_resets::Cause::FailedTurns).or_else(|| Some(self.failing(fault?)))),
            (Check::Stuck, self.stuck()),
            (Check::Oversized, self.relapsed(rule_resets::Cause::TokensOver).or_else(|| self.oversized())),
            (Check::Burning, burn.map(|burn| self.describe_burn(burn)).or_else(|| self.burning())),
            (Check::Orphaned, orphaned),
        ];
        let finding = |(check, diagnosis): (Check, Option<Diagnosis>)| {
            let Diagnosis { problem, fix } = diagnosis?;
            let fault = fault.filter(|_| check == Check::Failing);
            let successor = successor.clone().flatten().filter(|_| check == Check::Orphaned);
            let fast_burn = burn.filter(|_| check == Check::Burning).map(fast_burn::occasion);
            let (agent_id, key) = (self.agent.clone(), self.session.key.clone());
            Some(Finding { check, agent_id, key, problem, fix, fault, successor, fast_burn })
        };
        checks.into_iter().filter_map(finding).collect()
    }

    /// One of our commands on this session.
    fn command(&self, name: &str) -> String {
        let key = &self.session.key;
        // Only this key does not name its agent.
        let agent = if *key == key::GLOBAL { format!(" --agent {}", self.agent) } else { String::new() };
        format!("`sessionwarden {name} {}{agent}`", for_shell(key))
    }

    fn stop_run(&self) -> String {
        let params = serde_json::json!({"key": self.session.key, "agentId": self.agent}).to_string();
        format!("stop its run with `openclaw gateway call sessions.abort --params {}`", for_shell(&params))
    }

    fn relapsed(&self, cause: rule_resets::Cause) -> Option<Diagnosis> {
        let breach = self.relapse.filter(|breach| breach.rule.cause() == cause)?;
        let error = self.ending.last_error.as_ref().map(|error| format!("; the last error: {error}"));
        Some(Diagnosis {
            problem: format!(
                "a rule reset it, and it went bad again: {}{}",
                breach.describe(),
                error.unwrap_or_default()
            ),
            fix: format!(
                "look for a cause outside its conversation, such as its model or the system prompt; then run {}",
                self.command("reset")
            ),
        })
    }

    fn stuck(&self) -> Option<Diagnosis> {
        let (session, now) = (self.session, self.now);
        let (what, since) = match self.input_waits_since {
            Some(since) if now - since > STUCK_AFTER => ("it holds input that no turn has taken", since),
            _ if session.facts.running => ("it is marked as running", session.active_at()),
            _ => return None,
        };
        // A session that waits for a child which works is not stuck.
        let moved_at = [session.active_at(), session.child_active_at, self.ending.last_event_at.unwrap_or(since)];
        let still_for = now - moved_at.into_iter().fold(since, Timestamp::max);
        if still_for <= STUCK_AFTER {
            return None;
        }
        let mut fix = if self.capabilities.is_live() {
            self.stop_run()
        } else {
            "start the gateway, which resumes or ends the run: `openclaw gateway start`".to_owned()
        };
        if !session.is_running(now) && !session.pending_input {
            fix += &format!("; if the mark stays, run {}", self.command("reset"));
        }
        Some(Diagnosis { problem: format!("{what}, and has made no progress for {}", show_duration(still_for)), fix })
    }

    fn oversized(&self) -> Option<Diagnosis> {
        let (consumption, rules) = (&self.session.facts.consumption, self.settings.rules);
        let mut problems = Vec::new();
        if let Some(share) = consumption.context_share(rules).filter(|share| *share >= FULL_SHARE) {
            let (tokens, window) = (consumption.tokens?, consumption.context_window?);
            problems
                .push(format!("it fills {:.0}% of its context window ({tokens} of {window} tokens)", share * 100.0));
        }
        if self.ending.compactions >= MANY_COMPACTIONS {
            problems.push(format!("it was compacted {} times within {RECENT_TURNS} turns", self.ending.compactions));
        }
        if problems.is_empty() {
            return None;
        }
        let fix = format!("run {}; a reset rule with tokensOver does so in time", self.command("reset"));
        Some(Diagnosis { problem: problems.join(", and "), fix })
    }

    fn burning(&self) -> Option<Diagnosis> {
        let spent = self.ending.unattended;
        if spent.turns < BURNING_TURNS || self.now - spent.last_at? > SWITCHED_OFF_AFTER {
            return None;
        }
        let cost = if spent.cost_usd > 0.0 { format!("${:.2}", spent.cost_usd) } else { "no recorded cost".into() };
        let problem = format!(
            "no person has written for {}, and {} heartbeat or cron turns have since spent {} tokens ({cost})",
            show_duration(self.now - attended_at(self.session)),
            spent.turns,
            spent.tokens,
        );
        let fix = format!(
            "give heartbeats a session of their own with `openclaw config set agents.defaults.heartbeat.isolatedSession \
             true`, or find the job with `openclaw cron list`; {} makes each turn cheap again",
            self.command("reset")
        );
        Some(Diagnosis { problem, fix })
    }

    /// With its successor.
    fn orphaned(&self) -> Option<(Diagnosis, Option<SessionKey>)> {
        if super::routing::is_in_use(self.session, self.routing_changed_at, self.now) {
            return None;
        }
        let problem = match orphan(&self.settings.routing, self.agent, self.session)? {
            Orphan::AgentIsGone => format!("the config no longer has an agent {}", self.agent),
            Orphan::Rerouted(key) => {
                format!("its messages now go to {key}, by dmScope, groupScope, an identity link or a binding")
            }
        };
        let successor = successor(&self.settings.routing, self.session, &(self.correspondents)());
        let fix = match &successor {
            Some(key) => format!("run `sessionwarden move {} {}`", for_shell(&self.session.key), for_shell(key)),
            None => format!("put the setting back, or read what it holds with {}", self.command("transcript")),
        };
        Some((Diagnosis { problem: format!("no message can reach it: {problem}"), fix }, successor))
    }
}
