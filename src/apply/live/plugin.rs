//! The calls of the plugin, which changes a session only if it is idle and as the worker last saw it.

use std::time::Instant;

use super::Live;
use crate::apply::{Applied, Env, Report};
use crate::base::{Error, Result};
use crate::gateway::rpc::calls::Call;
use crate::gateway::rpc::plugin_calls::{IfIdle, NotDone};
use crate::policy::live::{Ability, Method};

impl Env<'_> {
    /// Asks the running gateway. One that cannot be reached counts as having no plugin.
    pub fn method(&self, ability: Ability) -> Option<Method> {
        let standing = self.directory.gateway.running.then(|| self.link.standing(self.directory))?;
        standing.ok()?.abilities.method(ability)
    }

    pub fn can(&self, ability: Ability) -> bool {
        self.method(ability).is_some()
    }

    /// Whether such a change needs the plugin now, and the plugin cannot make it.
    pub fn lacks(&self, ability: Ability) -> bool {
        self.directory.gateway.running && !self.can(ability)
    }

    /// `None` if nothing is known to be in the plugin's way.
    pub fn why_lacking(&self, ability: Ability) -> Result<Option<String>> {
        if !self.directory.gateway.running {
            return Ok(None);
        }
        Ok(self.link.standing(self.directory)?.why_not(ability))
    }

    /// Says why `due`, a phrase for `number` changes, is not done. If the gateway cannot be asked, the work is waiting.
    pub fn report_left_undone(&self, ability: Ability, number: usize, due: &str, report: &mut Report) {
        if !self.directory.gateway.running {
            return;
        }
        match self.why_lacking(ability) {
            Ok(why) => {
                let why = why.unwrap_or("the plugin was not ready".into());
                report.leave_undone(number, format!("{due} left to the gateway, as {why}"));
            }
            Err(error) => report.error(&error),
        }
    }
}

impl Live<'_> {
    pub(super) fn method(&self, ability: Ability) -> Result<Option<Method>> {
        Ok(self
            .gateway
            .standing(self.env.directory)?
            .abilities
            .method(ability)
            .filter(|_| self.view.has_whole_entries()))
    }

    pub(super) fn can(&self, ability: Ability) -> Result<bool> {
        Ok(self.method(ability)?.is_some())
    }

    /// For a step whose plan counted on the plugin. A later login can find the gateway without it.
    pub(super) fn planned_method(&self, ability: Ability) -> Result<Method> {
        self.method(ability)?.ok_or_else(plugin_is_gone)
    }

    pub(super) fn if_idle<C: Call<Answer = IfIdle>>(&self, request: &C) -> Result<Applied> {
        Ok(self.answer_if_idle(request)?.0)
    }

    /// With the plugin's answer, if it gave one.
    pub(super) fn answer_if_idle<C: Call<Answer = IfIdle>>(&self, request: &C) -> Result<(Applied, Option<IfIdle>)> {
        let began = Instant::now();
        Ok(match self.call(request)? {
            Ok(answer) => (self.outcome(&answer, began)?, Some(answer)),
            Err(refusal) => (Applied::Failed(Error::failed(format!("{} failed: {refusal}", C::METHOD))), None),
        })
    }

    fn outcome(&self, answer: &IfIdle, began: Instant) -> Result<Applied> {
        if answer.done {
            // A change through the SDK cannot tell. It needs no pause, as it lets a turn go on between its steps.
            if answer.has_turns == Some(true) {
                self.env.control.pace.resets_and_archivings.pause_after(began.elapsed());
            }
            return Ok(Applied::Done);
        }
        match answer.reason {
            Some(NotDone::Busy | NotDone::Interrupted) => {
                Ok(Applied::Busy("it has a message on its way, a run in progress or a live sub-agent".into()))
            }
            Some(NotDone::Working) => Ok(Applied::UnderWay),
            Some(NotDone::Changed | NotDone::Missing) => Ok(Applied::Changed),
            Some(NotDone::Protected) => {
                Ok(Applied::Refused("the plugin leaves this kind of session to the gateway".into()))
            }
            Some(NotDone::Unsupported) | None => {
                Err(Error::try_later("the plugin no longer vouches for this gateway; see `sessionwarden status`"))
            }
        }
    }
}

pub(super) fn plugin_is_gone() -> Error {
    Error::try_later("the plugin is no longer ready; see `sessionwarden status`")
}
