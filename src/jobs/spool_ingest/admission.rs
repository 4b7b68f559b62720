//! Decides where a message goes, and whether it may go there.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::apply::{Env, RoutedMessage};
use crate::base::Result;
use crate::gateway::{Router, paired_senders};
use crate::journal::Receipt;
use crate::legacy;
use crate::model::{AgentId, SessionKey, Timestamp, ids};
use crate::policy::admission::{self, SenderList, SenderRights};
use crate::policy::commands;
use crate::policy::delivery::bare_id;
use crate::policy::message::{Chat, Message};
use crate::policy::privacy::{self, Correspondent};
use crate::policy::routing::Route;

pub struct Admission<'a> {
    env: Env<'a>,
    paired: HashMap<(String, String), SenderList>,
    correspondents: HashMap<(AgentId, SessionKey), Vec<Correspondent>>,
    router: Router<'a>,
}

pub struct Admitted {
    pub agent: AgentId,
    pub routed: RoutedMessage,
}

/// A fault, or else either an answer or the reason for setting the message aside.
type Checked<T> = Result<Result<T, String>>;

impl<'a> Admission<'a> {
    pub fn new(env: Env<'a>) -> Self {
        Self { env, paired: HashMap::new(), correspondents: HashMap::new(), router: Router::new(env.directory) }
    }

    pub fn check(&mut self, mut message: Message, receipt: Receipt, now: Timestamp) -> Checked<Admitted> {
        let settings = &self.env.directory.settings;
        if ids::non_blank(&message.text).is_none() {
            return Ok(Err("text is missing or blank; give one".into()));
        }
        let route = match self.router.route(&mut message, now, || receipt.0.to_string())? {
            Ok(route) => route,
            Err(refusal) => return Ok(Err(refusal.into())),
        };
        let mut command = None;
        if let Some(chat) = message.chat() {
            match self.admit(chat, &route)? {
                Ok(sender_rights) => {
                    command =
                        commands::interpret(&settings.commands, settings.rules, chat, sender_rights, &message.text)
                }
                Err(reason) => return Ok(Err(reason)),
            }
        }
        Ok(message.written_at(now).map(|at| Admitted {
            agent: route.agent,
            routed: RoutedMessage { message, receipt, key: route.key, at, command },
        }))
    }

    fn admit(&mut self, chat: &Chat, route: &Route) -> Checked<SenderRights> {
        let (directory, nobody) = (self.env.directory, SenderList::default());
        let mut paired = &nobody;
        if admission::depends_on_pairings(&directory.settings.access_rules, chat) {
            paired = match self.paired.entry((ids::canonical_channel(&chat.channel), chat.account.clone())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    let (channel, account) = slot.key();
                    let senders = paired_senders(directory, channel, account)?;
                    slot.insert(senders)
                }
            };
        }
        match directory.settings.admit(chat, paired) {
            Ok(sender_rights) => Ok(self.keep_apart(chat, route)?.map(|()| sender_rights)),
            Err(reason) => Ok(Err(reason)),
        }
    }

    fn keep_apart(&mut self, chat: &Chat, route: &Route) -> Checked<()> {
        let (env, Some(dm)) = (self.env, route.dm) else { return Ok(Ok(())) };
        let Some(sender) = Correspondent::of(chat).filter(|_| privacy::depends_on_correspondents(chat, dm)) else {
            return Ok(privacy::check(&env.directory.settings, chat, dm, &[]));
        };
        if env.catalog(&env.directory.layout.store(&route.agent)).is_in_postgres() {
            return Ok(Err("who else has written in its session cannot be read from PostgreSQL".into()));
        }
        let known = match self.correspondents.entry((route.agent.clone(), route.key.clone())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(known_correspondents(env, route)?),
        };
        let verdict = privacy::check(&env.directory.settings, chat, dm, known);
        if verdict.is_ok() && !known.contains(&sender) {
            // Before the message is stored, so that no crash can leave it there with its sender unknown.
            env.remember(|journal| journal.add_correspondent(&route.agent, &route.key, &sender))?;
            known.push(sender);
        }
        Ok(verdict)
    }
}

/// Those whom the spool let in, and those whom the gateway did.
fn known_correspondents(env: Env, route: &Route) -> Result<Vec<Correspondent>> {
    let store = env.directory.layout.store(&route.agent);
    let mut known = env.journal.correspondents(&route.agent, &route.key)?;
    if let Some(reader) = env.catalog(&store).database()? {
        known.extend(reader.correspondents(&route.key)?);
    }
    if env.catalog(&store).index_counts() {
        let entry = legacy::read_sessions(&store)?.into_iter().find(|(session, _)| session.key == route.key);
        let origin = entry.and_then(|(_, entry)| {
            entry
                .get::<crate::model::Entry>("origin")
                .or_else(|| entry.get::<crate::model::Entry>("delivery")?.get("origin"))
        });
        known.extend(origin.and_then(|origin| {
            let channel = origin.text("provider")?;
            let peer = bare_id(&channel, &origin.text("from")?).to_owned();
            Some(Correspondent {
                account: ids::account_id(&origin.text("accountId").unwrap_or_default()),
                channel,
                peer,
            })
        }));
    }
    Ok(known)
}
