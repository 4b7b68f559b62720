//! `setup` and `uninstall`, with stand-ins for the service managers and the gateway. Each run has only those on `PATH`.
//! tests/gateway/test_setup.py has real gateways judge.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use sessionwarden::internals::gateway::plugin;

use crate::fake_gateway::{FakeGateway, passed_self_test};
use crate::sandbox::*;

const SYSTEMCTL: &str = r#"case $2 in
    is-enabled) [ -s "enabled.$3" ] ;;
    is-active) [ -s "active.$3" ] ;;
    enable) echo yes > "enabled.$3" ;;
    restart) echo yes > "active.$3" ;;
    disable) : > "enabled.$4"; : > "active.$4" ;;
esac"#;
const LAUNCHCTL: &str = r#"case "$1 $2" in
    "print gui/"*/*) [ -s loaded ] && echo "pid = 7" ;;
    bootstrap*) echo yes > loaded ;;
    bootout*) : > loaded ;;
esac"#;
const OPENCLAW: &str = r#"[ "$1" != --version ] || echo "OpenClaw 2026.9.6 (abc1234)""#;
const UNIT: &str = ".config/systemd/user/sessionwarden.service";
const ONLY_WORKER: &str = "setup --yes --skip chat,plugin,proof,reset,alerts";
const ONLY_SETTINGS: &str = "setup --skip plugin,proof,worker,reset";

/// It notes each call in `calls`, and then runs `script` in the home folder.
fn stand_in(sandbox: &Sandbox, name: &str, script: &str) {
    let script = format!("#!/bin/sh\ncd \"$HOME\"; echo \"{name} $*\" >> calls\n{script}\n");
    // Written by a child: a file that this process has open while another test forks cannot be run.
    let write = ["-c", r#"mkdir -p bin && printf %s "$0" > "bin/$1" && chmod 700 "bin/$1""#, &script, name];
    Ran::of(Command::new("sh").args(write).current_dir(sandbox.home.path())).exits(0);
}

fn in_home(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.home.path().join(name)
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(in_home(sandbox, name)).unwrap_or_default()
}

fn command(sandbox: &Sandbox, args: &str) -> Command {
    let mut command = sandbox.command(args);
    command.env("PATH", in_home(sandbox, "bin"));
    command
}

fn run(sandbox: &Sandbox, args: &str) -> Ran {
    Ran::of(&mut command(sandbox, args))
}

fn on_terminal(sandbox: &Sandbox, args: &str, typed: &str) -> Ran {
    let terminal = nix::pty::openpty(None, None).unwrap();
    nix::unistd::write(&terminal.master, typed.as_bytes()).unwrap();
    Ran::of(command(sandbox, args).stdin(terminal.slave))
}

/// The state of each step, by its name.
#[track_caller]
fn states(sandbox: &Sandbox, args: &str, code: i32) -> Value {
    let steps = run(sandbox, &format!("{args} --json")).exits(code).json()["steps"].as_array().unwrap().clone();
    steps.iter().map(|step| (step["name"].as_str().unwrap().to_owned(), step["state"].clone())).collect()
}

fn worker_settings(sandbox: &Sandbox) -> Value {
    sessionwarden::internals::base::json5::parse(&read(sandbox, ".openclaw/sessionwarden/config.json5")).unwrap()
}

fn with_telegram(more: Value) -> Sandbox {
    Sandbox::with_config(with(json!({"channels": {"telegram": {"allowFrom": ["*", 42, "telegram:43"]}}}), more))
}

fn unpack_add_on(sandbox: &Sandbox, folder: &str, version: &str) {
    sandbox.write(&format!("{folder}/bin/sessionwarden"), "");
    sandbox.write(&format!("{folder}/openclaw.plugin.json"), r#"{"id": "sessionwarden"}"#);
    sandbox.write(&format!("{folder}/package.json"), json!({"version": version}).to_string());
}

#[test]
fn without_consent_nothing_changes() {
    let sandbox = with_telegram(json!({}));
    stand_in(&sandbox, "systemctl", SYSTEMCTL);
    stand_in(&sandbox, "openclaw", OPENCLAW);
    let before = sandbox.snapshot();
    let planned = states(&sandbox, "setup --dry-run --owner telegram:42", 0);
    for step in ["chat", "plugin", "worker", "reset", "alerts"] {
        assert_eq!(planned[step], "planned", "{step}");
    }
    run(&sandbox, "setup").exits(2).says("nothing was changed, as there is no terminal").says("04:00");
    on_terminal(&sandbox, "setup", "n\n\nno\nn\n\n").exits(0).says("Left as it is");
    run(&sandbox, "setup --yes --owner telegram:*").exits(2).says("--owner");
    assert!(sandbox.snapshot() == before);
    assert!(!in_home(&sandbox, ".config").exists());
    let only_looks = |call: &str| ["--version", "show-environment", " is-"].iter().any(|word| call.contains(word));
    assert!(read(&sandbox, "calls").lines().all(only_looks), "{}", read(&sandbox, "calls"));
}

#[test]
fn the_operators_comments_and_choices_survive() {
    let sandbox = with_telegram(json!({}));
    let written = "\u{feff}// mine\r\n{\r\n  reset: { quiet: '5m' }, // why\r\n  chat: { /* soon */ },\r\n}\r\n";
    let real = sandbox.write("../dotfiles/warden.json5", written);
    fs::create_dir(sandbox.state.join("sessionwarden")).unwrap();
    std::os::unix::fs::symlink(&real, sandbox.state.join("sessionwarden/config.json5")).unwrap();

    run(&sandbox, &format!("{ONLY_SETTINGS} --yes --owner telegram:42")).exits(0).says("once the gateway is running");
    run(&sandbox, &format!("{ONLY_SETTINGS} --yes --owner Telegram:43")).exits(0);
    let edited = fs::read_to_string(&real).unwrap();
    for kept in ["// mine\r\n", "reset: { quiet: '5m' }, // why\r\n", "/* soon */"] {
        assert!(edited.contains(kept), "{edited}");
    }
    let expected = json!({"reset": {"quiet": "5m"}, "chat": {"commands": true}, "owner": ["telegram:43"]});
    assert_eq!(worker_settings(&sandbox), expected);
    let again = states(&sandbox, ONLY_SETTINGS, 0);
    assert_eq!([&again["chat"], &again["alerts"]], ["ok", "ok"]);

    let choices = "{chat: {commands: false}, alerts: {enabled: false}}";
    fs::write(&real, choices).unwrap();
    sandbox.write("openclaw.json", "{session: {reset: {mode: 'none'}}}");
    let steps = states(&sandbox, "setup --yes --skip plugin,worker", 0);
    assert_eq!([&steps["chat"], &steps["alerts"], &steps["reset"]], ["skipped", "skipped", "ok"]);
    assert_eq!(fs::read_to_string(&real).unwrap(), choices);
}

