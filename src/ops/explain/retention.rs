//! What `explain` says of retention: what happens, when, and whether the worker or the gateway does it.

use serde::Serialize;

use super::{Worker, when};
use crate::model::units::show_duration;
use crate::model::{Span, Timestamp};
use crate::policy::holds::{Hold, Outlook, Removal, Setting};
use crate::policy::retention::{Action, Decision, Mode, Protection, Reason};
use crate::policy::rules::Disposal;
use crate::policy::{Actor, Session, Settings};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NextRetention {
    /// What the worker's next pass does.
    pub action: Action,
    pub reason: String,
    /// The date of whoever acts.
    pub due_at: Option<Timestamp>,
    pub by: Option<Actor>,
    /// The worker has pinned it.
    pub held: bool,
    pub gateway: Option<GatewayRemoval>,
    /// What the gateway does is not known for its release.
    pub assumed: bool,
    pub detail: String,
}

/// What the gateway does unless the worker is first.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayRemoval {
    /// `delete` or `archive`.
    pub action: &'static str,
    pub due_at: Timestamp,
    pub setting: Setting,
}

impl NextRetention {
    pub(super) fn of(
        session: &Session,
        decision: &Decision,
        outlook: &Outlook,
        worker: Worker,
        settings: &Settings,
        now: Timestamp,
    ) -> Self {
        let wording = Wording { decision, outlook, worker, settings, now };
        let (due_at, mut sentences) = match outlook.gateway {
            Some(removal) if outlook.by == Some(Actor::Gateway) => (Some(removal.at), wording.by_gateway(removal)),
            _ => (decision.due_at, wording.by_worker()),
        };
        sentences.extend(outlook.hold.and_then(|hold| wording.on_hold(hold, session)));
        if settings.traits.assumed {
            sentences.push("What the gateway does is assumed, since its release's defaults are not known.".into());
        }
        Self {
            action: decision.action,
            reason: decision.reason.code(settings).to_owned(),
            due_at,
            by: outlook.by,
            held: session.facts.held,
            gateway: outlook.gateway.map(|removal| GatewayRemoval {
                action: verb(removal.deletes),
                due_at: removal.at,
                setting: removal.setting,
            }),
            assumed: settings.traits.assumed,
            detail: sentences.join(" "),
        }
    }
}

fn verb(deletes: bool) -> &'static str {
    if deletes { "delete" } else { "archive" }
}

struct Wording<'a> {
    decision: &'a Decision,
    outlook: &'a Outlook,
    worker: Worker,
    settings: &'a Settings,
    now: Timestamp,
}

impl Wording<'_> {
    fn by_worker(&self) -> Vec<String> {
        let (decision, settings) = (self.decision, self.settings);
        let (why, who) = (decision.reason.describe(settings), self.worker.does_it());
        let mut sentences = vec![match (decision.action, decision.due_at) {
            (Action::Keep, None) => return vec![format!("Kept: {why}.")],
            (Action::Keep, Some(due)) => {
                let (due, verb) = (when(due, settings, self.now), verb(self.outlook.worker_deletes));
                let erases = |position: usize| settings.retention_rules[position].disposal == Some(Disposal::Erase);
                if matches!(decision.reason, Reason::Rule(position) if erases(position)) {
                    let acts = if self.worker.is_running { "the worker" } else { "a worker, if one is running," };
                    format!("Kept until {due}: {why}. Then {acts} {}.", self.erasure())
                } else {
                    format!("Kept until {due}: {why}. Then {} it.", self.worker.does(verb))
                }
            }
            (Action::Erase, _) => format!("The next pass {}: {why}. {who}", self.erasure()),
            (action, _) if action.deletes() => {
                format!("The next pass deletes it and archives its transcript: {why}. {who}")
            }
            _ => format!("The next pass archives it, until a message revives it: {why}. {who}"),
        }];
        if settings.maintenance.mode == Mode::Warn {
            sentences.push("Nothing changes while session.maintenance.mode is \"warn\".".into());
        }
        // Where both do the same, it does not matter who is first.
        if let Some(removal) = self.outlook.gateway
            && removal.deletes != self.outlook.worker_deletes
        {
            let unless = if removal.setting.is_timer() { "Even so" } else { "Unless the worker is first" };
            sentences.push(format!("{unless}, the gateway {}s it {}.", verb(removal.deletes), self.date(removal)));
        }
        sentences
    }

    fn erasure(&self) -> String {
        match self.settings.erase_grace {
            Span::ZERO => "erases it for good".into(),
            grace => {
                format!("deletes it, and erases it for good {} later (retention.eraseGrace)", show_duration(grace))
            }
        }
    }

    fn by_gateway(&self, removal: Removal) -> Vec<String> {
        let mut sentences = vec![format!("The gateway {}s it {}.", verb(removal.deletes), self.date(removal))];
        if self.decision.reason == Reason::Protected(Protection::LeftToGateway) {
            sentences.push(format!("The worker leaves it: {}.", self.decision.reason.describe(self.settings)));
        }
        sentences
    }

    fn date(&self, removal: Removal) -> String {
        let (at, setting) = (when(removal.at, self.settings, self.now), removal.setting.describe(self.settings));
        format!("at its first clean-up after {at}, by {setting}")
    }

    fn on_hold(&self, hold: Hold, session: &Session) -> Option<String> {
        let setting = hold.against.setting.describe(self.settings);
        let pass = self.worker.next_pass();
        match hold.pin_from {
            _ if self.decision.action != Action::Keep => None,
            Some(_) if session.facts.held => Some(format!("The worker has pinned it against {setting}.")),
            Some(_) if !self.outlook.needs_plugin && self.outlook.gateway.is_some_and(|it| !it.setting.is_timer()) => {
                Some(format!("A rule keeps it, but that takes a pin. {pass} pins it."))
            }
            Some(from) if !self.outlook.needs_plugin && from > self.now => Some(format!(
                "{} it at {}, against {setting}.",
                self.worker.does_first("pin"),
                when(from, self.settings, self.now)
            )),
            Some(_) if !self.outlook.needs_plugin && self.settings.traits.assumed => {
                Some(format!("{pass} pins it, against {setting}."))
            }
            Some(_) if !self.outlook.needs_plugin => Some(format!(
                "{pass} pins it; unpinned, the gateway would {} it {}.",
                verb(hold.against.deletes),
                self.date(hold.against)
            )),
            _ => self.outlook.gateway.map(|_| format!("Not held: {}.", hold.describe_obstacle(self.settings))),
        }
    }
}
