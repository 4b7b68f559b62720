//! Who the spool lets in, and where it sends them. The expected values are those of each channel's adapter.

mod advice;
mod keys;
mod orphans;

use serde_json::{Value, json};
use sessionwarden::internals::policy::admission::{SenderList, SenderRights};
use sessionwarden::internals::policy::{RuleSet, Settings};
use sessionwarden::internals::spool::parse_message;

use crate::sandbox::*;
use crate::vectors::settings_from;

fn settings(config: &Value) -> Settings {
    settings_from(config, &json!({"timezone": "UTC"}), RuleSet::V9).unwrap()
}

/// `place` is `KIND ID SENDER`, and then any `field=value`.
fn message(channel: &str, place: &str) -> Value {
    let words: Vec<_> = place.split(' ').collect();
    let mut message = json!({"channel": channel, "peer": {"kind": words[0], "id": words[1]}, "text": "hi"});
    for word in &words[2..] {
        let (field, value) = word.split_once('=').unwrap_or(("sender", word));
        message[field] = value.into();
    }
    message
}

fn verdict(config: &Value, message: &Value) -> Result<SenderRights, String> {
    let settings = settings(config);
    let mut message = parse_message(&message.to_string(), &settings.zone)?;
    settings.route(&mut message, String::new)?;
    settings.admit(message.chat().unwrap(), &SenderList::default())
}

/// For each place: "" if the message is let in, else part of the reason.
#[track_caller]
fn check(channel: &str, block: Value, cases: &[(&str, &str)]) {
    let config = json!({"channels": {channel: block}});
    for (place, reason) in cases {
        match verdict(&config, &message(channel, place)) {
            Ok(_) => assert!(reason.is_empty(), "{config}: {place} was let in"),
            Err(said) => assert!(!reason.is_empty() && said.contains(reason), "{config}: {place}: {said}"),
        }
    }
}

/// The key, or the reason for the refusal.
fn key_of(config: &Value, message: &Value) -> String {
    let settings = settings(config);
    let parsed = parse_message(&message.to_string(), &settings.zone);
    parsed
        .and_then(|mut message| Ok(settings.route(&mut message, || "r".into())?))
        .map_or_else(|why| why, |route| route.key.into())
}

#[test]
fn telegram_admits_whom_its_adapter_does() {
    let check = |block, cases| check("telegram", block, cases);
    check(json!({"dmPolicy": "open", "allowFrom": ["*"]}), &[("direct 7", ""), ("group -5 7", "not listed")]);
    check(json!({"groupAllowFrom": ["*"]}), &[("group -5 7", "channels.telegram.groups")]);
    check(
        json!({"allowFrom": ["1"], "accounts": {"work": {"dmPolicy": "open", "allowFrom": ["*"]}}}),
        &[("direct 7 accountId=work", "channels.telegram.allowFrom"), ("direct 1 accountId=work", "")],
    );
    let direct = json!({"7": {"enabled": false}, "8": {"dmPolicy": "disabled"}, "9": {"requireTopic": true}});
    check(
        json!({"dmPolicy": "open", "allowFrom": ["*"], "direct": direct}),
        &[
            ("direct 7", "direct.7 is disabled"),
            ("direct 8", "direct.8.dmPolicy"),
            ("direct 9", "requireTopic"),
            ("direct 9 threadId=3", ""),
        ],
    );
    let topics = json!({"*": {"allowFrom": [1]}, "3": {"requireMention": false}});
    check(
        json!({"groupAllowFrom": [7], "groups": {"-5": {"allowFrom": []}, "-6": {"topics": topics}}}),
        &[("group -5 7", "own list"), ("group -6:topic:3 7", "topics.*.allowFrom"), ("group -6 1 threadId=3", "")],
    );
    check(
        json!({"groupPolicy": "open", "accounts": {"default": {}, "work": {}}}),
        &[("group -5 7 accountId=work", "add a binding"), ("group -5 7", ""), ("channel -5 7", "not listed")],
    );
    check(json!({"groups": {"-5": {}, "*": {}}}), &[("group -5 7", ""), ("group -6 7", "groupAllowFrom")]);
    check(json!({"allowFrom": ["@ada", "user:7"]}), &[("direct @ada", "not paired"), ("direct 7", "not paired")]);
}

