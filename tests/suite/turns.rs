//! A spooled message's turn in a running gateway: under whose id it runs, where it is answered, and when it fails.

use serde_json::{Value, json};
use sessionwarden::internals::policy::ending::{LastRun, Reach, Scan};
use sessionwarden::internals::policy::said::Said;
use sessionwarden::model::event::Event;

use crate::fake_gateway::{FakeGateway, RESET, SENDERS_TURN};
use crate::sandbox::*;

fn with_failing_model(session: Value) -> (Sandbox, FakeGateway) {
    let sandbox = Sandbox::new(session);
    sandbox.seed([("main", json!({}))]);
    let gateway = FakeGateway::with_sessions(&sandbox);
    gateway.set_model_down(true);
    (sandbox, gateway)
}

fn times_stored(sandbox: &Sandbox, key: &str, text: &str) -> usize {
    sandbox.texts(key).iter().filter(|stored| stored.contains(text)).count()
}

fn causes(sandbox: &Sandbox, key: &str) -> Vec<Value> {
    let history = sandbox.json(&format!("history {key}"));
    history["history"].as_array().unwrap().iter().map(|row| row["cause"].clone()).collect()
}

fn retry(sandbox: &Sandbox) -> Ran {
    sandbox.ok("spool retry --all");
    sandbox.run(INGEST)
}

fn on_slack(peer: &str, text: &str) -> Value {
    json!({"channel": "slack", "peer": {"kind": "direct", "id": peer}, "text": text})
}

#[test]
fn the_manual_shows_a_true_prompt() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    let _gateway = FakeGateway::with_sessions(&sandbox);
    let sender = json!({"sender": {"id": "42", "name": "Ada"}, "timestamp": "2026-12-31T08:00:00Z"});
    sandbox.set_clock(at("2026-12-31T08:00:05Z"));
    sandbox.ingest(&[with(dm("42", "1", "hello"), sender)]).exits(0);
    let texts = sandbox.texts(&dm_key("42"));
    let (_marker, rest) = texts.iter().find_map(|text| text.strip_prefix("[sessionwarden ")?.split_once(']')).unwrap();
    let shown = format!("```text\n[sessionwarden 5d41…]{rest}\n```");
    assert!(include_str!("../../docs/reference/live.md").contains(&shown), "{shown}");
}

#[test]
fn a_failed_turn_is_shown_and_retries_answer_it_without_storing_the_text_again() {
    let (hook, cron) = (json!({"kind": "hook", "hookId": "h"}), json!({"kind": "cron", "jobId": "j"}));
    for message in [dm("1", "7", ""), on_slack("U1", ""), hook, cron] {
        let (sandbox, gateway) = with_failing_model(json!({}));
        sandbox.configure_worker(json!({"metrics": {"file": "~/metrics"}}));
        let message = with(message, json!({"text": "the\nquestion"}));
        let ran = sandbox.ingest(std::slice::from_ref(&message)).exits(3).says("1 delivered but not answered");
        assert!(!ran.err.contains("the model is down"), "a provider's words are in the log: {}", ran.err);
        let listed = sandbox.json("spool list")["failed"][0].clone();
        let key = listed["sessionKey"].as_str().unwrap();
        for args in ["spool list", "history"] {
            let row = format!("{key}  its turn failed: the model is down Try later.\n");
            sandbox.ok(args).says("  no reply  ").says(&row);
        }
        sandbox.ok("status").says("1 spooled message got no reply");
        let metrics = std::fs::read_to_string(sandbox.home.path().join("metrics")).unwrap();
        assert!(metrics.contains("sessionwarden_spool_failed_turns 1"), "{metrics}");

        sandbox.ok(&format!("spool retry {}", listed["shortName"].as_str().unwrap()));
        sandbox.run(INGEST).exits(3);
        gateway.set_model_down(false);
        retry(&sandbox).exits(0);
        assert_eq!(causes(&sandbox, key), ["failed", "failed", "answered"]);
        assert_eq!((times_stored(&sandbox, key, "question"), times_stored(&sandbox, key, "a reply")), (1, 1));
        assert_eq!(sandbox.json("status")["spool"]["failedTurns"], 0);
        if !message["id"].is_null() {
            sandbox.ingest(&[message]).exits(0).says("1 duplicate");
        }
    }
}

