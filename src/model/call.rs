//! A transcript as a row of calls to a model: what each cost, and what started its turn.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use super::event::{Event, EventKind, Message, is_in_users_role, is_tool_output};
use super::key::Kind;
use super::spend::Spend;
use super::time::DAY;
use super::utterance::{Speaker, Utterance};
use super::{Timestamp, fingerprint};

/// An id of this length is random, so that no two calls have it by chance.
const RANDOM_ID_BYTES: usize = 16;

/// What started a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Trigger {
    Person,
    Heartbeat,
    Cron,
    /// A hook, another session, or some other prompt of the gateway's.
    #[default]
    Other,
}

/// One of the gateway's cron jobs.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: String,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    pub trigger: Trigger,
    /// The time of its prompt.
    pub began_at: Option<Timestamp>,
    /// A job that only wakes a session leaves no word of which it is. Boxed, as the daemon keeps a turn for each session.
    pub job: Option<Box<Job>>,
}

/// One answer of a model. Its spend is empty if it failed, or if the provider reports none.
pub struct Call<'a> {
    pub at: Timestamp,
    pub spend: Spend,
    pub turn: &'a Turn,
    /// The same for all calls of one turn.
    pub turn_id: u64,
    /// It may have come with the transcript, as a fork's first calls do.
    pub is_inherited: bool,
    /// The transcript's branches show it to be a copy. See [`Self::id_if_undated`].
    pub is_known_copy: bool,
    own_time: Option<Timestamp>,
    run_id: Option<Cow<'a, str>>,
    id_if_undated: Option<Cow<'a, str>>,
    message: Message<'a>,
}

impl Call<'_> {
    /// As `provider/model`.
    pub fn model(&self) -> Option<String> {
        self.message.model()
    }

    /// Its event's id, if the message has no time of its own. Then nothing in a rewrite's copy says that it is one.
    pub fn id_if_undated(&self) -> Option<&str> {
        self.id_if_undated.as_deref()
    }

    /// The time in the message itself, which each copy keeps.
    pub fn own_time(&self) -> Option<Timestamp> {
        self.own_time
    }

    /// The same in each copy of it. A copy may have another event id, event time and run id, and an import renames
    /// providers.
    fn fingerprint(&self) -> u64 {
        let of_text = || self.message.content().texts().fold(0, |before, text| fingerprint((before, text)));
        let answer = self.message.response_id().map_or_else(of_text, fingerprint);
        fingerprint((
            self.own_time.unwrap_or(self.at),
            &self.id_if_undated,
            answer,
            self.spend.tokens,
            self.spend.output,
        ))
    }

    fn has_random_id(&self) -> bool {
        [&self.run_id, &self.message.response_id()].into_iter().flatten().any(|id| id.len() >= RANDOM_ID_BYTES)
    }
}

/// Takes one transcript's events in order, and holds none of their text.
#[derive(Clone, Debug, Default)]
pub struct CallReader {
    /// How many resets it has passed.
    pub resets: u32,
    /// How many events were not JSON objects.
    pub damaged: u32,
    /// The kind of automation whose session this is.
    automation: Option<Kind>,
    /// The job whose session this is.
    job_id: Option<Box<str>>,
    skips_prompts: bool,
    began_at: Option<Timestamp>,
    is_fork: bool,
    turn: Turn,
    prompt: u64,
}

impl CallReader {
    pub fn new(automation: Option<Kind>, job_id: Option<&str>) -> Self {
        let mut reader = Self { automation, job_id: job_id.map(Into::into), ..Self::default() };
        reader.turn = reader.turn_of_session(None);
        reader
    }

    /// Quicker, for a caller that asks for no call's turn.
    pub fn without_turns() -> Self {
        Self { skips_prompts: true, ..Self::default() }
    }

    pub fn is_prompt(json: &str) -> bool {
        let message = Event::parse(json).and_then(|event| event.message());
        message.is_some_and(|message| message.role().as_deref() == Some("user"))
    }

    pub fn read<'a>(&'a mut self, json: &'a str) -> Option<Call<'a>> {
        if is_tool_output(json.as_bytes()) || (self.skips_prompts && is_in_users_role(json.as_bytes())) {
            return None;
        }
        let Some(event) = Event::parse(json) else {
            self.damaged += 1;
            return None;
        };
        let Some(message) = event.message() else {
            match event.kind() {
                EventKind::Header => (self.began_at, self.is_fork) = (event.at(), event.names_parent_session()),
                EventKind::Reset => self.resets += 1,
                _ => {}
            }
            return None;
        };
        match message.role().as_deref() {
            Some("assistant") => self.call(&event, message),
            Some("user") if !self.skips_prompts => {
                let (own_time, at) = (message.own_time(), message.said_at(&event));
                self.prompt = own_time.map_or_else(|| fingerprint((event.id(), at)), fingerprint);
                self.turn = self.turn_of_prompt(message, at);
                None
            }
            _ => None,
        }
    }