#[test]
fn discord_and_slack_admit_whom_their_adapters_do() {
    for channel in ["discord", "slack"] {
        check(channel, json!({"groupPolicy": "open"}), &[("group 5 7", "dm.groupEnabled"), ("channel 5 7", "")]);
        let dm = json!({"groupEnabled": true, "groupChannels": ["5"]});
        check(channel, json!({"dm": dm, "allowFrom": ["7"]}), &[("group 5 7", ""), ("group 6 7", "dm.groupChannels")]);
    }
    check("slack", json!({"dm": {"groupEnabled": true}}), &[("group G1 U7", "allowFrom")]);
    check(
        "slack",
        json!({"channels": {"team:T1:channel:C1": {"users": ["team:T1:user:U7"]}}}),
        &[
            ("channel C1 U7 teamId=T1", ""),
            ("channel C1 U8 teamId=T1", "own list"),
            ("channel C1 U7 teamId=T2", "not listed"),
            ("channel C1 U7", "without teamId"),
        ],
    );
    check(
        "slack",
        json!({"channels": {"*": {"users": ["U1"]}, "C1": {}}}),
        &[("channel C1 U1", ""), ("channel C1 U2", "channels.*.users")],
    );
    let guilds = json!({"1": {"users": ["<@7>"], "channels": {"5": {"roles": ["9"]}}}});
    check(
        "discord",
        json!({"groupPolicy": "open", "guilds": guilds}),
        &[
            ("channel 5 7 guildId=1", ""),
            ("channel 5 8 guildId=1 memberRoleIds=9", ""),
            ("channel 5 8 guildId=1", "own list"),
            ("channel 6 7 guildId=1", "not listed"),
            ("channel 5 7 guildId=2", "not listed"),
            ("channel 5 7", "without guildId"),
        ],
    );
}

#[test]
fn other_channels_admit_whom_their_adapters_do() {
    check("line", json!({"dmPolicy": "open", "allowFrom": ["*"]}), &[("group C1 U1", "groupAllowFrom")]);
    check(
        "line",
        json!({"groupAllowFrom": ["U1"], "groups": {"C1": {"allowFrom": ["U2"]}}}),
        &[("group C1 U1", "own list"), ("group C1 U2", ""), ("group C2 U1", "")],
    );
    check("imessage", json!({"allowFrom": ["+1"], "groupAllowFrom": []}), &[("group 42 +1", "groupAllowFrom")]);
    check("imessage", json!({"allowFrom": ["+1"]}), &[("group 42 +1", "")]);
    check("imessage", json!({"groupAllowFrom": ["chat_id:42"]}), &[("group 42 +1", ""), ("group 43 42", "not in")]);
    check(
        "msteams",
        json!({"groupAllowFrom": ["*"], "teams": {"t1": {"channels": {"19:a": {}}}}}),
        &[
            ("channel 19:a u teamId=t1", ""),
            ("channel 19:b u teamId=t1", "teams.t1.channels"),
            ("group 19:c u", "teams"),
        ],
    );
    check(
        "feishu",
        json!({"groupAllowFrom": ["oc_1"], "groups": {"oc_2": {"allowFrom": ["ou_1"]}}}),
        &[
            ("group oc_1 ou_9", ""),
            ("group oc_2 ou_1", ""),
            ("group oc_2 ou_9", "own list"),
            ("group oc_3 oc_1", "not listed"),
        ],
    );
    check("signal", json!({"allowFrom": ["uuid:0a-1b"]}), &[("direct 0a-1b", ""), ("direct 0a-1c", "not paired")]);
    check("signal", json!({"allowFrom": ["+1"], "ignoreAttachments": true}), &[("direct +1", "")]);
    check("signal", json!({"groupAllowFrom": ["group:Ab="]}), &[("group Ab= +1", ""), ("group ab= +1", "not in")]);
    check(
        "whatsapp",
        json!({"allowFrom": ["+1"], "accounts": {"default": {"allowFrom": ["+2"]}, "work": {}}}),
        &[("direct +2 accountId=work", ""), ("direct +1 accountId=work", "not paired")],
    );
    check(
        "matrix",
        json!({"groupPolicy": "open", "allowlistOnly": true, "groups": {"!a:x": {}, "!b:x": {"account": "work"}}}),
        &[("channel !a:x @u:x", ""), ("channel !b:x @u:x", "not listed")],
    );
    check(
        "googlechat",
        json!({"allowFrom": ["*"], "groups": {"spaces/A": {}, "spaces/B": {"users": ["users/7"]}}}),
        &[("group spaces/A users/7", "groupAllowFrom"), ("group spaces/B 7", "")],
    );
    check(
        "irc",
        json!({"channels": ["#a"], "groupPolicy": "open", "groupAllowFrom": ["ada"]}),
        &[("group #b ada", ""), ("group #a bob", "groupAllowFrom")],
    );
    check(
        "nextcloud-talk",
        json!({"groupAllowFrom": ["a"], "rooms": {"r": {"allowFrom": ["a", "b"]}}}),
        &[("group r a", ""), ("group r b", "groupAllowFrom")],
    );
    check("pigeon", json!({"allowFrom": ["*"]}), &[("direct 1", ""), ("group g 1", "groupAllowFrom")]);
}

