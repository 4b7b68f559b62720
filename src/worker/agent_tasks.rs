//! One task for each agent that has work. It ends when the agent has none.
//!
//! Each priority has a queue of its own, so a message never waits behind a reset, nor a reset behind retention. Where two
//! meet at a store, the longer work gives way between its batches.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::apply::Control;
use crate::base::{Error, Result};
use crate::model::AgentId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    Message,
    Reset,
    Upkeep,
}

/// For each priority, how many agents may have a thread at once. Each such thread may hold a store's sessions in memory.
const THREADS: [usize; 3] = [4, 4, 2];
/// For each priority, how many more may have one beside those, to wait for their turn at a gateway. Otherwise two agents
/// with a backlog of deletes would keep every other from starting.
const WAITING_THREADS: usize = 32;
/// Longer than planning takes for most stores, so that few of those threads are started only to plan.
const LONG_WORK: Duration = Duration::from_millis(100);

struct QueuedWork {
    priority: Priority,
    work: Pin<Box<dyn Future<Output = ()> + Send>>,
}

pub struct AgentTasks {
    runtime: Handle,
    tasks: Mutex<HashMap<AgentId, mpsc::UnboundedSender<QueuedWork>>>,
    threads: [Semaphore; 3],
    waiting_threads: [Semaphore; 3],
    control: Arc<Control>,
}

impl AgentTasks {
    /// Call this inside the runtime.
    pub fn new(control: Arc<Control>) -> Arc<Self> {
        Arc::new(Self {
            runtime: Handle::current(),
            tasks: Mutex::default(),
            threads: THREADS.map(Semaphore::new),
            waiting_threads: [WAITING_THREADS; 3].map(Semaphore::new),
            control,
        })
    }

    /// Queues `work` at once. The future gives its result.
    pub fn submit<T, F>(
        self: &Arc<Self>,
        agent: &AgentId,
        priority: Priority,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (reply, result) = oneshot::channel();
        let work = async move { drop(reply.send(work.await)) }
            .instrument(tracing::debug_span!("agent", agent = agent.as_str()));
        let mut tasks = self.tasks.lock();
        let task = tasks.entry(agent.clone()).or_insert_with(|| {
            let (sender, requests) = mpsc::unbounded_channel();
            self.runtime.spawn(Arc::clone(self).serve(agent.clone(), requests));
            sender
        });
        // A request that is lost drops `reply`, which the caller sees.
        let _ = task.send(QueuedWork { priority, work: Box::pin(work) });
        async move { result.await.map_err(|_| Error::failed("an agent's task ended before its work"))? }
    }

    /// Runs `work` on one of the priority's threads.
    pub async fn on_thread<T: Send + 'static>(
        &self,
        priority: Priority,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let thread = self.threads[priority as usize].acquire().await.map_err(Error::failed)?;
        let mut work = std::pin::pin!(super::blocking(work));
        let _waiting_thread = tokio::select! {
            result = &mut work => return result,
            waiting_thread = self.waiting_thread(priority) => waiting_thread?,
        };
        drop(thread);
        work.await
    }

    /// Comes only once the work has lasted a while, and changes are queued for a gateway.
    async fn waiting_thread(&self, priority: Priority) -> Result<SemaphorePermit<'_>> {
        loop {
            tokio::time::sleep(LONG_WORK).await;
            if self.control.pace.has_backlog() {
                return self.waiting_threads[priority as usize].acquire().await.map_err(Error::failed);
            }
        }
    }

    /// For a blocking thread.
    pub fn wait_for<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    async fn serve(self: Arc<Self>, agent: AgentId, mut requests: mpsc::UnboundedReceiver<QueuedWork>) {
        let mut queues: [VecDeque<QueuedWork>; 3] = Default::default();
        let mut in_hand: [Option<tokio::task::Id>; 3] = [None; 3];
        let mut running = JoinSet::new();
        loop {
            for (queue, slot) in queues.iter_mut().zip(&mut in_hand) {
                if slot.is_none()
                    && let Some(request) = queue.pop_front()
                {
                    *slot = Some(running.spawn(request.work).id());
                }
            }
            if running.is_empty() {
                // Under the lock that `submit` holds, so that no request comes in between.
                let mut tasks = self.tasks.lock();
                if requests.is_empty() {
                    tasks.remove(&agent);
                    return;
                }
            }
            tokio::select! {
                Some(request) = requests.recv() => queues[request.priority as usize].push_back(request),
                Some(ended) = running.join_next_with_id() => {
                    let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
                    in_hand = in_hand.map(|slot| slot.filter(|own| *own != id));
                }
            }
        }
    }
}
