//! The changes that a chat can ask for: checked for the first answer, and made afterwards.

use serde::{Deserialize, Serialize};

use super::{Answer, Asked, ERROR_CHARS, log};
use crate::apply;
use crate::base::hints::as_typed;
use crate::base::{Error, Result};
use crate::model::markup::{excerpt, literal};
use crate::model::{AgentId, ConversationId, SessionKey};
use crate::ops::{Located, locate, no_such_session, reset, restore};
use crate::policy::plan::{self, Ages, NoReset, NoRestore, RestoreRequest};
use crate::policy::step::Restoring;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    agent_id: AgentId,
    key: SessionKey,
    change: Change,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Change {
    Reset,
    Restore,
    Resume(ConversationId),
}

impl Asked<'_> {
    pub(super) fn plan_reset(self, typed: Option<&str>) -> Result<Answer> {
        let (env, target) = (self.pass.env, self.target(typed)?);
        let (key, name) = (&target.key, self.name(&target.store.agent, &target.key));
        let Some(session) = env.catalog(&target.store).session(key)? else {
            return if typed.is_some() {
                Err(no_such_session(key))
            } else {
                Ok(Answer::of("This chat has no session yet."))
            };
        };
        match plan::reset_now(&session, env.capabilities(), env.now()) {
            Err(NoReset::Archived) => Ok(Answer::of(format!(
                "Nothing was reset: {name} is archived. {} brings it back.",
                self.verb("restore", &target.store.agent, key)
            ))),
            Err(why) if !why.is_passing() => Err(Error::failed(why.describe(key, &env.directory.settings))),
            _ => Ok(self.announce(format!("Resetting {name}…"), &target, Change::Reset)),
        }
    }

    pub(super) fn plan_restore(self, typed: Option<&str>) -> Result<Answer> {
        let (env, target) = (self.pass.env, self.target(typed)?);
        let (key, name) = (&target.key, self.name(&target.store.agent, &target.key));
        let session = env.catalog(&target.store).session(key)?;
        let past = apply::past(env, &target.store, session.as_ref())?;
        let asked = RestoreRequest { key, conversation: None, restoring: Restoring::AllOrNothing, ages: Ages::Renewed };
        match plan::restore(asked, session.as_ref(), &past, env.capabilities(), env.now()) {
            Err(NoRestore::NothingToRestore) => Ok(Answer::of(format!("There is nothing to restore in {name}."))),
            Err(NoRestore::MessagesSinceReset(_)) if self.is_own(&target.store.agent, key) => Ok(Answer::of(
                "Nothing was restored, as this conversation has messages already. `/resume` lists the earlier ones.",
            )),
            Err(why) if !why.is_passing() => Err(Error::failed(why.describe(key))),
            _ => Ok(self.announce(format!("Restoring {name}…"), &target, Change::Restore)),
        }
    }

    pub(super) fn announce(self, text: String, target: &Located, change: Change) -> Answer {
        let action = Action { agent_id: target.store.agent.clone(), key: target.key.clone(), change };
        Answer { text, action: Some(action), to: self.address().inspect_err(log).unwrap_or_default() }
    }

    pub(super) fn carry_out(self, action: &Action) -> Result<String> {
        let Action { agent_id, key, change } = action;
        let name = self.name(agent_id, key);
        let mut runner = self.runner.clone();
        runner.options.agent = Some(agent_id.clone());
        let (conversation, done) = match change {
            Change::Reset => {
                reset::reset(&runner, &reset::Request { key: key.to_string(), carry: 0, dry_run: false })?;
                let undo = self.verb("restore", agent_id, key);
                return Ok(format!(
                    "Done: {name} has a new conversation. The old one is kept, and {undo} brings it back."
                ));
            }
            Change::Restore => (None, format!("Done: {name} is restored.")),
            Change::Resume(id) => {
                (Some(id.to_string()), "Done: you are back in that conversation. The one that you left is kept.".into())
            }
        };
        let request =
            restore::Request { key: key.to_string(), conversation, restoring: Restoring::AllOrNothing, dry_run: false };
        let restored = restore::restore(&runner, &request)?;
        let flaws = restored.warning.iter().chain(&restored.missing);
        Ok(flaws.fold(done, |text, flaw| format!("{text}\nBut: {}", excerpt(&as_typed(flaw), ERROR_CHARS))))
    }

    fn target(self, typed: Option<&str>) -> Result<Located> {
        locate(self.pass, typed.unwrap_or(&self.own.key))
    }

    pub(super) fn name(self, agent: &AgentId, key: &SessionKey) -> String {
        if self.is_own(agent, key) { "this chat's session".into() } else { literal(key) }
    }

    /// What to send for a verb of `/warden` on this session.
    pub(super) fn verb(self, verb: &str, agent: &AgentId, key: &SessionKey) -> String {
        literal(&format!("/warden {verb} {}", if self.is_own(agent, key) { "" } else { key.as_str() }))
    }
}
