//! The check `burning`, for a turn that loops and for spend far above the habit. Its words quote no message, so an
//! alert can use them as they are.

use super::{Diagnosis, Examination};
use crate::model::Span;
use crate::model::call::Trigger;
use crate::model::spend::show_tokens;
use crate::model::time::SECOND;
use crate::model::units::show_duration;
use crate::policy::ending::RunStatus;
use crate::policy::spending::{Burn, Pattern};

/// A job can loop in each of its runs. Those that begin within such a period are one piece of news.
const LOOPS_TOLD_EVERY: Span = Span::hours(6);

/// Differs from one burn of a session to the next.
pub(super) fn occasion(burn: &Burn) -> String {
    let attended_at = burn.attended_at.unwrap_or_default().millis();
    match burn.pattern {
        Pattern::AboveHabit { .. } => format!("above habit {attended_at}"),
        _ => format!("loop {attended_at} {}", burn.first_at.millis() / LOOPS_TOLD_EVERY.millis()),
    }
}

/// A job's id is read from a prompt, so only one that can be nothing else goes into a command.
fn is_plain(id: &str) -> bool {
    id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.len() <= 100
        && id.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
}

impl Examination<'_> {
    /// A reset after it, or stopping the turn, shows that it has been seen to.
    pub(super) fn fast_burn(&self) -> Option<&Burn> {
        let burn = self.burn?;
        let is_stopped = self.end_of_loop(burn) == Some(RunStatus::Killed);
        (!is_stopped && self.session.facts.started_at <= Some(burn.last_at)).then_some(burn)
    }

    /// How the gateway says that the looping turn ended, if it does.
    fn end_of_loop(&self, burn: &Burn) -> Option<RunStatus> {
        let run = &self.run.unwrap_or(self.session).facts.last_run;
        let is_last_turn = !matches!(burn.pattern, Pattern::AboveHabit { .. }) && !burn.is_over;
        run.status.filter(|status| is_last_turn && *status != RunStatus::Running && run.ended_at >= Some(burn.last_at))
    }

    pub(super) fn describe_burn(&self, burn: &Burn) -> Diagnosis {
        let cost = if burn.spend.cost().is_some() { burn.spend.show_cost() } else { "no recorded cost".to_owned() };
        let until = if let Pattern::AboveHabit { until, .. } = burn.pattern { until } else { burn.last_at };
        let spent = format!(
            "{} tokens ({cost}) in {}, the last {} ago",
            show_tokens(burn.spend.tokens),
            show_duration(until - burn.first_at),
            show_duration((self.now - until).max(SECOND)),
        );
        let (calls, is_over) = (burn.spend.calls, burn.is_over || self.end_of_loop(burn).is_some());
        let (problem, prevention) = match burn.pattern {
            Pattern::AboveHabit { turns, usual, .. } => {
                let usual = usual.map(|tokens| format!("; on earlier days such turns took {}", show_tokens(tokens)));
                let kind = match burn.trigger {
                    Trigger::Heartbeat => "heartbeat turn",
                    Trigger::Cron => "cron turn",
                    _ => "turn",
                };
                let turns = if turns > 1 { format!("{turns} {kind}s have") } else { format!("one {kind} has") };
                let problem = format!("with no person writing, {turns} spent {spent}{}", usual.unwrap_or_default());
                return Diagnosis { problem, fix: self.stop_turns(burn) };
            }
            Pattern::Repeats => (
                format!(
                    "one turn {}, and its {calls} model calls spent {spent}",
                    if is_over { "looped" } else { "loops" }
                ),
                "have the gateway end such loops with `openclaw config set tools.loopDetection.enabled true`",
            ),
            Pattern::Endless => (
                format!("one turn has made {calls} model calls, which spent {spent}"),
                "limit a turn's time with `openclaw config set agents.defaults.timeoutSeconds 3600`",
            ),
        };
        let fix = match (is_over, burn.trigger) {
            (_, Trigger::Cron) => format!("{}; {prevention}", self.stop_turns(burn)),
            (true, _) => format!("the turn has ended; {prevention}"),
            (false, Trigger::Person) => format!("send /stop in its chat, or {}; {prevention}", self.stop_run()),
            (false, _) => format!("{}; {prevention}", self.stop_run()),
        };
        Diagnosis { problem, fix }
    }

    /// Disabling a job cancels its run too. The switch for heartbeats is in the gateway's memory, and works whatever
    /// the config says of each agent.
    fn stop_turns(&self, burn: &Burn) -> String {
        match (burn.trigger, burn.job.as_deref().filter(|id| is_plain(id))) {
            (Trigger::Cron, Some(id)) => format!("stop the job and its run with `openclaw cron disable {id}`"),
            (Trigger::Cron, None) => {
                "find the job with `openclaw cron list`, and stop it with `openclaw cron disable ID`".into()
            }
            (Trigger::Heartbeat, _) => {
                "stop all heartbeats until the gateway restarts with `openclaw system heartbeat \
                disable`; then check `heartbeat.every` in openclaw.json, and what else wakes the session"
                    .into()
            }
            _ => format!("{}; to see what starts its turns, run {}", self.stop_run(), self.command("transcript")),
        }
    }
}
