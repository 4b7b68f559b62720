//! `explain` promises nothing on behalf of a worker that is not running.

#[derive(Clone, Copy)]
pub(super) struct Worker {
    pub is_running: bool,
}

impl Worker {
    /// `verb` is a regular one, in its plain form.
    pub fn does(self, verb: &str) -> String {
        if self.is_running { format!("the worker {verb}s") } else { format!("a worker, if one ran, would {verb}") }
    }

    /// As [`Self::does`], to begin a sentence.
    pub fn does_first(self, verb: &str) -> String {
        if self.is_running { format!("The worker {verb}s") } else { format!("A worker, if one ran, would {verb}") }
    }

    pub fn next_pass(self) -> &'static str {
        if self.is_running { "The worker's next pass" } else { "No worker is running; once one does, its first pass" }
    }

    /// Follows what is due.
    pub fn does_it(self) -> &'static str {
        if self.is_running { "The worker does it." } else { "That waits for a worker, and none is running." }
    }
}