#[test]
fn an_owner_in_an_included_file_is_not_said_to_be_replaced() {
    let sandbox = with_telegram(json!({}));
    let including = json!({"$include": "mine.json5", "chat": {"commands": true}});
    sandbox.configure_worker(including.clone());
    sandbox.write("sessionwarden/mine.json5", "{owner: ['telegram:42']}");
    run(&sandbox, &format!("{ONLY_SETTINGS} --yes --owner telegram:43"))
        .exits(1)
        .says("owner is set in a file that this one includes");
    assert_eq!(worker_settings(&sandbox), including);
}

#[test]
fn chat_commands_from_an_included_file_are_set_where_the_plugin_reads_them() {
    let sandbox = with_telegram(json!({}));
    sandbox.configure_worker(json!({"$include": "mine.json5"}));
    sandbox.write("sessionwarden/mine.json5", "{chat: {commands: true}}");
    assert_eq!(states(&sandbox, &format!("{ONLY_SETTINGS} --yes"), 0)["chat"], "changed");
    assert_eq!(worker_settings(&sandbox)["chat"], json!({"commands": true}));
    assert_eq!(states(&sandbox, ONLY_SETTINGS, 0)["chat"], "ok");
}

#[test]
fn the_owner_is_asked_for_and_never_guessed() {
    let sandbox = with_telegram(json!({}));
    run(&sandbox, &format!("{ONLY_SETTINGS} --yes"))
        .exits(0)
        .says("No owner is named")
        .says("telegram:42, telegram:43");
    assert_eq!(worker_settings(&sandbox), json!({"chat": {"commands": true}}));
    on_terminal(&sandbox, ONLY_SETTINGS, "telegram:me\n2\ny\n").exits(0).says("which is a number");
    assert_eq!(worker_settings(&sandbox)["owner"], json!(["telegram:43"]));

    let named = with_telegram(json!({"commands": {"ownerAllowFrom": ["telegram:7"]}}));
    run(&named, &format!("{ONLY_SETTINGS} --yes")).exits(0).says("Alerts go to telegram:7");
    assert_eq!(worker_settings(&named)["owner"], Value::Null);
}