#[test]
fn a_message_that_a_pause_refuses_is_set_aside_and_a_retry_answers_it() {
    for crash in [None, Some("after-live-send"), Some("after-set-aside")] {
        let (sandbox, gateway) = with_failing_model(json!({}));
        gateway.set_model_down(false);
        gateway.set_paused(true);
        sandbox.spool(&[dm("1", "7", "the question")]);
        if let Some(point) = crash {
            sandbox.crash(INGEST, point);
            sandbox.advance(MINUTE);
        }
        sandbox.run(INGEST);
        sandbox.ok("spool list").says("no reply").says("a budget has paused its session");
        assert_eq!((sandbox.set_aside_reasons().len(), gateway.count("agent")), (1, 1), "{crash:?}");

        gateway.set_paused(false);
        retry(&sandbox).exits(0);
        assert_eq!(causes(&sandbox, &dm_key("1")), ["failed", "answered"], "{crash:?}");
        assert_eq!(times_stored(&sandbox, &dm_key("1"), "question"), 1, "{crash:?}");
    }
}

/// As releases after 2026.9.6 store it, by their source.
#[test]
fn the_notice_of_a_pause_is_no_answer_of_the_model() {
    for (key, is_answer) in [("before-agent-reply:run-1", false), ("run-1", true)] {
        let message = json!({"role": "assistant", "provider": "mock", "model": "m1", "content": "Enough.", "idempotencyKey": key});
        let event = json!({"type": "message", "id": "a", "message": message}).to_string();
        let mut scan = Scan::new(Reach::default(), &LastRun::default());
        scan.add(&event);
        assert_eq!(scan.finish().replies.len(), usize::from(is_answer));
        assert_eq!(Said::in_event(&Event::parse(&event).unwrap()).is_some(), is_answer);
    }
}

#[test]
fn a_crash_around_a_failed_turn_leaves_it_set_aside_once() {
    for point in ["after-live-send", "after-set-aside", "after-file-removal"] {
        let (sandbox, gateway) = with_failing_model(json!({}));
        sandbox.spool(&[dm("1", "7", "the question")]);
        sandbox.crash(INGEST, point);
        sandbox.advance(MINUTE);
        sandbox.run(INGEST);
        assert_eq!((sandbox.set_aside_reasons().len(), gateway.count("agent")), (1, 1), "{point}");
        assert_eq!(causes(&sandbox, &dm_key("1")), ["failed"], "{point}");
    }
}

