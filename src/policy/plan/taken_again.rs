//! Whether the settings, as they are now, would take a session again that came back with its own ages.

use std::collections::{HashMap, HashSet};

use crate::model::{AgentId, SessionKey, Timestamp};
use crate::policy::ending::Ending;
use crate::policy::holds::Holds;
use crate::policy::reset::{self, ResetScope};
use crate::policy::retention::{self, Action, Mode, Options, Protection, Reason};
use crate::policy::rule_resets::{Outlook, RuleResets};
use crate::policy::schedule::Schedule;
use crate::policy::{Capabilities, GatewayState, Session};

/// The keys among `returning` that retention would take, each with why. `sessions` are those that the store has now.
pub fn retired_again(
    holds: Holds,
    mut returning: Vec<Session>,
    sessions: &[Session],
    now: Timestamp,
) -> HashMap<SessionKey, String> {
    let Holds { agent, settings, capabilities } = holds;
    let (number, options) = (returning.len(), Options::default());
    if options.mode(settings) == Mode::Warn {
        return HashMap::new();
    }
    let keys: HashSet<_> = returning.iter().map(|session| session.key.clone()).collect();
    returning.extend(sessions.iter().filter(|session| !keys.contains(&session.key)).cloned());
    // It does not matter who would make the change, or when.
    let capabilities = Capabilities { gateway: GatewayState::Running, ..capabilities };
    let decisions = retention::plan(agent, &returning, settings, &options, capabilities, now, || true);
    let why = |(session, decision): (&Session, &retention::Decision)| {
        let why = match decision.reason {
            Reason::Protected(Protection::LeftToGateway) | Reason::NeedsGateway(_) => {
                settings.retention_rule(agent, session).map_or_else(
                    || "it is past a limit in session.maintenance".to_owned(),
                    |position| Reason::Rule(position).describe(settings),
                )
            }
            reason if decision.action != Action::Keep => reason.describe(settings),
            _ => holds.of(session).filter(|hold| hold.pin_from.is_none() && hold.against.at < now)?.describe(settings),
        };
        Some((session.key.clone(), why))
    };
    returning[..number].iter().zip(&decisions).filter_map(why).collect()
}

/// Why its conversation would be reset, by the worker or by the next message.
pub fn reset_again(agent: &AgentId, session: &Session, schedule: &Schedule) -> Option<String> {
    let verdict = reset::verdict(session, ResetScope::of_session(session), schedule.settings, schedule.now);
    if !verdict.is_fresh() {
        return Some(verdict.describe(verdict.reason, schedule.settings));
    }
    match (RuleResets { schedule, agent, last_changes: &HashMap::new() }).decide(session, &Ending::default()) {
        Outlook::Due(breach) | Outlook::Waiting(breach, _) => Some(breach.describe()),
        Outlook::Within(_) => None,
    }
}
