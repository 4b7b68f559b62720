//! The key that each adapter gives a conversation, and where the reply goes.

use serde_json::{Value, json};
use sessionwarden::internals::policy::RuleSet;
use sessionwarden::internals::spool::parse_message;

use super::{check, key_of, message, settings};
use crate::sandbox::with;
use crate::vectors::settings_from;

fn per_person(channel: &str, block: Value) -> Value {
    json!({"session": {"dmScope": "per-channel-peer"}, "channels": {channel: block}})
}

/// For each place: the key after `agent:`, or part of the reason for the refusal.
#[track_caller]
fn keys(config: &Value, channel: &str, cases: &[(&str, &str)]) {
    for (place, expected) in cases {
        let got = key_of(config, &message(channel, place));
        let is_right = if expected.contains(' ') { got.contains(expected) } else { got == format!("agent:{expected}") };
        assert!(is_right, "{config}: {place}: {got}");
    }
}

/// A second agent, `guest`, has these peers.
fn bound(config: Value, channel: &str, peers: &[(&str, &str)]) -> Value {
    let binding = |(kind, id): &(&str, &str)| json!({"agentId": "guest", "match": {"channel": channel, "peer": {"kind": kind, "id": id}}});
    let agents = json!({"list": [{"id": "main", "default": true}, {"id": "guest"}]});
    with(config, json!({"agents": agents, "bindings": peers.iter().map(binding).collect::<Vec<_>>()}))
}

#[test]
fn a_slack_binding_may_spell_its_peer_in_any_of_the_adapters_ways() {
    let config = |kind, id| bound(per_person("slack", json!({})), "slack", &[(kind, id)]);
    for id in ["U1", "user:U1", "USER: U1", "slack:U1", "<@U1>", "@U1"] {
        keys(
            &config("direct", id),
            "slack",
            &[("direct U1", "guest:slack:direct:u1"), ("direct U2", "main:slack:direct:u2")],
        );
    }
    for id in ["C1", "channel:C1", "#C1"] {
        let cases = [("channel C1", "guest:slack:channel:c1"), ("channel channel:C1", "guest:slack:channel:c1")];
        keys(&config("channel", id), "slack", &cases);
    }
    keys(&config("channel", "user:C1"), "slack", &[("channel C1", "main:slack:channel:c1")]);
    keys(&config("direct", "channel:U1"), "slack", &[("direct U1", "main:slack:direct:u1")]);
}

#[test]
fn under_enterprise_grid_a_slack_peer_includes_its_workspace() {
    let block = json!({"channels": {"team:T1:channel:C1": {}}, "dmPolicy": "allowlist", "allowFrom": ["U1", "team:T1:user:U2"]});
    let cases = [
        ("channel C1 teamId=T1", "main:slack:channel:team:t1:channel:c1"),
        ("channel team:T1:channel:C1 threadId=1.2", "main:slack:channel:team:t1:channel:c1:thread:1.2"),
        ("direct U1 teamId=T1", "main:slack:direct:team:t1:user:u1"),
        ("direct U1", "without teamId"),
        ("direct team:T1:user:U1 teamId=T2", "different workspaces"),
    ];
    keys(&per_person("slack", block.clone()), "slack", &cases);
    keys(
        &json!({"channels": {"slack": block}}),
        "slack",
        &[("direct U1 teamId=T1", "main:main:account:default:team:t1")],
    );
    let by_binding = bound(per_person("slack", json!({})), "slack", &[("direct", "TEAM:T1:USER:U1")]);
    keys(&by_binding, "slack", &[("direct U1 teamId=T1", "guest:slack:direct:team:t1:user:u1")]);
    keys(&per_person("slack", json!({})), "slack", &[("direct U1 teamId=T1", "main:slack:direct:u1")]);
    let verdicts = [
        ("channel team:T1:channel:C1 U9", ""),
        ("channel C1 U9 teamId=T2", "not listed"),
        ("direct team:T2:user:U1", ""),
        ("direct U2 teamId=T1", ""),
        ("direct U2 teamId=T2", "not in"),
    ];
    check("slack", block, &verdicts);
}

#[test]
fn matrix_keys_follow_its_rooms_and_thread_settings() {
    let plain = bound(per_person("matrix", json!({})), "matrix", &[("channel", "!Bound:x")]);
    let cases = [
        ("group !Room:x", "main:matrix:channel:!Room:x"),
        ("channel !Room:x threadId=$T", "main:matrix:channel:!Room:x:thread:$T"),
        ("direct @a:x to=room:!Room:x", "main:matrix:direct:@a:x"),
        ("direct @a:x to=room:!Bound:x", "guest:matrix:direct:@a:x"),
    ];
    keys(&plain, "matrix", &cases);
    let block =
        json!({"dm": {"sessionScope": "per-room"}, "accounts": {"default": {"dm": {"threadReplies": "off"}}, "b": {}}});
    let cases = [
        ("direct @a:x to=room:!Room:x threadId=$T", "main:matrix:channel:!Room:x"),
        ("direct @a:x to=!Room:x threadId=$T accountId=b", "main:matrix:channel:!Room:x:thread:$T"),
        ("channel !Room:x threadId=$T", "main:matrix:channel:!Room:x:thread:$T"),
        ("direct @a:x", "gives each DM's room a session"),
        ("direct @a:x sessionKey=mine", "main:mine"),
    ];
    keys(&with(per_person("matrix", block), json!({"session": {"dmScope": "main"}})), "matrix", &cases);
    let replies = |mode| per_person("matrix", json!({"threadReplies": mode}));
    keys(&replies("off"), "matrix", &[("channel !R:x threadId=$T", "main:matrix:channel:!R:x")]);
    let cases = [("channel !R:x", "give threadId"), ("channel !R:x threadId=$T", "main:matrix:channel:!R:x:thread:$T")];
    keys(&replies("always"), "matrix", &cases);
}

