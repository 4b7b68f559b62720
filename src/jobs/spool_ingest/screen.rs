//! Decides where a message goes, and whether it may go there.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::apply::{Env, Parcel};
use crate::base::Result;
use crate::gateway::{Router, paired_senders};
use crate::journal::Receipt;
use crate::legacy;
use crate::policy::admission::{self, SenderList, Standing};
use crate::policy::delivery::bare_id;
use crate::policy::message::{Chat, Message};
use crate::policy::privacy::{self, Correspondent};
use crate::policy::routing::Route;
use crate::policy::{Millis, commands, ids};

pub struct Screen<'a> {
    env: Env<'a>,
    /// Whether to remember in the journal who has been let in.
    remember: bool,
    paired: HashMap<(String, String), SenderList>,
    correspondents: HashMap<(String, String), Vec<Correspondent>>,
    router: Router<'a>,
}

/// A fault, or else either an answer or the reason for setting the message aside.
type Screened<T> = Result<Result<T, String>>;

impl<'a> Screen<'a> {
    pub fn new(env: Env<'a>, remember: bool) -> Self {
        Self { env, remember, paired: HashMap::new(), correspondents: HashMap::new(), router: Router::new(env.site) }
    }

    pub fn screen(&mut self, mut message: Message, receipt: Receipt, now: Millis) -> Screened<(String, Parcel)> {
        let settings = &self.env.site.settings;
        if ids::non_blank(&message.text).is_none() {
            return Ok(Err("text is missing or blank; give one".into()));
        }
        let route = match self.router.route(&mut message, now, || receipt.0.to_string())? {
            Ok(route) => route,
            Err(reason) => return Ok(Err(reason)),
        };
        let mut command = None;
        if let Some(chat) = message.chat() {
            match self.admit(chat, &route)? {
                Ok(standing) => command = commands::interpret(settings, chat, standing, &message.text),
                Err(reason) => return Ok(Err(reason)),
            }
        }
        Ok(message.written_at(now).map(|at| (route.agent, Parcel { message, receipt, key: route.key, at, command })))
    }

    fn admit(&mut self, chat: &Chat, route: &Route) -> Screened<Standing> {
        let (site, nobody) = (self.env.site, SenderList::default());
        let pairs = admission::depends_on_pairings(&site.settings.doors, chat);
        let paired =
            match pairs.then(|| self.paired.entry((ids::canonical_channel(&chat.channel), chat.account.clone()))) {
                None => &nobody,
                Some(Entry::Occupied(known)) => known.into_mut(),
                Some(Entry::Vacant(slot)) => {
                    let senders = paired_senders(site, &slot.key().0, &slot.key().1)?;
                    slot.insert(senders)
                }
            };
        match admission::admit(&site.settings, chat, paired) {
            Ok(standing) => Ok(self.keep_apart(chat, route)?.map(|()| standing)),
            Err(reason) => Ok(Err(reason)),
        }
    }

    fn keep_apart(&mut self, chat: &Chat, route: &Route) -> Screened<()> {
        let (env, Some(dm)) = (self.env, route.dm) else { return Ok(Ok(())) };
        let Some(sender) = Correspondent::of(chat).filter(|_| privacy::depends_on_correspondents(chat, dm)) else {
            return Ok(privacy::check(&env.site.settings, chat, dm, &[]));
        };
        let known = match self.correspondents.entry((route.agent.clone(), route.key.clone())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(known_correspondents(env, route)?),
        };
        let verdict = privacy::check(&env.site.settings, chat, dm, known);
        if verdict.is_ok() && !known.contains(&sender) {
            // Before the message is stored, so that no crash can leave it there with its sender unknown.
            if self.remember {
                env.journal.add_correspondent(&route.agent, &route.key, &sender)?;
            }
            known.push(sender);
        }
        Ok(verdict)
    }
}

/// Those whom the spool let in, and those whom the gateway did.
fn known_correspondents(env: Env, route: &Route) -> Result<Vec<Correspondent>> {
    let store = env.site.layout.store(&route.agent);
    let mut known = env.journal.correspondents(&route.agent, &route.key)?;
    if let Some(reader) = env.catalog(&store).database()? {
        known.extend(reader.correspondents(&route.key)?);
    }
    if env.catalog(&store).index_counts() {
        let entry = legacy::read_sessions(&store)?.into_iter().find(|(session, _)| session.key == route.key);
        let origin = entry.and_then(|(_, entry)| {
            entry
                .get::<crate::policy::Entry>("origin")
                .or_else(|| entry.get::<crate::policy::Entry>("delivery")?.get("origin"))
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
