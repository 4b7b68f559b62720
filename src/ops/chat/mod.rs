//! `chat`: answers `/warden` or `/resume`, as the plugin hands them over.
//!
//! A command that arrives as plain text keeps its own session busy until it is answered. So a change takes two calls.
//! The first decides, and returns an [`Action`] with its answer. The plugin then calls again with that action, for as
//! long as the worker says to try later.

mod actions;
mod budgets;
mod resume;
mod status;

use serde::{Deserialize, Serialize};

pub use actions::Action;

use super::alerts::owners;
use super::{Located, Runner, locate};
use crate::base::hints::as_typed;
use crate::base::text::printable;
use crate::base::{Error, ErrorKind, Result};
use crate::gateway::{StateDir, paired_senders};
use crate::jobs::Pass;
use crate::model::markup::{excerpt, literal};
use crate::model::{AgentId, ids};
use crate::policy::admission::{SenderList, comparable};
use crate::policy::audit::dm_reach;
use crate::policy::chat::{Asker, Name, Refusal, Wish};
use crate::policy::delivery::Address;
use crate::policy::person::Person;

/// Of an error that is quoted.
const ERROR_CHARS: usize = 400;
const WARDEN_HELP: &str = "`/warden` shows the status and the findings.\n\
    `/warden reset` starts a new conversation.\n\
    `/warden restore` undoes a reset, an archiving or a deletion.\n\
    `/warden lift` ends a budget's pause.\n\
    Add a session's key to change another than this chat's.";
const RESUME_HELP: &str = "`/resume` lists the earlier conversations, and `/resume 1` goes back to the latest.";

/// In the gateway's own words for a command's context.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    command: Name,
    #[serde(default)]
    args: String,
    channel: String,
    #[serde(default)]
    account_id: String,
    #[serde(default)]
    sender_id: String,
    #[serde(default)]
    is_authorized_sender: bool,
    #[serde(default)]
    from: String,
    agent_id: Option<String>,
    #[serde(default)]
    session_key: String,
    /// From the answer to the first call.
    action: Option<Action>,
    /// The plugin calls no more, so even a passing obstacle is put into words.
    #[serde(default)]
    is_last_try: bool,
}

#[derive(Serialize)]
pub struct Answer {
    /// Markdown.
    pub text: String,
    pub action: Option<Action>,
    /// The chat's address, for the action's result. On some channels a command's own `to` names the bot.
    pub to: Option<String>,
}

impl Answer {
    fn of(text: impl Into<String>) -> Self {
        Self { text: text.into(), action: None, to: None }
    }
}

/// One command, from someone who may give it.
#[derive(Clone, Copy)]
struct Asked<'a> {
    runner: &'a Runner,
    /// For the chat's agent.
    pass: Pass<'a>,
    asker: &'a Asker<'a>,
    /// The chat's session.
    own: &'a Located,
}

/// It fails only if the configs cannot be read, so that nobody is known to be the owner, or to have the plugin try later.
pub fn chat(runner: &Runner, request: &Request) -> Result<Answer> {
    let agent = request.agent_id.as_deref().and_then(ids::named_agent);
    runner.read("chat", |pass| {
        let (pass, directory) = (Pass { agent: agent.as_ref(), ..pass }, pass.env.directory);
        if !directory.worker.chat_commands {
            return Ok(Answer::of("Chat commands are turned off (`chat.commands` in sessionwarden's settings)."));
        }
        let person = Person::parse(&format!("{}:{}", request.channel, request.sender_id), &directory.settings.routing);
        let (Ok(person), Some(key)) = (person, ids::non_blank(&request.session_key)) else {
            return Ok(Answer::of("This chat does not say who is asking, or for which session. Nothing was done."));
        };
        let own = locate(pass, key)?;
        let asker = Asker {
            is_owner: owners(directory).includes(&person.channel, &person.id),
            is_authorised: request.is_authorized_sender,
            account: ids::account_id(&request.account_id),
            from: &request.from,
            key: &own.key,
            person,
        };
        let asked = Asked { runner, pass, asker: &asker, own: &own };
        let answer = match &request.action {
            Some(action) => asked.carry_out(action).map(Answer::of),
            None => asked.answer(request.command, Wish::parse(request.command, &request.args)),
        };
        let may_try_again = request.action.is_some() && !request.is_last_try;
        match answer {
            Err(error) if error.kind != ErrorKind::TryLater || !may_try_again => Ok(asked.failure(&error)),
            answer => answer,
        }
    })
}

