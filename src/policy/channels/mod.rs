//! What each channel's adapter does in its own way. The rest of the code asks for a property, never for a name.

mod table;
pub mod workspaces;

use super::message::PeerKind;

pub const TELEGRAM: &str = "telegram";
/// The Control UI, where the operator writes into any session.
pub const WEBCHAT: &str = "webchat";
pub const WHATSAPP: &str = "whatsapp";

/// The row for a canonical name. Any other name gets the most careful answers.
pub fn named(name: &str) -> &'static Channel {
    table::CHANNELS.iter().find(|channel| channel.name == name).unwrap_or(&table::UNKNOWN)
}

/// Whether OpenClaw or one of its documented plugins has this channel.
pub fn is_known(name: &str) -> bool {
    known_name(name).is_some()
}

pub fn known_name(name: &str) -> Option<&'static str> {
    table::CHANNELS.iter().map(|channel| channel.name).find(|known| *known == name)
}

#[derive(Debug)]
pub struct Channel {
    name: &'static str,
    /// A token in the gateway's environment is enough to start it.
    pub starts_without_config: bool,

    // Session keys.
    /// We can work out every key that it makes. Otherwise a key that we would not make proves nothing.
    pub keys_are_known: bool,
    pub naming: Naming,
    pub dm_scope: OwnDmScope,
    /// The word in the key of every room, whatever kind the message gives.
    pub room_kind: Option<PeerKind>,
    pub threads: Threads,
    /// On a named account, a group's key ends in the thread `<this><account>`.
    pub account_thread: Option<&'static str>,
    /// On an account other than its default one, a DM that no binding matches has a session for that account.
    pub isolates_unbound_accounts: bool,

    // Ids and addresses.
    pub ids: Ids,
    /// What its reply addresses have before the id.
    pub address_prefixes: ByKind,
    pub sender_names: SenderNames,
    pub room_names: RoomNames,
    /// What a DM's label has between the person's name and `id:`.
    pub label_before_id: &'static str,

    // Who is let in, and how the config says so.
    pub admission: Admission,
    /// The spellings of its list of rooms.
    pub room_lists: &'static [&'static str],
    pub room_inheritance: RoomInheritance,
    pub room_entries: RoomEntries,
    /// `direct.<id>` holds the settings of single DMs.
    pub has_dm_entries: bool,
    /// Keys that look like access settings, and that are either evaluated or harmless: of an account, and of a room.
    pub own_account_keys: &'static [&'static str],
    pub own_room_keys: &'static [&'static str],
    /// The keys that make its block an account. `None` goes by the usual words for a credential.
    pub credentials: Option<&'static [&'static str]>,
    pub default_account: DefaultAccount,
    pub group_default: GroupDefault,
    /// An account's `dm` adds to the channel's, where others replace it.
    pub merges_dm_block: bool,
    /// An account's `*` does not widen the channel's list of senders.
    pub channel_list_binds_accounts: bool,
    /// `commands.ownerAllowFrom` lets a guest give commands.
    pub owners_may_command: bool,
    /// The events in the gateway's queue always say which chat they are from.
    pub queue_names_chat: bool,
}

/// How the adapter names a conversation, beyond its peer and thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    Plain,
    /// A group's topic is the peer `<chat>:topic:<n>`, and a DM's is the thread `<chat>:<n>`.
    Topics,
    /// A thread is a room of its own, with the room as its parent.
    ThreadsAreRooms,
    /// A peer has several spellings, and under an install for a whole organisation it includes the workspace.
    Workspaces,
    /// A conversation's id may end in `;messageid=<thread>`.
    ThreadInId,
    /// A DM lies in a room, which a binding can name, and which `dm.sessionScope` can give a session.
    DmsInRooms,
    /// A DM is keyed by its space, not by the person.
    DmsBySpace,
    /// `groupSessionScope` can give each sender or topic of a room a session.
    RoomScopes,
    /// The peer is `<name>:<context>`, and a binding can give the name alone.
    Contexts,
    /// A person is `+<digits>`.
    Phone,
    /// A person is `+<digits>` or `uuid:<id>`.
    PhoneOrUuid,
}

