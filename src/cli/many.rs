//! For a command that changes many sessions: the question beforehand, and how far it has come.

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::{App, logging, output};
use crate::apply::progress::{Stage, Tally};
use crate::base::text::count;
use crate::base::{Error, Result};

/// Where no bar can be drawn, as in a log file, a line comes this often.
const LINE_EVERY: Duration = Duration::from_secs(5);

/// Lists `plan` on standard error, and fails unless the operator then answers yes.
pub fn confirm(plan: impl IntoIterator<Item = String>, question: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(Error::usage(
            "there is no terminal to ask on; see what would change with --dry-run, then add --yes",
        ));
    }
    plan.into_iter().for_each(|line| output::warn_item("  ", line));
    output::ask(question)
}

/// On standard error, with an estimate of the time left. Drop it before printing the result.
pub struct Progress {
    doing: &'static str,
    bar: ProgressBar,
    last_line_at: Cell<Instant>,
}

impl Progress {
    /// `doing` is a word such as "Restoring".
    pub fn new(doing: &'static str) -> Result<Self> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left").map_err(Error::failed)?;
        let bar = if logging::is_json() { ProgressBar::hidden() } else { ProgressBar::no_length() };
        Ok(Self { doing, bar: bar.with_style(style).with_message(doing), last_line_at: Cell::new(Instant::now()) })
    }

    pub fn show(&self, done: usize, total: usize) {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        if self.bar.is_hidden() && (1..total).contains(&done) && self.last_line_at.get().elapsed() >= LINE_EVERY {
            self.last_line_at.set(Instant::now());
            output::warn(format!("{}: {done} of {total}, about {} left", self.doing, HumanDuration(self.bar.eta())));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Shows how far a command's deletions have come. Drop it before printing the result.
pub struct Deletions(Arc<Mutex<Option<ShownStage>>>);

struct ShownStage {
    stage: Stage,
    done: usize,
    progress: Progress,
}

impl Deletions {
    pub fn watch(app: &App) -> Self {
        let shown = Arc::new(Mutex::new(None));
        let its_shown = Arc::clone(&shown);
        app.runner.control.progress.watch(move |stage, tally| show_stage(&mut its_shown.lock(), stage, tally));
        Self(shown)
    }
}

impl Drop for Deletions {
    fn drop(&mut self) {
        self.0.lock().take();
    }
}

fn show_stage(shown: &mut Option<ShownStage>, stage: Stage, Tally { done, total }: Tally) {
    let ended = shown.take_if(|shown| shown.stage != stage).map(|ended| (ended.stage, ended.done));
    if let Some((Stage::Archiving, archived @ 1..)) = ended {
        output::warn(format!(
            "The gateway no longer lists {}, archived ahead of deletion. If the deleting is cut short, run this again.",
            count(archived, "session")
        ));
    }
    if let Some(shown) = shown {
        shown.done = done;
        shown.progress.show(done, total);
    } else if total > 1
        && let Ok(progress) = Progress::new(if stage == Stage::Archiving { "Archiving" } else { "Deleting" })
    {
        progress.show(done, total);
        // What was done before the bar began says nothing of the pace.
        progress.bar.reset_eta();
        *shown = Some(ShownStage { stage, done, progress });
    }
}
