//! A row for each channel that OpenClaw and its documented plugins have. `docs/reference/admission.md` says which release of each
//! adapter was read.

use super::{
    Admission, ByKind, Channel, Comparison, DefaultAccount, GroupDefault, GroupPolicy, Ids, Naming, OwnDmScope,
    RoomEntries, RoomInheritance, RoomNames, SenderNames, TELEGRAM, Threads, WEBCHAT, WHATSAPP,
};
use crate::policy::message::PeerKind;

const PLAIN_IDS: Ids = Ids { short_name: None, prefixes: &[], suffix: "", comparison: Comparison::AnyCase };
const PHONE_IDS: Ids = Ids { comparison: Comparison::Digits, ..PLAIN_IDS };
const NO_PREFIXES: ByKind = ByKind { direct: "", group: "", channel: "" };
const USER_OR_CHANNEL: ByKind = ByKind { direct: "user:", group: "channel:", channel: "channel:" };

/// A message is keyed as it is given, and every list that is there binds.
pub const UNKNOWN: Channel = Channel {
    name: "",
    starts_without_config: false,
    keys_are_known: false,
    naming: Naming::Plain,
    dm_scope: OwnDmScope::Nowhere,
    room_kind: None,
    threads: Threads::Everywhere,
    account_thread: None,
    isolates_unbound_accounts: false,
    ids: PLAIN_IDS,
    address_prefixes: NO_PREFIXES,
    sender_names: SenderNames::None,
    room_names: RoomNames::None,
    label_before_id: "",
    admission: Admission::Strictest,
    room_lists: &["groups", "rooms"],
    room_inheritance: RoomInheritance::Nothing,
    room_entries: RoomEntries::Whole,
    has_dm_entries: false,
    own_account_keys: &[],
    own_room_keys: &[],
    credentials: None,
    default_account: DefaultAccount::Nothing,
    group_default: GroupDefault::Shared(GroupPolicy::Allowlist),
    merges_dm_block: false,
    channel_list_binds_accounts: false,
    owners_may_command: false,
    queue_names_chat: false,
};

/// It has threads, and rooms of two kinds.
const THREADED: Channel = Channel { keys_are_known: true, group_default: GroupDefault::Allowlist, ..UNKNOWN };

/// It has DMs and groups, and nothing else.
const FLAT: Channel =
    Channel { keys_are_known: true, room_kind: Some(PeerKind::Group), threads: Threads::Nowhere, ..UNKNOWN };