impl Asked<'_> {
    fn answer(self, name: Name, wish: Wish) -> Result<Answer> {
        let directory = self.pass.env.directory;
        let paired = paired_senders(directory, &self.asker.person.channel, &self.asker.account);
        let paired = paired.inspect_err(log).unwrap_or_default();
        let is_own_session = || self.is_own_session().inspect_err(log).unwrap_or(false);
        if let Some(refusal) = self.asker.refusal((name, wish), &directory.settings, &paired, is_own_session) {
            return Ok(Answer::of(self.explain(refusal, directory)));
        }
        match wish {
            Wish::Status => self.status().map(Answer::of),
            Wish::Reset(key) => self.plan_reset(key),
            Wish::Restore(key) => self.plan_restore(key),
            Wish::Lift(target) => self.lift(target).map(Answer::of),
            Wish::List(page) => self.list(page).map(Answer::of),
            Wish::Resume(number) => self.plan_resume(number),
            Wish::Help => Ok(Answer::of(if name == Name::Warden { WARDEN_HELP } else { RESUME_HELP })),
        }
    }

    /// Nobody else can write in the chat's session, and nobody else did.
    fn is_own_session(self) -> Result<bool> {
        let (env, directory) = (self.pass.env, self.pass.env.directory);
        let reach = dm_reach(&directory.settings, |channel, account| {
            let anyone = |_| SenderList::of(vec!["*".into()]);
            paired_senders(directory, channel, account).inspect_err(log).unwrap_or_else(anyone)
        });
        Ok(!self.asker.is_open_to_others(&directory.settings, &reach)
            && env.catalog(&self.own.store).is_only_of(&self.asker.person, &self.own.key)?)
    }

    fn explain(self, refusal: Refusal, directory: &StateDir) -> String {
        let why = match refusal {
            Refusal::NotAllowed => return "You are not allowed to use this command.".into(),
            Refusal::OnlyInPrivate => return "Others can read this chat. Send that in a direct chat with me.".into(),
            Refusal::OnlyOwner => "Only the owner can use `/warden`.",
            Refusal::SharedSession => {
                "Other people can or did write in this session, so only the owner can use `/resume` here."
            }
        };
        if !owners(directory).is_empty() {
            return why.into();
        }
        let id = literal(&format!("{}:{}", self.asker.person.channel, self.asker.person.id));
        format!(
            "{why} No owner is named yet. If this bot is yours, add {id} to `commands.ownerAllowFrom` in its config."
        )
    }

    fn failure(self, error: &Error) -> Answer {
        log(error);
        Answer::of(if self.asker.may_see_all() {
            format!("That did not work: {}", excerpt(&as_typed(&error.to_string()), ERROR_CHARS))
        } else if error.kind == ErrorKind::TryLater {
            "That cannot be done right now. Try again later; the gateway's log has the cause.".into()
        } else {
            "That did not work. The gateway's log has the cause.".into()
        })
    }

    /// The session's stored route, if that leads to this chat and not to another that shares the session.
    fn address(self) -> Result<Option<String>> {
        let (catalog, channel) = (self.pass.env.catalog(&self.own.store), &self.asker.person.channel);
        let entry = catalog.transcripts_of(&[&self.own.key])?.entry(&catalog.snapshot()?, &self.own.key)?;
        let leads_here = |route: &Address| {
            route.channel == *channel && comparable(channel, route.peer_id()) == comparable(channel, self.asker.from)
        };
        Ok(entry.as_ref().and_then(Address::of_entry).filter(leads_here).map(|route| route.to))
    }

    fn is_own(self, agent: &AgentId, key: &str) -> bool {
        *agent == self.own.store.agent && self.own.key == key
    }
}

/// The plugin passes standard error on to the gateway's log.
fn log(error: &Error) {
    tracing::warn!("{}", printable(&error.to_string()));
}
