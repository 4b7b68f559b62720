//! Who the owner is, and what `status` says where no alert can reach them.

use sessionwarden::internals::config;
use sessionwarden::internals::gateway::StateDir;
use sessionwarden::ops::alerts::send_test;

use super::*;

fn naming(owners: &Value, channels: &Value) -> Sandbox {
    Sandbox::with_config(json!({"commands": {"ownerAllowFrom": owners}, "channels": channels}))
}

#[test]
fn each_form_of_an_entry_names_one_person_or_says_why_not() {
    let one = json!({"telegram": {"allowFrom": ["7"]}});
    let two = json!({"telegram": {"allowFrom": ["7"]}, "discord": {}});
    for (entries, channels, owner) in [
        (json!(["telegram:42"]), &one, Ok("telegram:42")),
        (json!([" Telegram: 42 "]), &two, Ok("telegram:42")),
        (json!(["tg:42"]), &two, Ok("telegram:42")),
        (json!(["*", "", 42]), &one, Ok("telegram:42")),
        (json!([7]), &two, Ok("telegram:7")),
        (json!(["discord:user:9"]), &two, Ok("discord:9")),
        (json!(["discord:<@!9>"]), &two, Ok("discord:9")),
        (json!(["@Ann:x.test"]), &json!({"matrix": {}, "telegram": {}}), Ok("matrix:@Ann:x.test")),
        (json!(["42"]), &json!({"telegram": {}, "discord": {"enabled": false}}), Ok("telegram:42")),
        (json!([]), &one, Err("names no owner; run `sessionwarden setup --owner")),
        (json!([42]), &two, Err("does not say which channel")),
        (json!(["telegram:*"]), &one, Err("does not name one person")),
        (json!(["discord:channel:9"]), &two, Err("does not name one person")),
        (json!(["accessGroup:staff"]), &one, Err("does not name one person")),
        (json!(["telegram:-1001"]), &one, Err("is not a person's id")),
        (json!(["telegram:@ann"]), &one, Err("is not a person's id")),
        (json!(["telegram:${NOT_SET}"]), &one, Err("a variable that is not set")),
    ] {
        let alerts = &naming(&entries, channels).json("status")["alerts"];
        match owner {
            Ok(owner) => assert!(alerts["state"] == "on" && alerts["owner"] == owner, "{entries}: {alerts}"),
            Err(why) => {
                assert_eq!(alerts["state"], "no-owner", "{entries}");
                assert_has(alerts["detail"].as_str().unwrap(), &[why]);
            }
        }
    }
}

#[test]
fn an_id_counts_on_its_channel_or_with_none_on_all() {
    let sandbox = naming(&json!(["telegram:42", 7, "*"]), &json!({"telegram": {}, "discord": {}}));
    let directory = StateDir::load(&sandbox.runner().options.paths, Default::default()).unwrap();
    let owners = config::owners(&directory.config, &directory.worker, &directory.settings);
    let senders = [("Telegram", "42"), ("discord", "42"), ("discord", "7"), ("telegram", "*"), ("telegram", "")];
    assert_eq!(senders.map(|(channel, id)| owners.includes(channel, id)), [true, false, true, false, false]);
}

#[test]
fn the_workers_file_outranks_the_gateways_and_the_next_owner_stands_in() {
    let (sandbox, chats) = with_owner();
    sandbox.configure_worker(json!({"owner": ["telegram:1", "discord:2", "telegram:3"]}));
    assert_eq!(send_test(&sandbox.runner()).unwrap().to_string(), "telegram:1");
    chats.blocked.lock().push("telegram:1");
    poison(&sandbox, MAIN);
    sandbox.ok("--run-once");
    assert_eq!(Vec::from_iter(chats.sent.lock().iter().map(|sent| sent["to"].clone())), ["telegram:1", "user:2"]);
}

#[test]
fn setup_says_so_if_its_test_reached_only_the_next_owner() {
    const SETUP: &str = "setup --yes --skip chat,plugin,proof,worker,reset";
    let (sandbox, chats) = with_owner();
    sandbox.configure_worker(json!({"owner": ["telegram:1", "discord:2"]}));
    chats.blocked.lock().push("telegram:1");
    sandbox.run(SETUP).exits(1).says("it went to discord:2 instead");
    chats.blocked.lock().clear();
    sandbox.ok(SETUP).says("telegram:1, who has been sent a test alert");
}

#[test]
fn nothing_is_sent_while_alerts_are_off() {
    let (sandbox, chats) = with_owner();
    sandbox.configure_worker(json!({"alerts": {"enabled": false}}));
    poison(&sandbox, MAIN);
    assert_eq!(chats.after(&sandbox, 0), "");
    sandbox.ok("status").says("off, as alerts.enabled is false");
}

#[test]
fn without_the_plugin_nothing_is_sent_and_all_say_why() {
    let sandbox = Sandbox::with_config(config());
    sandbox.seed([(MAIN, full())]);
    assert_has(&send_test(&sandbox.runner()).unwrap_err().to_string(), &["only a running gateway"]);
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", None, agree);
    for command in ["--run-once", "status"] {
        sandbox.ok(command).says("alerts are sent by the plugin");
    }
    assert_eq!(gateway.methods(), [""; 0]);
}