#[test]
fn a_setting_that_cannot_be_evaluated_is_named_and_admits_nobody() {
    let open = json!({"dmPolicy": "open", "allowFrom": ["*"], "groupPolicy": "open"});
    let named = |channel, more, cases| check(channel, with(open.clone(), more), cases);
    named("telegram", json!({"denyFrom": [7]}), &[("direct 7", "cannot evaluate channels.telegram.denyFrom")]);
    named("twitch", json!({"allowedRoles": ["vip"]}), &[("group c 7", "channels.twitch.allowedRoles")]);
    named("tlon", json!({"dmAllowlist": ["~a"]}), &[("direct ~b", "channels.tlon.dmAllowlist"), ("group c ~b", "")]);
    named(
        "signal",
        json!({"groupPolicy": "members"}),
        &[("group g 7", "channels.signal.groupPolicy"), ("direct 7", "")],
    );
    named(
        "line",
        json!({"groups": {"C1": {"blockedUsers": [7]}}}),
        &[("group C1 7", "C1.blockedUsers"), ("group C2 7", "")],
    );
    named(
        "slack",
        json!({"channels": {"#hr": {"enabled": false}}}),
        &[("channel C1 U1", "channels.slack.channels.#hr")],
    );
    named(
        "slack",
        json!({"channels": {"#hr": {}}, "allowBots": true, "blockStreaming": true}),
        &[("channel C1 U1", "")],
    );
    named(
        "discord",
        json!({"guilds": {"*": {}, "team2": {"users": [1]}}}),
        &[("channel 5 7 guildId=3", "guilds.team2")],
    );
    check("discord", json!({"allowFrom": ["ada"]}), &[("direct 7", "cannot evaluate channels.discord.allowFrom[0]")]);
    check("telegram", json!({"allowFrom": [1, "${NOT_SET_HERE}"]}), &[("direct 1", ""), ("direct 7", "allowFrom[1]")]);
    let audience = json!({"staff": {"type": "discord.channelAudience", "guildId": "1", "channelId": "5"}});
    let config = json!({"accessGroups": audience, "channels": {"discord": {"allowFrom": ["accessGroup:staff"]}}});
    assert!(verdict(&config, &message("discord", "direct 7")).unwrap_err().contains("evaluate accessGroups.staff"));
}

#[test]
fn a_guest_in_an_open_group_gives_no_command() {
    let telegram = json!({"groupPolicy": "open"});
    let commands = json!({"ownerAllowFrom": ["telegram:1"]});
    let sandbox = Sandbox::with_config(json!({"channels": {"telegram": telegram}, "commands": commands}));
    let says_new = |place| with(message("telegram", place), json!({"text": "/new"}));
    sandbox.ingest(&[message("telegram", "group -5 7"), says_new("group -5 7")]).exits(0);
    assert_eq!(sandbox.texts("telegram:group:-5"), ["hi", "/new"]);
    sandbox.ingest(&[says_new("group -5 1")]).exits(0);
    assert!(sandbox.texts("telegram:group:-5").is_empty());
}

