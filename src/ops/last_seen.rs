//! Keeps track of when the gateway was last seen, in a long job and between jobs, since `gateway.grace` counts from then.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::{Clock, Result};
use crate::gateway::StateDir;
use crate::journal::Journal;
use crate::model::{Span, Timestamp};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// While the gateway runs, the journal is told this often in each `gateway.grace`, in case we are killed with it.
const RECORDS_PER_GRACE: i64 = 4;

#[derive(Default)]
struct Sightings {
    /// The latest, unless the journal has it.
    unrecorded: Option<Timestamp>,
    recorded: Option<Timestamp>,
    grace: Span,
}

impl Sightings {
    fn record(&mut self, journal: &Journal) -> Result<()> {
        if let Some(at) = self.unrecorded {
            journal.note_gateway_running(at)?;
            self.recorded = self.unrecorded.take();
        }
        Ok(())
    }

    fn is_record_due(&self, gateway_runs: bool) -> bool {
        let is_recent = |at: Timestamp| {
            self.recorded.is_some_and(|recorded| (at - recorded).abs() < self.grace / RECORDS_PER_GRACE)
        };
        self.unrecorded.is_some_and(|at| !gateway_runs || !is_recent(at))
    }
}

/// A thread that probes the gateway's locks until this is dropped.
pub struct LastSeen {
    sightings: Arc<Mutex<Sightings>>,
    clock: Clock,
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl LastSeen {
    pub fn start(directory: &StateDir, clock: &Clock) -> Self {
        let sightings = Arc::new(Mutex::new(Sightings { grace: directory.worker.grace, ..Sightings::default() }));
        let (stop, stopped) = mpsc::channel();
        let (locks, journal) = (directory.gateway.locks.clone(), directory.paths.journal());
        let (shared, its_clock) = (Arc::clone(&sightings), clock.clone());
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                let mut sightings = shared.lock();
                let now = its_clock.now();
                let gateway_runs = locks.show_a_gateway().unwrap_or(false);
                if gateway_runs {
                    sightings.unrecorded = Some(now);
                }
                if sightings.is_record_due(gateway_runs) && journal.exists() {
                    // After a fault the sighting is kept, and the next job records it or reports the fault.
                    let _ = Journal::open(&journal).and_then(|journal| sightings.record(&journal));
                }
            }
        });
        Self { sightings, clock: clock.clone(), stop, thread: Some(thread) }
    }

    /// Looks once more, and brings the journal up to date. Call it at the start and the end of a job.
    pub fn record(&self, directory: &StateDir, journal: &Journal) -> Result<()> {
        let (mut sightings, gateway) = (self.sightings.lock(), &directory.gateway);
        sightings.grace = directory.worker.grace;
        // A gateway may be known only by its lease or its port.
        if (gateway.running && (gateway.file_backed || gateway.doubt.is_some())) || gateway.locks.show_a_gateway()? {
            sightings.unrecorded = Some(self.clock.now());
        }
        sightings.record(journal)
    }
}

impl Drop for LastSeen {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        self.thread.take().map(JoinHandle::join);
    }
}