    fn call<'a>(&'a self, event: &Event<'a>, message: Message<'a>) -> Option<Call<'a>> {
        let spend = message.usage();
        if spend.is_empty() && message.is_gateways_own() {
            return None;
        }
        let at = message.said_at(event).or(self.turn.began_at).or(self.began_at).unwrap_or_default();
        let (own_time, run_id) = (message.own_time(), message.run_id());
        let id_if_undated = event.id().filter(|_| own_time.is_none());
        Some(Call {
            turn_id: fingerprint((self.prompt, &run_id)),
            is_inherited: self.is_fork || Some(at) < self.began_at,
            is_known_copy: false,
            turn: &self.turn,
            at,
            spend,
            own_time,
            run_id,
            id_if_undated,
            message,
        })
    }

    /// For a turn of which only the session's key tells.
    fn turn_of_session(&self, began_at: Option<Timestamp>) -> Turn {
        let trigger = match self.automation {
            Some(Kind::Cron) => Trigger::Cron,
            Some(Kind::Heartbeat) => Trigger::Heartbeat,
            _ => Trigger::Other,
        };
        Turn {
            trigger,
            began_at,
            job: self.job_id.as_deref().map(|id| Box::new(Job { id: id.to_owned(), name: None })),
        }
    }

    fn turn_of_prompt(&self, message: Message, began_at: Option<Timestamp>) -> Turn {
        let started_by = |trigger| Turn { trigger, began_at, job: None };
        if message.is_from_recorded_person() {
            return started_by(Trigger::Person);
        }
        let said = Utterance::of_message(message, began_at);
        match said.speaker {
            // Hooks and sub-agents get their prompts in a user's role, and with no sender.
            Speaker::Person if self.automation.is_none() || said.sender.id.is_some() => started_by(Trigger::Person),
            Speaker::Gateway if said.is_heartbeat() => started_by(Trigger::Heartbeat),
            // The gateway runs a hook as it runs a job, and may word its prompt alike.
            Speaker::Gateway if said.is_cron_prompt() && self.automation != Some(Kind::Hook) => {
                let named = said.message.prompt_prefix().and_then(|prefix| job_in(&prefix));
                let job = named.or_else(|| job_in(&said.words)).or_else(|| self.turn_of_session(None).job);
                Turn { job, ..started_by(Trigger::Cron) }
            }
            _ => self.turn_of_session(began_at),
        }
    }
}

/// From the `[cron:ID NAME]` with which a job's prompt begins.
fn job_in(prompt: &str) -> Option<Box<Job>> {
    let line = prompt.trim_start().strip_prefix("[cron:")?.lines().next()?;
    let inside = line.split_once("] ").map(|(inside, _)| inside).or_else(|| line.strip_suffix(']'))?;
    let (id, name) = inside.split_once(' ').unwrap_or((inside, ""));
    Some(Box::new(Job { id: id.to_owned(), name: super::ids::non_blank(name).map(str::to_owned) }))
}

/// The calls that have been counted, so that no copy is: a rewrite, a fork, a rewind, a restore, a move and an import
/// all make copies. It takes some 16 bytes for each call.
#[derive(Default)]
pub struct Counted {
    by_day: BTreeMap<i64, HashSet<u64, foldhash::fast::FixedState>>,
}

fn day_of(at: Timestamp) -> i64 {
    at.millis().div_euclid(DAY.millis())
}

impl Counted {
    /// True the first time that it sees a call. `owner` names the session whose transcript has it.
    pub fn is_new(&mut self, call: &Call, owner: &str) -> bool {
        let seen = self.by_day.entry(day_of(call.at)).or_default();
        let of_call = call.fingerprint();
        let is_first = seen.insert(of_call);
        // Two sessions can get alike answers at one moment, as when a message goes to several agents.
        let is_new = match call.has_random_id() {
            true => is_first,
            false => seen.insert(fingerprint((of_call, owner))) && (is_first || !call.is_inherited),
        };
        is_new && !call.is_known_copy
    }

    /// Forgets the calls of the days that ended before `at`.
    pub fn forget_before(&mut self, at: Timestamp) {
        self.by_day = self.by_day.split_off(&day_of(at));
    }
}