#[test]
fn other_adapters_name_rooms_threads_and_people_in_their_own_ways() {
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    for (channel, place, rest) in [
        ("whatsapp", "group 1@g.us", "whatsapp:group:1@g.us"),
        ("whatsapp", "group 1@g.us accountId=Work", "whatsapp:group:1@g.us:thread:whatsapp-account-work"),
        ("whatsapp", "direct 1555@s.whatsapp.net accountId=work", "whatsapp:direct:+1555"),
        ("signal", "direct 1555", "signal:direct:+1555"),
        ("signal", &format!("direct {uuid}"), &format!("signal:direct:uuid:{uuid}")),
        ("signal", "channel AbC=", "signal:group:AbC="),
        (
            "msteams",
            "channel 19:a@thread.tacv2;messageid=17 threadId=18",
            "msteams:channel:19:a@thread.tacv2:thread:17",
        ),
        ("msteams", "group 19:a@thread.v2;messageid=17 threadId=18", "msteams:group:19:a@thread.v2"),
        ("msteams", "direct u threadId=18", "msteams:direct:u"),
        ("slack", "direct U1 threadId=1.2", "slack:direct:u1"),
        ("slack", "group G1 threadId=1.2", "slack:group:g1:thread:1.2"),
        ("discord", "channel 5 guildId=1 threadId=6", "discord:channel:6"),
        ("discord", "group 5 guildId=1", "discord:channel:5"),
        ("discord", "group 5", "discord:group:5"),
        ("mattermost", "direct u threadId=p", "mattermost:direct:u"),
        ("mattermost", "channel c threadId=p", "mattermost:channel:c:thread:p"),
        ("feishu", "group oc_1 threadId=om_1", "feishu:group:oc_1"),
        ("feishu", "direct comment-doc:docx:t", "feishu:default:direct:comment-doc:docx:t"),
        ("googlechat", "channel spaces/A threadId=t", "googlechat:group:spaces/a"),
        ("googlechat", "direct users/1 to=spaces/B", "googlechat:direct:spaces/b"),
        ("irc", "channel #a", "irc:group:#a"),
        ("synology-chat", "direct 7", "synology-chat:default:direct:7"),
        ("unheard-of", "channel a threadId=b", "unheard-of:channel:a:thread:b"),
    ] {
        keys(&per_person(channel, json!({})), channel, &[(place, &format!("main:{rest}"))]);
    }
    keys(&per_person("msteams", json!({})), "teams", &[("direct u", "main:msteams:direct:u")]);
    keys(&per_person("googlechat", json!({})), "googlechat", &[("direct users/1", "by its space")]);
    let threaded = per_person("mattermost", json!({"replyToModeByChatType": {"direct": "first"}}));
    keys(&threaded, "mattermost", &[("direct u threadId=p", "main:mattermost:direct:u:thread:p")]);
    keys(&json!({}), "zalouser", &[("direct 7", "main:zalouser:direct:7")]);
    keys(
        &bound(json!({}), "a2a", &[("direct", "helper")]),
        "a2a",
        &[("direct helper:c1", "guest:a2a:default:direct:helper:c1")],
    );
}

#[test]
fn the_reply_goes_to_the_thread_or_workspace_that_the_message_came_from() {
    for (channel, place, to, thread) in [
        ("slack", "direct U1 threadId=1.2", "user:U1", Some("1.2")),
        ("slack", "channel team:T1:channel:C1", "team:T1:channel:C1", None),
        ("discord", "channel 5 guildId=1 threadId=6", "channel:6", Some("6")),
        ("msteams", "channel 19:a;messageid=17", "conversation:19:a", Some("17")),
    ] {
        let settings = settings(&per_person(channel, json!({})));
        let mut message = parse_message(&message(channel, place).to_string(), &settings.zone).unwrap();
        let route = settings.route(&mut message, String::new).unwrap();
        assert_eq!(settings.route(&mut message, String::new).unwrap(), route);
        let address = message.reply_address().unwrap();
        assert_eq!((address.to.as_str(), address.thread_id.as_deref()), (to, thread));
    }
}

#[test]
fn under_2026_7_a_binding_alone_makes_a_telegram_account_the_default_one() {
    let peer = json!({"kind": "group", "id": "-5"});
    let config =
        json!({"bindings": [{"agentId": "main", "match": {"channel": "telegram", "accountId": "work", "peer": peer}}]});
    let settings = settings_from(&config, &json!({"timezone": "UTC"}), RuleSet::V7).unwrap();
    for (place, key) in
        [("direct 7 accountId=work", "agent:main:main"), ("direct 7", "agent:main:telegram:default:direct:7")]
    {
        let mut message = parse_message(&message("telegram", place).to_string(), &settings.zone).unwrap();
        assert_eq!(settings.route(&mut message, String::new).unwrap().key.as_str(), key);
    }
}