#[test]
fn a_retry_brings_the_text_if_the_model_would_not_see_it_and_makes_no_second_reset() {
    let (sandbox, gateway) = with_failing_model(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    sandbox.seed([(dm_key("1"), json!({}))]);
    sandbox.ingest(&[dm("1", "7", "/new the question")]).exits(3);
    let listed = sandbox.json("spool list");
    let copy = sandbox.state.join("sessionwarden/spool/failed").join(listed["failed"][0]["name"].as_str().unwrap());
    std::fs::write(&copy, std::fs::read_to_string(&copy).unwrap().replace("the question", "the")).unwrap();
    let prompt =
        || gateway.changes().iter().rfind(|call| call["method"] == "agent").unwrap()["params"]["message"].to_string();
    retry(&sandbox).exits(3);
    assert!(prompt().ends_with("> the\""), "edited: {}", prompt());
    retry(&sandbox).exits(3);
    assert!(prompt().contains("Answer it now"), "unchanged: {}", prompt());
    sandbox.advance(2 * HOUR);
    retry(&sandbox).exits(3);
    assert!(prompt().ends_with("> the\""), "stale: {}", prompt());
    assert_eq!(gateway.count(RESET), 1);
}

#[test]
fn with_the_gateway_stopped_a_retry_waits_and_a_turn_in_flight_is_unknown() {
    let (sandbox, gateway) = with_failing_model(json!({}));
    sandbox.configure_worker(json!({"gateway": {"grace": 0}, "spool": {"offline": "store"}}));
    sandbox.ingest(&[dm("1", "7", "the question")]).exits(3);
    sandbox.spool(&[dm("2", "8", "HOLD")]);
    sandbox.crash(INGEST, "after-live-send");
    drop(gateway);
    sandbox.advance(HOUR);
    retry(&sandbox).exits(75).says("only the gateway can answer it");
    assert_eq!(times_stored(&sandbox, &dm_key("1"), "question"), 1);
    assert_eq!(causes(&sandbox, &dm_key("2")), ["unknown"]);
    sandbox.ok("spool list").says("waiting").says(&dm_key("1"));
}

#[test]
fn a_sender_goes_in_under_their_id_or_if_they_have_limits_and_there_is_no_plugin_not_at_all() {
    let deny = |tool: &str| json!({"deny": [tool]});
    let config = json!({
        "session": {"dmScope": "per-channel-peer"},
        "commands": {"ownerAllowFrom": ["slack:U9"]},
        "tools": {"toolsBySender": {"*": deny("a"), " Channel:Slack:u1": deny("b"), "channel:irc:U2": deny("c")}},
        "channels": {"telegram": {"dmPolicy": "open", "allowFrom": ["*"], "direct": {
            "5": {"tools": deny("d"), "toolsBySender": {"*": deny("e"), "5": deny("f")}},
        }}},
    });
    let messages = [on_slack("U1", "hi"), on_slack("U2", "hi"), on_slack("U9", "hi"), dm("5", "1", "hi")];

    let sandbox = Sandbox::with_config(config.clone());
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.ingest(&messages).exits(0);
    let turns: Vec<_> = gateway.changes().into_iter().filter(|call| call["method"] == SENDERS_TURN).collect();
    let terms = |turn: &Value| json!([turn["params"]["sender"]["id"], turn["params"]["toolPolicy"]]);
    let expected = [json!(["U1", null]), json!(["U2", null]), json!(["5", deny("f")])];
    assert_eq!(turns.iter().map(terms).collect::<Vec<_>>(), expected);
    assert_eq!(gateway.keys("agent"), ["agent:main:slack:direct:u9"], "an owner gets a stranger's rights");

    let sandbox = Sandbox::with_config(config);
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", None, |_, _| json!({"status": "ok", "channelAccounts": {}}));
    sandbox.spool(&messages);
    sandbox.spool(&[on_slack("U3", "/dock-telegram")]);
    for command in [&format!("{INGEST} --dry-run"), INGEST] {
        sandbox.run(command).exits(3).says("2 delivered").says("3 set aside").says("sessionwarden plugin install");
    }
    assert_eq!(gateway.count("agent"), 2);
}

#[test]
fn a_rule_by_a_name_that_the_message_lacks_sets_it_aside() {
    let sandbox = Sandbox::with_config(json!({"tools": {"toolsBySender": {"username:@Ada": {"deny": ["exec"]}}}}));
    let gateway = FakeGateway::with_sessions(&sandbox);
    let named = with(on_slack("U1", "hi"), json!({"sender": {"username": "ada"}}));
    sandbox.ingest(&[on_slack("U1", "hi"), named]).exits(3).says("give sender.username");
    assert_eq!(gateway.count(SENDERS_TURN), 1);
}

#[test]
fn a_hook_is_answered_at_its_address_and_a_dock_moves_the_route() {
    let sandbox = Sandbox::new(json!({"identityLinks": {"ada": ["slack:U1", "telegram:1"]}}));
    let gateway = FakeGateway::with_sessions(&sandbox);
    let hook = json!({"kind": "hook", "hookId": "h", "to": "channel:C1", "text": "hi"});
    sandbox.ingest(&[hook.clone(), with(hook, json!({"channel": "Slack"}))]).exits(3).says("but no channel");
    let turn = gateway.changes().into_iter().find(|call| call["method"] == "agent").unwrap()["params"].clone();
    assert_eq!(json!([turn["deliver"], turn["channel"], turn["to"]]), json!([true, "slack", "channel:C1"]));

    sandbox.ingest(&[on_slack("U1", "hi"), on_slack("U1", "/dock-telegram")]).exits(0);
    assert_eq!(sandbox.entry("slack:direct:ada")["delivery"]["route"]["channel"], "telegram");
    assert_eq!(sandbox.history("dock").len(), 1);
}

#[test]
fn send_waits_for_the_reply_or_says_why_there_is_none() {
    let stopped = Sandbox::new(json!({}));
    stopped.run("send --wait --hook h hello").exits(75).says("nothing was queued");
    assert_eq!(stopped.json("spool list")["waiting"], 0);

    let (sandbox, gateway) = with_failing_model(json!({}));
    sandbox.run("send --wait --system exec hello").exits(2);
    sandbox.run("send --wait --hook h hello").exits(1).says("the model is down").says("spool retry");
    gateway.set_model_down(false);
    for _ in 0..2 {
        assert_eq!(sandbox.ok("send --wait --hook h --id 1 hello").out, "a reply\n");
    }
    assert_eq!(gateway.count("agent"), 2);
    let _daemon = sandbox.daemon();
    assert_eq!(sandbox.json("send --wait --hook h --channel slack --to C1 hello")["reply"], "a reply");
    sandbox.run("send --wait --timeout 1s --hook h HOLD").exits(75).says("stays in the spool");
}

fn in_room(channel: &str, id: &str, more: Value) -> Value {
    let kind = if ["discord", "slack"].contains(&channel) { "channel" } else { "group" };
    with(json!({"channel": channel, "peer": {"kind": kind, "id": id}, "sender": {"id": "7"}, "text": "hi"}), more)
}

/// Each has a sender with limits of their own, so that the plugin takes the turn whatever accounts the gateway has.
#[test]
fn a_turn_has_the_prompt_and_skills_that_its_adapter_would_give_it() {
    let entry = |prompt: &str, skill: &str| json!({"systemPrompt": prompt, "skills": [skill]});
    let open = |rooms: Value| with(json!({"groupPolicy": "open"}), rooms);
    let topics = json!({"topics": {"*": entry("any topic", "t"), "3": {"systemPrompt": " three "}}});
    let config = json!({"tools": {"toolsBySender": {"id:7": {}}}, "channels": {
        "telegram": open(json!({"groups": {"*": entry("any", "a"), "-1": with(entry("one", "o"), topics), "-2": {}}})),
        "discord": open(json!({"guilds": {"10": {"channels": {"*": entry("any", "a"), "11": entry("one", "o"), "12": {}}}}})),
        "slack": open(json!({"channels": {"*": entry("any", "a"), "C1": {"skills": []}}})),
        "whatsapp": open(json!({"groups": {"*": {"systemPrompt": "any"}, "1@g.us": {"systemPrompt": ""}, "2@g.us": {}}})),
    }});
    let thread = json!({"guildId": "10", "parentPeer": {"kind": "channel", "id": "11"}});
    for (message, expected) in [
        (in_room("telegram", "-1", json!({})), json!(["one", ["o"]])),
        (in_room("telegram", "-1", json!({"threadId": "3"})), json!(["one\n\nthree", ["t"]])),
        (in_room("telegram", "-2", json!({})), json!([null, null])),
        (in_room("telegram", "-9", json!({})), json!(["any", ["a"]])),
        (in_room("discord", "19", thread), json!(["one", ["o"]])),
        (in_room("discord", "12", json!({"guildId": "10"})), json!([null, null])),
        (in_room("slack", "C1", json!({})), json!(["any", []])),
        (in_room("whatsapp", "1@g.us", json!({})), json!([null, null])),
        (in_room("whatsapp", "2@g.us", json!({})), json!(["any", null])),
    ] {
        let sandbox = Sandbox::with_config(config.clone());
        let gateway = FakeGateway::with_sessions(&sandbox);
        sandbox.ingest(std::slice::from_ref(&message)).exits(0);
        let turn = gateway.changes().into_iter().find(|call| call["method"] == SENDERS_TURN).unwrap();
        assert_eq!(json!([turn["params"]["systemPrompt"], turn["params"]["skills"]]), expected, "{message}");
    }
}

#[test]
fn a_rooms_limits_are_kept_to_or_the_message_is_set_aside() {
    let guilds = json!({
        "10": {"channels": {"11": {"systemPrompt": "one"}, "12": {"skills": []}}},
        "20": {"channels": {"*": {}, "help": {"tools": {"deny": ["exec"]}}}},
    });
    let config = json!({
        "commands": {"ownerAllowFrom": ["discord:7"]},
        "channels": {"discord": {"groupPolicy": "open", "guilds": guilds}},
    });
    let messages =
        [("10", "11"), ("10", "12"), ("20", "21")].map(|(guild, id)| in_room("discord", id, json!({"guildId": guild})));
    let params = |gateway: &FakeGateway, method: &str| {
        gateway.changes().into_iter().find(|call| call["method"] == method).unwrap()["params"].clone()
    };

    let sandbox = Sandbox::with_config(config.clone());
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.ingest(&messages).exits(3).says("2 delivered").says("help, which is a name");
    let (own_call, by_plugin) = (params(&gateway, "agent"), params(&gateway, SENDERS_TURN));
    assert_eq!(json!([own_call["extraSystemPrompt"], own_call["groupSpace"]]), json!(["one", "10"]));
    assert_eq!(
        json!([by_plugin["sender"], by_plugin["skills"]]),
        json!([null, []]),
        "an owner gets a stranger's rights"
    );

    let sandbox = Sandbox::with_config(config);
    let _gateway =
        FakeGateway::start(&sandbox, "2026.9.6", None, |_, _| json!({"status": "ok", "channelAccounts": {}}));
    sandbox.ingest(&messages[1..2]).exits(3).says("limits the skills, which only the plugin can keep to");
}
