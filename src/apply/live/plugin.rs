//! The calls of the plugin, which changes a session only if it is idle and as the worker last saw it.

use std::time::Instant;

use super::Live;
use crate::apply::Applied;
use crate::base::{Error, Result};
use crate::gateway::rpc::calls::Call;
use crate::gateway::rpc::plugin_calls::{IfIdle, NotDone};
use crate::policy::live::Plugin;

impl Live<'_> {
    pub(super) fn has_plugin(&self) -> Result<bool> {
        Ok(self.gateway.plugin(self.env.directory)? == Plugin::Ready)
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
            if answer.has_turns != Some(false) {
                self.env.control.pace.resets_and_archivings.pause_after(began.elapsed());
            }
            return Ok(Applied::Done);
        }
        match answer.reason {
            Some(NotDone::Busy) => {
                Ok(Applied::Busy("it has a message on its way, a run in progress or a live sub-agent".into()))
            }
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