/// Where the adapter overrules `session.dmScope`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnDmScope {
    Nowhere,
    /// It uses `per-account-channel-peer` for the peers that begin with this, which may be empty.
    PerAccountFor(&'static str),
    /// It uses `per-channel-peer` in place of `main`.
    NeverMain,
}

/// Where a thread has a session of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threads {
    Everywhere,
    InRooms,
    /// Not in group chats either.
    InChannels,
    Nowhere,
    /// As `threadReplies` and `dm.threadReplies` say.
    ByThreadReplies,
    /// As `replyToMode` and `replyToModeByChatType` say.
    ByReplyMode,
}

/// The ways in which lists and messages spell one id.
#[derive(Debug)]
pub struct Ids {
    /// Stands for the channel's name in `<channel>:<id>`.
    pub short_name: Option<&'static str>,
    pub prefixes: &'static [&'static str],
    pub suffix: &'static str,
    pub comparison: Comparison,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    AnyCase,
    /// Two ids that differ by case can be two people.
    Exact,
    /// A phone number by its digits, and anything else in any case.
    Digits,
    /// A list of senders admits only by number, with no other prefix than the channel's.
    NumbersOnly,
}

#[derive(Debug)]
pub struct ByKind {
    direct: &'static str,
    group: &'static str,
    channel: &'static str,
}

impl ByKind {
    pub fn of(&self, kind: PeerKind) -> &'static str {
        match kind {
            PeerKind::Direct => self.direct,
            PeerKind::Group => self.group,
            PeerKind::Channel => self.channel,
        }
    }
}

/// Which entries of a list of senders the adapter may look up as a name, which a spooled message does not carry.
#[derive(Clone, Copy, Debug)]
pub enum SenderNames {
    None,
    WordsAndAddresses,
    WithoutServer,
}

/// Which keys of a list of rooms are names, which only the channel's service can turn into ids.
#[derive(Clone, Copy, Debug)]
pub enum RoomNames {
    None,
    AllButNumbers,
    /// An id is letters and digits, and begins with one of these.
    AllButCodes(&'static [char]),
    Words,
    AllWithout(&'static str),
}

/// Which procedure in [`super::admission`] lets a sender in. Few adapters share one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    Strictest,
    SendersOnly,
    Discord,
    Feishu,
    GoogleChat,
    IMessage,
    Irc,
    Line,
    Matrix,
    Nextcloud,
    Signal,
    Slack,
    Teams,
    Telegram,
    WhatsApp,
    ZaloPersonal,
}

/// What an account with a list of rooms takes from the channel's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RoomInheritance {
    Nothing,
    /// All of it, if its own is empty and it is the only account.
    IfEmptyAndAlone,
    Merged,
}

/// How the entry with a room's prompt and skills is found in that list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RoomEntries {
    /// Its own entry replaces `*` whole.
    Whole,
    /// Its own takes what it leaves out from `*`.
    FilledFromWildcard,
    /// It lies inside the entry of a guild or a team.
    Nested,
    /// A topic's adds to its chat's.
    WithTopics,
}

/// What the other accounts take from `accounts.default`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DefaultAccount {
    Nothing,
    BeforeChannel,
    /// What the channel's block leaves out, but for `groupPolicy`.
    AfterChannel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum GroupPolicy {
    Allowlist,
    Open,
    Disabled,
}

/// The `groupPolicy` where none is set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GroupDefault {
    /// `channels.defaults.groupPolicy`, or else this.
    Shared(GroupPolicy),
    /// The gateway fills in `allowlist`, so `channels.defaults` never reaches it.
    Allowlist,
    /// It does so for each account too, which therefore does not inherit `open`.
    AllowlistInEachAccount,
}