#[test]
fn accounts_topics_and_threads_get_the_adapters_key() {
    let config = |telegram: Value, bindings: Value| {
        let (agents, feishu) = (
            json!({"entries": {"main": {}, "coder": {}}, "ownership": "explicit", "defaults": {"systemAgent": {"agentId": "main"}}}),
            json!({"groupSessionScope": "group_sender"}),
        );
        json!({"agents": agents, "bindings": bindings, "session": {"dmScope": "per-channel-peer"},
               "channels": {"telegram": telegram, "feishu": feishu}, "broadcast": {"telegram:-9": ["main", "coder"]}})
    };
    let only = config(json!({"accounts": {"work": {}}}), json!([]));
    let named = config(json!({"botToken": "1:made-up", "defaultAccount": "work", "accounts": {"work": {}}}), json!([]));
    let marked = with(named.clone(), json!({"agents": {"entries": {"main": {"default": true}, "coder": {}}}}));
    let peer = json!({"kind": "group", "id": "-5:topic:4"});
    let topics = config(
        json!({"groups": {"-5": {"topics": {"3": {"agentId": "Coder"}}}}}),
        json!([{"type": "acp", "agentId": "coder", "match": {"channel": "telegram", "peer": peer}}]),
    );
    for (config, channel, place, expected) in [
        (&only, "telegram", "direct 7 accountId=work", "agent:main:telegram:direct:7"),
        (&only, "telegram", "direct 7", "agent:main:telegram:direct:7"),
        (&only, "telegram", "direct tg:7 threadId=3", "agent:main:telegram:direct:7:thread:7:3"),
        (&only, "telegram", "channel -5", "agent:main:telegram:group:-5"),
        (&only, "telegram", "direct -5", "on Telegram a negative peer.id is a group's;"),
        (&only, "telegram", "group -9", "broadcast.telegram:-9 sends"),
        (&named, "telegram", "direct 7 accountId=work", "agent:main:telegram:direct:7"),
        (&named, "telegram", "direct 7", "agent:main:telegram:default:direct:7"),
        (&marked, "telegram", "direct 7", "agent:main:telegram:direct:7"),
        (&topics, "telegram", "group -5:topic:3", "agent:coder:telegram:group:-5:topic:3"),
        (&topics, "telegram", "group -5 threadId=3", "agent:coder:telegram:group:-5:topic:3"),
        (&topics, "telegram", "group -5 threadId=4", "bindings[0] binds"),
        (&topics, "telegram", "group -5", "agent:main:telegram:group:-5"),
        (&only, "feishu", "group oc_1 ou_1", "agent:main:feishu:group:oc_1:sender:ou_1"),
        (&only, "feishu", "group oc_1", "groupSessionScope under"),
    ] {
        let got = key_of(config, &message(channel, place));
        assert!(got == expected || (expected.contains(' ') && got.starts_with(expected)), "{place}: {got}");
    }
}

#[test]
fn a_conversation_bound_at_run_time_is_set_aside_until_the_binding_ends() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    sandbox.gateway_has_run("2026.9.6", 18);
    let record = json!({"accountId": "default", "conversationId": "-5:topic:3", "targetSessionKey": "agent:main:acp:1",
                        "lastActivityAt": sandbox.now.get(), "idleTimeoutMs": HOUR});
    let tables = format!(
        "CREATE TABLE plugin_state_entries AS
            SELECT 'telegram' plugin_id, 'telegram.thread-bindings' namespace, '{record}' value_json, NULL expires_at;
         CREATE TABLE current_conversation_bindings AS SELECT 'slack' channel, 'default' account_id,
            'user:U1' conversation_id, 'agent:main:acp:2' target_session_key, 'active' status, NULL expires_at"
    );
    sandbox.shared_db().execute_batch(&tables).unwrap();
    let login = sandbox.write("matrix/accounts/default/x__bot/ab/state/openclaw.sqlite", "");
    let in_matrix = tables.replace("'telegram'", "'matrix'").replace("telegram.", "").replace("-5:topic:3", "$t");
    rusqlite::Connection::open(login).unwrap().execute_batch(&in_matrix).unwrap();
    sandbox.ingest(&[message("matrix", "channel !a:x @u:x threadId=$t")]).exits(3).says("agent:main:acp:1");
    let in_topic = [message("telegram", "group -5 7 threadId=3")];
    sandbox.ingest(&in_topic).exits(3).says("to the session agent:main:acp:1");
    sandbox.ingest(&[message("slack", "direct U1")]).exits(3).says("to the session agent:main:acp:2");
    sandbox.ingest(&[message("telegram", "group -5 7 threadId=4"), message("slack", "direct U2")]).exits(0);
    sandbox.advance(2 * HOUR);
    sandbox.ingest(&in_topic).exits(0);
    assert_eq!(sandbox.texts("telegram:group:-5:topic:3"), ["hi"]);
}

