//! The plugin's files, as built in and as written out, and what `plugin` does before and around the installer.
//! tests/gateway/test_plugin_commands.py runs the real installer.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;
use sessionwarden::internals::config::Paths;
use sessionwarden::internals::gateway::plugin;

use crate::sandbox::{Ran, Sandbox};

/// The visible files of a folder, by name.
fn contents(dir: &Path) -> BTreeMap<String, String> {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    entries
        .map(|entry| (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap()))
        .filter(|(name, _)| !name.starts_with('.'))
        .collect()
}

fn built_in() -> BTreeMap<String, String> {
    plugin::FILES.iter().map(|file| (file.name.to_owned(), file.text.to_owned())).collect()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn every_file_of_the_plugin_is_built_in() {
    let source = contents(&Path::new(env!("CARGO_MANIFEST_DIR")).join("plugin"));
    let listed = built_in();
    assert_eq!(Vec::from_iter(listed.keys()), Vec::from_iter(source.keys()));
    assert!(listed == source, "an entry of FILES has another file's text");
}

#[test]
fn an_upgrade_removes_only_the_files_of_the_older_version() {
    let home = tempfile::tempdir().unwrap();
    let paths = Paths::in_state(home.path().join("state"), home.path().into());
    let dir = plugin::folder(&paths);
    assert!(!plugin::is_stale_on_disk(&paths));
    plugin::write_in_state(&paths, &dir).unwrap();
    assert!(contents(&dir) == built_in());
    assert!(!plugin::is_stale_on_disk(&paths));
    assert_eq!([mode(&paths.state), mode(&paths.worker), mode(&dir.join("index.js"))], [0o700, 0o700, 0o644]);

    fs::write(dir.join(".sessionwarden-files"), "index.js\nolder.js\n../outside\n..\n").unwrap();
    for name in ["index.js", "older.js", "notes.txt", "../outside"] {
        fs::write(dir.join(name), "old").unwrap();
    }
    assert!(plugin::is_stale_on_disk(&paths));
    plugin::write(&dir).unwrap();
    let mut expected = built_in();
    expected.insert("notes.txt".into(), "old".into());
    assert!(contents(&dir) == expected);
    assert!(!plugin::is_stale_on_disk(&paths));

    plugin::delete(&dir).unwrap();
    assert_eq!(Vec::from_iter(contents(&dir).keys()), ["notes.txt"]);
    assert!(paths.worker.join("outside").exists());
    assert!(!plugin::is_stale_on_disk(&paths));
}

#[test]
fn write_needs_no_state_and_overwrites_nothing_foreign() {
    let sandbox = Sandbox::new(json!({}));
    let home = sandbox.home.path();
    sandbox.ok("plugin write out/new --state-dir none").says("plugins.allow").says(r#""paths":["/"#);
    assert!(contents(&home.join("out/new")) == built_in());
    assert!(!home.join("none").exists());

    fs::write(home.join("out/package.json"), "mine").unwrap();
    sandbox.run("plugin write out").exits(2).says("not the plugin's");
    assert_eq!(fs::read_to_string(home.join("out/package.json")).unwrap(), "mine");
    assert!(!home.join("out/index.js").exists());

    fs::set_permissions(home.join("out/new"), fs::Permissions::from_mode(0o777)).unwrap();
    sandbox.run("plugin write out/new").exits(2).says("everyone can write");
}

/// Puts an `openclaw` of this release in the home folder. It notes each command in `calls`, and then runs `then`.
fn stand_in(sandbox: &Sandbox, release: &str, then: &str) {
    let script = format!(
        r#"#!/bin/sh
[ "$1" = --version ] && echo "OpenClaw {release} (abc1234)" && exit
echo "$OPENCLAW_STATE_DIR $OPENCLAW_CONFIG_PATH $*" >> calls
{then}"#
    );
    // Written by a child: a file that this process has open while another test forks cannot be run.
    let write = ["-c", r#"printf %s "$0" > openclaw && chmod 700 openclaw"#, &script];
    Ran::of(std::process::Command::new("sh").args(write).current_dir(sandbox.home.path())).exits(0);
}

#[test]
fn install_changes_nothing_where_it_cannot_work() {
    let sandbox = Sandbox::new(json!({}));
    Ran::of(sandbox.command("plugin install").env("PATH", sandbox.home.path())).exits(2).says("plugin write");
    let install = || sandbox.run("plugin install --openclaw ./openclaw");
    stand_in(&sandbox, "2026.7.35", "");
    install().exits(1).says("2026.7 or earlier");
    stand_in(&sandbox, "2026.9.6", "");
    sandbox.gateway_has_run("2026.7.35", 1);
    install().exits(1).says("2026.7 or earlier");
    sandbox.gateway_has_run("2026.8.2", 15);
    install().exits(2).says("2026.8.2 owns");
    stand_in(&sandbox, "2026.8.2", "");
    sandbox.ok("plugin install --openclaw ./openclaw --dry-run").says("plugins.load.paths");
    sandbox.write("openclaw.json", "{plugins: {enabled: false}}");
    install().exits(2).says("plugins.enabled is false");
    assert!(!sandbox.home.path().join("calls").exists());
    assert!(!sandbox.state.join("sessionwarden/plugin").exists());
}

#[test]
fn the_installer_gets_the_workers_paths_and_its_failure_is_shown() {
    let sandbox = Sandbox::new(json!({}));
    let (state, config) = (sandbox.state.display(), sandbox.write("other.json", "{}"));
    stand_in(&sandbox, "2026.9.6", "echo the config is read-only >&2; exit 1");
    let args = format!("plugin install --openclaw ./openclaw --config {}", config.display());
    sandbox.run(&args).exits(1).says("This will:").says("the config is read-only");
    let calls = fs::read_to_string(sandbox.home.path().join("calls")).unwrap();
    assert!(calls.starts_with(&format!("{state} {} plugins install ", config.display())), "{calls}");
}

#[test]
fn remove_keeps_the_files_while_the_config_names_them() {
    let sandbox = Sandbox::new(json!({}));
    let dir = sandbox.state.join("sessionwarden/plugin");
    sandbox.write("openclaw.json", json!({"plugins": {"load": {"paths": [dir]}}}).to_string());
    for installer in ["exit 1", "exit 0"] {
        stand_in(&sandbox, "2026.8.2", installer);
        sandbox.run("plugin remove --openclaw ./openclaw").exits(1).says("The files stay");
        assert!(contents(&dir) == built_in());
    }
    stand_in(&sandbox, "2026.8.2", r#"echo {} > "$OPENCLAW_CONFIG_PATH""#);
    sandbox.ok("plugin remove --openclaw ./openclaw");
    assert!(!dir.exists());
}

#[test]
fn on_a_terminal_install_asks_first() {
    let sandbox = Sandbox::new(json!({}));
    stand_in(&sandbox, "2026.9.6", "");
    let answer = |flags: &str, typed: &str| {
        let terminal = nix::pty::openpty(None, None).unwrap();
        nix::unistd::write(&terminal.master, typed.as_bytes()).unwrap();
        Ran::of(sandbox.command(&format!("plugin install --openclaw ./openclaw {flags}")).stdin(terminal.slave))
    };
    answer("", "\n").exits(1).says("cancelled");
    assert!(!sandbox.home.path().join("calls").exists());
    assert!(!sandbox.state.join("sessionwarden/plugin").exists());
    answer("", "Y\n").exits(0).says("Installed");
    answer("--yes", "n\n").exits(0).says("Installed");
}

#[test]
fn the_plugin_has_the_version_of_the_worker() {
    let package: serde_json::Value = serde_json::from_str(&built_in()["package.json"]).unwrap();
    assert_eq!(package["version"], plugin::version(), "plugin/package.json and Cargo.toml differ");
}

#[test]
fn the_files_of_an_installed_package_are_never_written_over() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.write("extensions/sessionwarden/bin/sessionwarden", "");
    let manifest = sandbox.write("extensions/sessionwarden/openclaw.plugin.json", r#"{"id": "sessionwarden"}"#);
    let (dir, before) = (manifest.parent().unwrap(), sandbox.snapshot());
    assert!(plugin::write(dir).unwrap_err().to_string().contains("the add-on is installed here"));
    assert!(sandbox.snapshot() == before && !plugin::is_written(dir));
}