#[test]
fn a_systemd_unit_is_written_started_mended_and_removed() {
    let sandbox = Sandbox::new(json!({}));
    run(&sandbox, ONLY_WORKER).exits(1).says("neither systemctl nor launchctl");
    stand_in(&sandbox, "systemctl", "echo Failed to connect to bus >&2; exit 1");
    run(&sandbox, ONLY_WORKER).exits(1).says("Failed to connect to bus").says("cron");

    stand_in(&sandbox, "systemctl", SYSTEMCTL);
    assert_eq!(states(&sandbox, ONLY_WORKER, 0)["worker"], "changed");
    let (unit, program) = (read(&sandbox, UNIT), fs::canonicalize(env!("CARGO_BIN_EXE_sessionwarden")).unwrap());
    assert!(unit.contains(&format!("\nExecStart={program:?} \"--state-dir\" {:?}\n", sandbox.state)), "{unit}");
    assert_eq!(states(&sandbox, ONLY_WORKER, 0)["worker"], "ok");
    assert_eq!(read(&sandbox, "calls").matches("restart sessionwarden.service").count(), 1);

    fs::write(in_home(&sandbox, UNIT), unit.replace("ExecStart=\"", "ExecStart=\"/moved")).unwrap();
    assert_eq!(states(&sandbox, ONLY_WORKER, 0)["worker"], "changed");
    assert_eq!(read(&sandbox, UNIT), unit);

    fs::write(in_home(&sandbox, UNIT), "[Service]\nExecStart=mine\n").unwrap();
    fs::remove_file(in_home(&sandbox, "active.sessionwarden.service")).unwrap();
    assert_eq!(states(&sandbox, ONLY_WORKER, 0)["worker"], "changed");
    assert_eq!(read(&sandbox, UNIT), "[Service]\nExecStart=mine\n");

    stand_in(&sandbox, "systemctl", "exit 1");
    run(&sandbox, "uninstall --yes").exits(1).says("cannot be stopped");
    stand_in(&sandbox, "systemctl", SYSTEMCTL);
    fs::write(in_home(&sandbox, "enabled.sessionwarden-once.timer"), "yes").unwrap();
    run(&sandbox, "uninstall --yes").exits(0);
    assert!(!in_home(&sandbox, UNIT).exists());
    for file in ["active.sessionwarden.service", "enabled.sessionwarden.service", "enabled.sessionwarden-once.timer"] {
        assert_eq!(read(&sandbox, file), "", "{file}");
    }
}