#[test]
fn a_blank_or_missing_field_never_leads_to_a_shared_session() {
    let config = json!({"session": {"dmScope": "per-channel-peer"}});
    let (person, notice) = (dm("1", "a", "private"), json!({"kind": "system", "text": "private"}));
    let hook = json!({"kind": "hook", "hookId": "h", "text": "private"});
    for (base, change, expected) in [
        (&person, json!({"sessionKey": ""}), "agent:main:telegram:direct:1"),
        (&person, json!({"session_key": " \u{feff}", "threadId": "", "accountId": ""}), "agent:main:telegram:direct:1"),
        (&person, json!({"sessionKey": "", "peer": null}), "sessionKey is blank"),
        (&person, json!({"sessionKey": "telegram:direct:"}), "sessionKey has a blank part"),
        (&person, json!({"sessionKey": "undefined"}), "sessionKey has a blank part"),
        (&person, json!({"sessionKey": "\u{200b}"}), "sessionKey has a blank part"),
        (&person, json!({"peer": null}), "there is no peer"),
        (&person, json!({"peer": null, "sender": {"id": 1}, "threadId": 3, "to": "1"}), "there is no peer"),
        (&person, json!({"peer": {}}), "peer.kind is missing"),
        (&person, json!({"peer": {"kind": "direct", "id": "None"}}), "peer.id has a blank part"),
        (&person, json!({"peer": {"kind": "group", "id": ":topic:3"}}), "peer.id has a blank part"),
        (&person, json!({"agentId": ""}), "agentId is blank"),
        (&person, json!({"agentId": "?!"}), "agentId is blank"),
        (&hook, json!({"sessionKey": ""}), "agent:main:hook:h"),
        (&hook, json!({"kind": "cron", "jobId": "j", "sessionKey": ""}), "agent:main:cron:j:run:r"),
        (&notice, json!({"host": "a"}), "agent:main:main"),
        (&notice, json!({"sessionKey": ""}), "sessionKey is blank"),
        (&notice, json!({"session": "direct:1"}), "only sessionKey says"),
        (&person, json!({"kind": "system"}), "only sessionKey says"),
    ] {
        let got = key_of(&config, &with(base.clone(), change.clone()));
        assert!(got == expected || (expected.contains(' ') && got.starts_with(expected)), "{change}: {got}");
    }
}

#[test]
fn route_and_the_spool_refuse_an_unknown_agent_and_an_absurd_timestamp() {
    let sandbox = Sandbox::with_config(json!({"agents": {"list": [{"id": "main"}]}}));
    for (change, cause) in [
        (json!({"agentId": "mian"}), "there is no agent mian"),
        (json!({"agentId": "mian", "sessionKey": "agent:main:x"}), "there is no agent mian"),
        (json!({"sessionKey": "agent:mian:x"}), "there is no agent mian"),
        (json!({"timestamp": "2036-06-15T12:00:00Z"}), "more than a day ahead"),
        (json!({"timestamp": "1970-01-21T14:52:04.800Z"}), "seconds that were taken for milliseconds; 2026-06-15"),
        (json!({"timestamp": "+058424-05-08T00:00:00Z"}), "milliseconds that were taken for seconds"),
        (json!({"timestamp": 1_781_524_800_000_000_u64}), "microseconds or nanoseconds"),
        (json!({"timestamp": "0001-01-01T00:00:00Z"}), "is before 2010"),
        (json!({"timestamp": 0}), "not set"),
    ] {
        let message = with(dm("1", "a", "x"), change);
        sandbox.write("../message.json", message.to_string());
        sandbox.run("route message.json").exits(3).says(cause);
        sandbox.ingest(&[message]).exits(3).says(cause);
    }
    assert!(sandbox.entries().is_empty());
    sandbox.ingest(&[with(dm("1", "a", "x"), json!({"timestamp": sandbox.now.get() + 14 * HOUR}))]).exits(0);
    assert_eq!(sandbox.entry("main")["lastInteractionAt"], sandbox.now.get());
}
