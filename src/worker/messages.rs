//! Takes spooled messages to their agents' tasks. A turn in flight holds no thread, and no store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::agent_tasks::{AgentTasks, Priority};
use super::wakeups::Wakeups;
use crate::apply::{Applied, RoutedMessage};
use crate::base::Result;
use crate::config::jobs::JobName;
use crate::jobs::spool_ingest::Agents;
use crate::model::AgentId;
use crate::ops::Run;

/// How long turns are followed before the spool is read again. They go on in the gateway meanwhile.
const ROUND: Duration = Duration::from_secs(3);
/// The same when new files have arrived.
const SHORTEST_ROUND: Duration = Duration::from_millis(200);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Messages {
    pub run: Arc<Run>,
    pub tasks: Arc<AgentTasks>,
    pub wakeups: Arc<Wakeups>,
}

impl Agents for Messages {
    fn begin_round(&self) {
        self.wakeups.take(JobName::SpoolIngest);
    }

    fn deliver(&self, messages: Vec<(AgentId, Vec<RoutedMessage>)>) -> Vec<Result<Vec<Applied>>> {
        let started = Instant::now();
        let submit = |(agent, routed_messages): (AgentId, _)| {
            self.tasks.submit(
                &agent.clone(),
                Priority::Message,
                self.clone().deliver_to(agent, routed_messages, started),
            )
        };
        let results: Vec<_> = messages.into_iter().map(submit).collect();
        results.into_iter().map(|result| self.tasks.wait_for(result)).collect()
    }

    fn start_retention(&self) {
        self.wakeups.wake(JobName::Retention);
    }
}

impl Messages {
    async fn deliver_to(
        self,
        agent: AgentId,
        mut routed_messages: Vec<RoutedMessage>,
        started: Instant,
    ) -> Result<Vec<Applied>> {
        let mut outcomes = vec![Applied::UnderWay; routed_messages.len()];
        let mut last_progress = started;
        loop {
            let (run, agent, count) = (Arc::clone(&self.run), agent.clone(), routed_messages.len());
            let step = self.tasks.on_thread(Priority::Message, move || {
                let env = run.pass().env;
                let found = env.applier(&env.directory.layout.store(&agent))?.deliver(&routed_messages)?;
                let mut of_each = found.iter();
                routed_messages.retain(|_| of_each.next() == Some(&Applied::UnderWay));
                Ok((found, routed_messages))
            });
            let found;
            (found, routed_messages) = match step.await {
                Ok(step) => step,
                Err(error) if count == outcomes.len() => return Err(error),
                // What was delivered keeps its outcome.
                Err(error) => (vec![Applied::Failed(error); count], Vec::new()),
            };
            let open = outcomes.iter_mut().filter(|outcome| **outcome == Applied::UnderWay);
            open.zip(found).for_each(|(outcome, found)| *outcome = found);
            if routed_messages.len() < count {
                last_progress = Instant::now();
            }
            // The longer a turn has taken, the less it matters how soon its end is noticed.
            if routed_messages.is_empty() || !self.pause(last_progress.elapsed() / 4, started).await {
                return Ok(outcomes);
            }
        }
    }

    /// False if the round has ended.
    async fn pause(&self, span: Duration, started: Instant) -> bool {
        let until = Instant::now() + span;
        loop {
            tokio::time::sleep(SHORTEST_PAUSE).await;
            let round = if self.wakeups.is_woken(JobName::SpoolIngest) { SHORTEST_ROUND } else { ROUND };
            if started.elapsed() > round || self.run.pass().env.must_stop() {
                return false;
            } else if Instant::now() >= until {
                return true;
            }
        }
    }
}