#[test]
fn each_state_directory_has_its_own_service_and_an_odd_path_stays_a_path() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.write("../.openclaw-work/openclaw.json", "{}");
    let odd = sandbox.write("../a%h$HOME\"&<b>.json", "{}");
    let args = format!("{ONLY_WORKER} --profile work --config {}", odd.display());

    stand_in(&sandbox, "launchctl", LAUNCHCTL);
    assert_eq!(states(&sandbox, &args, 0)["worker"], "changed");
    assert_eq!(states(&sandbox, &args, 0)["worker"], "ok");
    let agent = read(&sandbox, "Library/LaunchAgents/sessionwarden-work.plist");
    assert!(agent.contains("<string>sessionwarden-work</string>"), "{agent}");
    assert!(agent.contains("/a%h$HOME\"&amp;&lt;b&gt;.json' 2>>"), "{agent}");
    run(&sandbox, "uninstall --yes --profile work").exits(0);
    assert_eq!(read(&sandbox, "loaded") + &read(&sandbox, "Library/LaunchAgents/sessionwarden-work.plist"), "");

    stand_in(&sandbox, "systemctl", SYSTEMCTL);
    run(&sandbox, &args).exits(0);
    let unit = read(&sandbox, ".config/systemd/user/sessionwarden-work.service");
    assert!(unit.contains("/a%%h$$HOME\\\"&<b>.json\"\n"), "{unit}");
}

#[test]
fn a_state_directory_has_one_service_by_whatever_link_it_is_named() {
    let sandbox = Sandbox::new(json!({}));
    stand_in(&sandbox, "systemctl", SYSTEMCTL);
    std::os::unix::fs::symlink(&sandbox.state, in_home(&sandbox, "data")).unwrap();
    run(&sandbox, ONLY_WORKER).exits(0);
    assert!(in_home(&sandbox, UNIT).exists());
    run(&sandbox, "uninstall --yes --state-dir data").exits(0);
    assert!(!in_home(&sandbox, UNIT).exists());
}

#[test]
fn beside_the_add_on_nothing_is_linked_and_what_hides_it_is_cleared() {
    for folder in ["extensions/sessionwarden", "npm/projects/sessionwarden/node_modules/sessionwarden"] {
        let sandbox = Sandbox::new(json!({}));
        let older = sandbox.state.join("sessionwarden/plugin");
        sandbox.ok(&format!("plugin write {}", older.display()));
        let entries = json!({"sessionwarden": {"enabled": false}});
        let plugins = json!({"load": {"paths": ["~/other", older]}, "allow": ["telegram"], "entries": entries});
        sandbox.write("openclaw.json", json!({"plugins": plugins}).to_string());
        let gateway = FakeGateway::start(&sandbox, "2026.9.6", Some(passed_self_test()), |_, _| json!({"hash": "h"}));

        unpack_add_on(&sandbox, folder, "0.0.1");
        run(&sandbox, "plugin install").exits(2).says("version 0.0.1 of the add-on");
        unpack_add_on(&sandbox, folder, plugin::version());
        run(&sandbox, "plugin install").exits(0);
        assert_eq!(gateway.methods(), ["config.get", "config.patch"]);
        let sent = gateway.changes()[1]["params"].clone();
        let entries = json!({"sessionwarden": {"enabled": true}});
        let plugins =
            json!({"load": {"paths": ["~/other"]}, "entries": entries, "allow": ["telegram", "sessionwarden"]});
        assert_eq!(serde_json::from_str::<Value>(sent["raw"].as_str().unwrap()).unwrap(), json!({"plugins": plugins}));
        assert_eq!(sent["baseHash"], "h");
        assert!(!older.exists());
        assert_eq!(states(&sandbox, ONLY_WORKER, 0)["worker"], "ok");
    }
}

#[test]
fn plugin_write_leaves_the_add_on_alone_and_does_not_fail() {
    let sandbox = Sandbox::new(json!({}));
    unpack_add_on(&sandbox, "extensions/sessionwarden", plugin::version());
    let before = sandbox.snapshot();
    sandbox.ok("plugin write").says("Nothing was written");
    assert!(sandbox.snapshot() == before);
}

