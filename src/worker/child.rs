//! The daemon as the gateway's child, which `plugin/worker.js` starts, and starts again whenever it ends.
//!
//! It ends when its standard input closes, as that does however the gateway ends. It also ends for a daemon of the
//! user's. Its next start then stands by until that one has gone.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::Builder;
use std::time::Duration;

use nix::sys::signal::{Signal, raise};

use crate::apply::lock::{self, CHILD_ENDS_WITHIN};
use crate::base::Result;
use crate::config::Paths;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The gateway's end of standard input. Nothing is ever sent; the channel only closes.
struct Parent(Receiver<()>);

impl Parent {
    fn watch() -> Result<Self> {
        let (alive, ended) = mpsc::channel();
        Builder::new().name("stdin".into()).spawn(move || {
            // An error, too, means that nobody is there.
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            drop(alive);
        })?;
        Ok(Self(ended))
    }

    /// False if the gateway ends first.
    fn outlasts(&self, is_over: impl Fn() -> bool) -> bool {
        while !is_over() {
            if self.0.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Disconnected) {
                return false;
            }
        }
        true
    }
}

/// Calls `run_daemon` once no other daemon runs, and stops that when it is time to.
pub fn run_as_child(paths: Paths, run_daemon: impl FnOnce() -> Result<()>) -> Result<()> {
    let parent = Parent::watch()?;
    let is_free = || !lock::is_users_daemon_there(&paths) && !lock::is_daemon_running(&paths);
    if !is_free() {
        tracing::info!("another daemon looks after this gateway, so the gateway's own stands by until that ends");
        // The other may be `uninstall`, after which 2026.8 keeps the plugin loaded until it restarts.
        let is_installed = || std::env::current_exe().is_ok_and(|program| program.exists());
        if !parent.outlasts(is_free) || !is_installed() {
            return Ok(());
        }
    }
    Builder::new().name("parent".into()).spawn(move || {
        if parent.outlasts(|| lock::is_users_daemon_there(&paths)) {
            tracing::info!("giving way to a daemon that you run");
        } else {
            tracing::info!("the gateway has ended, and so does its worker");
        }
        end_daemon();
    })?;
    run_daemon()
}

/// As a service manager would: SIGTERM, and no more than a short wait for the work in hand. The next daemon recovers.
fn end_daemon() {
    if raise(Signal::SIGTERM).is_ok() {
        std::thread::sleep(CHILD_ENDS_WITHIN);
    }
    tracing::error!("the work in hand did not end in time, and is left to the next daemon");
    std::process::exit(75);
}