pub static CHANNELS: &[Channel] = &[
    // The calling agent picks the contexts, so no key says that its conversation is over.
    Channel { name: "a2a", naming: Naming::Contexts, dm_scope: OwnDmScope::PerAccountFor(""), ..UNKNOWN },
    Channel { name: "bluebubbles", ..UNKNOWN },
    Channel { name: "buzz", group_default: GroupDefault::Allowlist, ..UNKNOWN },
    Channel { name: "clickclack", ..UNKNOWN },
    Channel {
        name: "discord",
        naming: Naming::ThreadsAreRooms,
        threads: Threads::Nowhere,
        ids: Ids { prefixes: &["<@!", "<@", "pk:"], suffix: ">", ..PLAIN_IDS },
        address_prefixes: USER_OR_CHANNEL,
        sender_names: SenderNames::WordsAndAddresses,
        room_names: RoomNames::AllButNumbers,
        label_before_id: " user ",
        admission: Admission::Discord,
        room_entries: RoomEntries::Nested,
        room_lists: &["guilds"],
        own_room_keys: &["roles", "channels"],
        ..THREADED
    },
    Channel {
        name: "feishu",
        naming: Naming::RoomScopes,
        // The comments on a document.
        dm_scope: OwnDmScope::PerAccountFor("comment-doc:"),
        ids: Ids { short_name: Some("lark"), prefixes: &["chat:", "open_id:"], ..PLAIN_IDS },
        admission: Admission::Feishu,
        own_account_keys: &["groupSenderAllowFrom"],
        ..FLAT
    },
    Channel {
        name: "googlechat",
        naming: Naming::DmsBySpace,
        ids: Ids { prefixes: &["users/"], ..PLAIN_IDS },
        sender_names: SenderNames::WordsAndAddresses,
        room_names: RoomNames::AllWithout("spaces/"),
        admission: Admission::GoogleChat,
        default_account: DefaultAccount::AfterChannel,
        group_default: GroupDefault::Allowlist,
        ..FLAT
    },
    Channel {
        name: "imessage",
        ids: Ids { prefixes: &["sms:", "auto:"], ..PHONE_IDS },
        admission: Admission::IMessage,
        room_entries: RoomEntries::FilledFromWildcard,
        room_inheritance: RoomInheritance::IfEmptyAndAlone,
        group_default: GroupDefault::Allowlist,
        ..FLAT
    },
    Channel {
        name: "irc",
        admission: Admission::Irc,
        room_entries: RoomEntries::FilledFromWildcard,
        // The rooms to join, not those to listen to.
        own_account_keys: &["channels"],
        group_default: GroupDefault::AllowlistInEachAccount,
        ..FLAT
    },
    Channel {
        name: "line",
        admission: Admission::Line,
        room_entries: RoomEntries::FilledFromWildcard,
        group_default: GroupDefault::AllowlistInEachAccount,
        ..FLAT
    },
    Channel {
        name: "matrix",
        keys_are_known: true,
        naming: Naming::DmsInRooms,
        room_kind: Some(PeerKind::Channel),
        threads: Threads::ByThreadReplies,
        ids: Ids { comparison: Comparison::Exact, ..PLAIN_IDS },
        address_prefixes: ByKind { direct: "user:", group: "room:", channel: "room:" },
        sender_names: SenderNames::WithoutServer,
        room_names: RoomNames::AllWithout("!"),
        admission: Admission::Matrix,
        room_inheritance: RoomInheritance::Merged,
        own_account_keys: &["allowlistOnly"],
        merges_dm_block: true,
        ..UNKNOWN
    },
    Channel {
        name: "mattermost",
        threads: Threads::ByReplyMode,
        address_prefixes: USER_OR_CHANNEL,
        sender_names: SenderNames::WordsAndAddresses,
        admission: Admission::SendersOnly,
        group_default: GroupDefault::AllowlistInEachAccount,
        ..THREADED
    },
    Channel {
        name: "msteams",
        naming: Naming::ThreadInId,
        threads: Threads::InChannels,
        address_prefixes: ByKind { direct: "user:", group: "conversation:", channel: "conversation:" },
        sender_names: SenderNames::WordsAndAddresses,
        room_names: RoomNames::Words,
        admission: Admission::Teams,
        room_entries: RoomEntries::Nested,
        room_lists: &["teams"],
        own_room_keys: &["channels"],
        ..THREADED
    },
    Channel {
        name: "nextcloud-talk",
        admission: Admission::Nextcloud,
        room_lists: &["rooms"],
        group_default: GroupDefault::AllowlistInEachAccount,
        ..FLAT
    },
    Channel { name: "nostr", ..FLAT },
    Channel { name: "openclaw-weixin", ..UNKNOWN },
    Channel { name: "qqbot", ..UNKNOWN },
    Channel { name: "raft", ..UNKNOWN },
    Channel { name: "reef", ..UNKNOWN },
    Channel {
        name: "signal",
        naming: Naming::PhoneOrUuid,
        ids: Ids { prefixes: &["uuid:"], ..PHONE_IDS },
        address_prefixes: ByKind { group: "group:", ..NO_PREFIXES },
        admission: Admission::Signal,
        group_default: GroupDefault::Allowlist,
        ..FLAT
    },
    Channel {
        name: "slack",
        naming: Naming::Workspaces,
        threads: Threads::InRooms,
        address_prefixes: USER_OR_CHANNEL,
        sender_names: SenderNames::WordsAndAddresses,
        room_names: RoomNames::AllButCodes(&['C', 'G', 'D', 'c', 'g', 'd']),
        admission: Admission::Slack,
        room_entries: RoomEntries::FilledFromWildcard,
        room_lists: &["channels"],
        ..THREADED
    },
    Channel { name: "sms", ids: PHONE_IDS, ..UNKNOWN },
    Channel { name: "synology-chat", dm_scope: OwnDmScope::PerAccountFor(""), ..FLAT },
    Channel {
        name: TELEGRAM,
        starts_without_config: true,
        naming: Naming::Topics,
        room_kind: Some(PeerKind::Group),
        isolates_unbound_accounts: true,
        ids: Ids { short_name: Some("tg"), comparison: Comparison::NumbersOnly, ..PLAIN_IDS },
        address_prefixes: ByKind { direct: "telegram:", group: "telegram:", channel: "telegram:" },
        admission: Admission::Telegram,
        room_entries: RoomEntries::WithTopics,
        room_inheritance: RoomInheritance::IfEmptyAndAlone,
        has_dm_entries: true,
        own_room_keys: &["dmPolicy", "topics"],
        credentials: Some(&["botToken", "tokenFile"]),
        channel_list_binds_accounts: true,
        owners_may_command: true,
        queue_names_chat: true,
        ..THREADED
    },
    Channel { name: "tlon", ..FLAT },
    Channel { name: "twitch", ..FLAT },
    // Its client picks the key.
    Channel { name: WEBCHAT, ..UNKNOWN },
    Channel { name: "wecom", ..UNKNOWN },
    Channel {
        name: WHATSAPP,
        naming: Naming::Phone,
        // A newsletter is a channel.
        room_kind: None,
        account_thread: Some("whatsapp-account-"),
        ids: Ids { suffix: "@s.whatsapp.net", ..PHONE_IDS },
        admission: Admission::WhatsApp,
        room_entries: RoomEntries::FilledFromWildcard,
        has_dm_entries: true,
        default_account: DefaultAccount::BeforeChannel,
        group_default: GroupDefault::Allowlist,
        ..FLAT
    },
    Channel { name: "yuanbao", ..UNKNOWN },
    Channel {
        name: "zalo",
        admission: Admission::SendersOnly,
        group_default: GroupDefault::Shared(GroupPolicy::Open),
        ..FLAT
    },
    Channel {
        name: "zalouser",
        // A DM goes on under a group's key if an early release began it there.
        keys_are_known: false,
        dm_scope: OwnDmScope::NeverMain,
        sender_names: SenderNames::WordsAndAddresses,
        room_names: RoomNames::AllButNumbers,
        admission: Admission::ZaloPersonal,
        group_default: GroupDefault::AllowlistInEachAccount,
        ..FLAT
    },
];