fn with_a_hold() -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.gateway_has_run("2026.9.6", 18);
    sandbox.configure_worker(json!({"retention": {"rules": [{"keep": "forever"}]}}));
    sandbox.seed([("hook:held", json!({})), ("hook:theirs", json!({"pinnedAt": 5}))]);
    sandbox.ok("--run-once --job holds");
    assert_eq!(sandbox.entry("hook:held")["pinnedAt"], 0);
    sandbox
}

#[test]
fn uninstall_ends_the_daemon_takes_holds_off_and_keeps_the_journal() {
    let sandbox = with_a_hold();
    sandbox.configure_job("holds", TICKS_EACH_SECOND);
    let daemon = sandbox.start("");
    run(&sandbox, "uninstall").exits(2).says("Take off 1 hold").says("no terminal");
    run(&sandbox, "uninstall --dry-run --yes").exits(0).says("Stop the daemon");
    on_terminal(&sandbox, "uninstall", "\n").exits(1).says("cancelled");
    assert_eq!(sandbox.entry("hook:held")["pinnedAt"], 0);

    on_terminal(&sandbox, "uninstall", "y\n").exits(0).says("Took off 1 hold");
    daemon.wait_for_log("stopped");
    assert_eq!(sandbox.entry("hook:held")["pinnedAt"], Value::Null);
    assert_eq!(sandbox.entry("hook:theirs")["pinnedAt"], 5);
    assert_eq!(sandbox.history("unpin").len(), 1);
    assert!(states(&sandbox, "uninstall", 0).as_object().unwrap().values().all(|state| state == "ok"));

    sandbox.spool(&[dm("1", "a", "waits")]);
    run(&sandbox, "uninstall --yes --delete-data").exits(0).says("The spool has 1 file");
    assert!(!sandbox.state.join("sessionwarden").exists());
    sandbox.assert_sound();
}

#[test]
fn uninstall_changes_nothing_while_a_hold_cannot_be_taken_off() {
    let sandbox = with_a_hold();
    let listed = json!({"paired": [{"deviceId": "a", "displayName": "sessionwarden"}]});
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", None, move |_, _| listed.clone());
    run(&sandbox, "uninstall --yes").exits(75).says("1 hold cannot be taken off").says("Nothing was changed");
    assert_eq!(gateway.methods(), ["device.pair.list"]);
}

#[test]
fn uninstall_unpairs_only_our_devices() {
    let sandbox = Sandbox::new(json!({}));
    let paired =
        json!([{"deviceId": "phone", "displayName": "Phone"}, {"deviceId": "a", "displayName": "sessionwarden"}]);
    let pending = json!([{"deviceId": "b", "displayName": "sessionwarden spool", "requestId": "r"}]);
    let listed = json!({"paired": paired, "pending": pending});
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", None, move |_, _| listed.clone());
    let key = sandbox.write("sessionwarden/devices/admin.key", "07".repeat(32));
    run(&sandbox, "uninstall --yes").exits(0).says("Unpaired 2 devices");
    let sent: Vec<_> = gateway.changes()[2..].iter().map(|call| json!([call["method"], call["params"]])).collect();
    let expected = json!([["device.pair.reject", {"requestId": "r"}], ["device.pair.remove", {"deviceId": "a"}]]);
    assert_eq!(json!(sent), expected);
    assert!(!key.exists());

    let stopped = Sandbox::new(json!({}));
    let key = stopped.write("sessionwarden/devices/admin.key", "07".repeat(32));
    run(&stopped, "uninstall --yes").exits(75).says("openclaw devices remove ");
    assert!(!key.exists());
}

#[test]
fn it_logs_nothing_of_the_changes_that_it_makes_itself() {
    let ran = run(&with_telegram(json!({})), &format!("{ONLY_SETTINGS} --yes --owner telegram:43"));
    assert!(ran.out.contains("changed") && !ran.err.contains("INFO"), "{ran:?}");
}
