//! `explain`: what will happen to each session, when and why.

use serde_json::{Value, json};

use super::{App, output};
use crate::apply::Env;
use crate::base::Result;
use crate::config::StorePaths;
use crate::jobs::{self, resets};
use crate::journal::Outcome;
use crate::ops::{Located, chosen_stores, locate, no_such_session};
use crate::policy::reset::Verdict;
use crate::policy::retention::{Action, Decision, Mode};
use crate::policy::schedule::Timing;
use crate::policy::{Millis, Session, Settings};

/// Say what will happen to each session, when and why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden explain telegram:direct:42 --at +2d")]
pub struct Args {
    /// Session keys, with or without agent:<id>: [default: all]
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    /// Every agent, not only the default one
    #[arg(long)]
    all_agents: bool,
    /// As of this time, such as 2026-12-31T04:00 or +2d
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
}

struct Explanation<'a> {
    agent: &'a str,
    session: &'a Session,
    verdict: Verdict<'a>,
    step: Timing,
    decision: Decision,
    settings: &'a Settings,
    now: Millis,
}

pub fn run(mut app: App, args: &Args) -> Result<Outcome> {
    app.travel_to(args.at.as_deref())?;
    app.runner.read("explain", |pass| {
        let mut wanted: Vec<(StorePaths, Vec<String>)> = Vec::new();
        for typed in &args.keys {
            let Located { store, key } = locate(pass, typed)?;
            match wanted.iter_mut().find(|(known, _)| *known == store) {
                Some((_, keys)) => keys.push(key),
                None => wanted.push((store, vec![key])),
            }
        }
        if wanted.is_empty() {
            wanted.extend(chosen_stores(pass, args.all_agents)?.into_iter().map(|store| (store, Vec::new())));
        }
        let (mut rows, mut lines, mut outcome) = (Vec::new(), Vec::new(), Outcome::Done);
        for (store, keys) in &wanted {
            match explain_store(pass.env, store, keys, |one| {
                if app.json { rows.push(one.to_json()) } else { lines.extend(one.to_lines()) }
            }) {
                Err(error) if args.all_agents && wanted.len() > 1 => {
                    output::warn(error);
                    outcome = Outcome::Partial;
                }
                result => result?,
            }
        }
        if app.json {
            output::json(&json!({"sessions": rows}))?;
        } else if lines.is_empty() {
            output::line(format!("No sessions in {}.", pass.env.site.paths.state.display()));
        }
        lines.iter().for_each(output::line);
        Ok(outcome)
    })
}

/// Every session if `keys` is empty.
fn explain_store(env: Env, store: &StorePaths, keys: &[String], mut show: impl FnMut(Explanation)) -> Result<()> {
    let (settings, now) = (&env.site.settings, env.now());
    let sessions = env.catalog(store).sessions()?.sessions;
    let decisions = jobs::retention::decisions(env, store, &sessions);
    let position =
        |key: &String| sessions.binary_search_by(|session| session.key.cmp(key)).map_err(|_| no_such_session(key));
    let positions: Vec<usize> = if keys.is_empty() {
        (0..sessions.len()).collect()
    } else {
        keys.iter().map(position).collect::<Result<_>>()?
    };
    resets::with_schedule(env, store, |schedule| {
        for position in positions {
            let session = &sessions[position];
            let reset = schedule.forecast(session);
            show(Explanation {
                agent: &store.agent,
                session,
                verdict: reset.verdict,
                step: reset.timing,
                decision: decisions[position],
                settings,
                now,
            });
        }
    })
}

impl Explanation<'_> {
    fn when(&self, at: Millis) -> String {
        format!("{} {} ({})", self.settings.zone.show(at), self.settings.zone.name, output::relative(at, self.now))
    }

    fn reset_sentence(&self) -> String {
        let why = |reason| self.verdict.describe(reason, self.settings);
        let verdict = why(self.verdict.reason);
        match self.step {
            Timing::Fresh(Some(due)) => format!("Next at {}: {verdict}.", self.when(due)),
            Timing::Fresh(None) => format!("Never: {verdict}."),
            Timing::Due(reason) => format!("Due now: {}.", why(reason)),
            Timing::Held(hold, Some(until)) => {
                format!(
                    "Due, since {verdict}; but it waits until {}, because {}.",
                    self.when(until),
                    hold.describe(self.settings)
                )
            }
            Timing::Held(hold, None) if hold.is_passing() => {
                format!("Due, since {verdict}; but it waits, because {}.", hold.describe(self.settings))
            }
            Timing::Held(hold, None) => format!("None scheduled: {}.", hold.describe(self.settings)),
        }
    }

    fn retention_sentence(&self) -> String {
        let (decision, why) = (self.decision, self.decision.reason.describe(self.settings));
        let warn = if self.settings.maintenance.mode == Mode::Warn {
            " Nothing changes while session.maintenance.mode is \"warn\"."
        } else {
            ""
        };
        match (decision.action, decision.due_at) {
            (Action::Keep, Some(due)) => format!("Kept until {}: {why}.{warn}", self.when(due)),
            (Action::Keep, None) => format!("Kept: {why}."),
            (action, _) if action.deletes() => {
                format!("The next pass deletes it and archives its transcript: {why}.{warn}")
            }
            _ => format!("The next pass archives it, until a message revives it: {why}.{warn}"),
        }
    }

    fn to_lines(&self) -> [String; 3] {
        let active = self
            .session
            .updated_at()
            .map_or_else(String::new, |at| format!(", last active {}", output::relative(at, self.now)));
        [
            format!("{} ({}{active})", self.session.key, self.session.kind()),
            format!("  Reset      {}", self.reset_sentence()),
            format!("  Retention  {}", self.retention_sentence()),
        ]
    }

    fn to_json(&self) -> Value {
        let (verdict, policy) = (&self.verdict, &self.verdict.policy);
        let held = if let Timing::Held(hold, _) = self.step { Some(hold) } else { None };
        json!({
            "key": self.session.key,
            "agentId": self.agent,
            "kind": self.session.kind(),
            "reset": {
                "type": verdict.reset_type,
                "mode": policy.mode,
                "atHour": policy.at_hour,
                "idleMinutes": policy.idle_minutes,
                "fresh": verdict.is_fresh(),
                "reason": verdict.reason,
                "dueAt": verdict.due_at(self.settings),
                "source": policy.source,
                "heldBy": held,
                "detail": self.reset_sentence(),
            },
            "retention": {
                "action": self.decision.action,
                "reason": self.decision.reason.code(self.settings),
                "dueAt": self.decision.due_at,
                "detail": self.retention_sentence(),
            },
        })
    }
}
