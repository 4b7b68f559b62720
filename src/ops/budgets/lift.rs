//! `lift`: ends a budget's pause for the rest of its period.

use serde::Serialize;

use super::{Counted, file, next_pauses};
use crate::base::{Error, Result};
use crate::jobs::Pass;
use crate::model::Timestamp;
use crate::model::ids::fold;
use crate::ops::{Located, Runner, locate};
use crate::policy::Session;
use crate::policy::budgets::{Account, Tally};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Lifted {
    /// `None` if a budget was named.
    pub session: Option<Account>,
    /// Empty if it was not paused.
    pub lifted: Vec<LiftedPause>,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct LiftedPause {
    pub budget: String,
    /// The end of its period.
    pub until: Timestamp,
}

/// `target` is a budget's name, or else a session's key. It needs no daemon, and no gateway.
pub fn lift(runner: &Runner, target: &str, dry_run: bool) -> Result<Lifted> {
    if !dry_run {
        runner.own_directory()?;
    }
    runner.read("lift", |pass| {
        let (env, Counted { tallies, .. }) = (pass.env, Counted::read(runner, pass)?);
        let (session, covering) = match tallies.iter().find(|tally| fold(&tally.budget.name) == fold(target)) {
            Some(named) => (None, vec![named]),
            None => find_session(pass, &tallies, target).map(|(account, covering)| (Some(account), covering))?,
        };
        let mut lifted = Vec::new();
        file::update(env, dry_run, |written| {
            // A pause that is due counts too, or the worker's next look would make it.
            let mut pauses = next_pauses(env, &tallies, &written);
            for tally in covering {
                if session.as_ref().map_or_else(|| pauses.has_pause(tally), |account| pauses.refuses(tally, account)) {
                    pauses.lift(tally, session.as_ref());
                    lifted.push(LiftedPause { budget: tally.budget.name.clone(), until: tally.period.end });
                }
            }
            Ok(next_pauses(env, &tallies, &pauses))
        })?;
        Ok(Lifted { session, lifted, dry_run })
    })
}

/// With the budgets that may have paused it. A deleted session's key can be paused too.
fn find_session<'a>(pass: Pass, tallies: &'a [Tally<'a>], typed: &str) -> Result<(Account, Vec<&'a Tally<'a>>)> {
    let Located { store, key } = locate(pass, typed)?;
    let account = Account::of(&store.agent, &key);
    let written = file::read(&pass.env.directory.paths)?;
    // A store that cannot be read must not keep anyone paused.
    let stored = pass.env.catalog(&store).session(&key);
    let is_named = |tally: &Tally| {
        tally.accounts.contains_key(&account) || (!tally.budget.together && written.refuses(tally, &account))
    };
    if matches!(stored, Ok(None)) && !tallies.iter().any(is_named) {
        return Err(Error::failed(format!(
            "there is no budget named {typed:?}, and no session {key}; `sessionwarden status` shows what is paused"
        )));
    }
    let session = stored.ok().flatten().unwrap_or_else(|| Session { key, ..Session::default() });
    let covers = |tally: &&Tally| is_named(tally) || tally.payer_for(&store.agent, &session).is_some();
    let covering = tallies.iter().filter(covers).collect();
    Ok((account, covering))
}
