//! Manual pages and completions.

use serde_json::json;

use crate::sandbox::Sandbox;

#[test]
fn every_command_has_a_manual_page_and_completions() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.write("openclaw.json", "broken, which is no matter here");
    sandbox.ok("generate man share/man1");
    let page = |name: &str| std::fs::read_to_string(sandbox.home.path().join(format!("share/man1/{name}.1"))).unwrap();
    assert!(page("sessionwarden").contains(r"\-\-run\-once"));
    let scripts = ["bash", "zsh", "Fish"].map(|shell| sandbox.ok(&format!("generate completions {shell}")).out);
    for command in
        sessionwarden::command().get_subcommands().filter(|it| !it.is_hide_set()).map(clap::Command::get_name)
    {
        assert!(page(&format!("sessionwarden-{command}")).contains(r"\-\-state\-dir"), "{command}");
        assert!(scripts.iter().all(|script| script.contains(command)), "{command}");
    }
}

#[test]
fn a_commands_help_points_to_the_global_flags_and_they_still_work_after_it() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ok("--help").says("--state-dir <DIR>");
    for command in ["status", "erase", "spool", "spool list", "generate man"] {
        for help in [format!("{command} --help"), format!("{command} -h"), format!("help {command}")] {
            let out = sandbox.ok(&help).says("options of every command: sessionwarden --help").out;
            assert!(!out.contains("--state-dir") && !out.contains("--log-format"), "{out}");
        }
    }
    sandbox.write("elsewhere/openclaw.json", "{}");
    let elsewhere = sandbox.state.join("elsewhere").display().to_string();
    assert_eq!(sandbox.json(&format!("status --state-dir {elsewhere}"))["stateDir"], elsewhere);
    for args in ["--json spool list", "spool --json list", "spool list --json"] {
        assert_eq!(sandbox.ok(args).json()["failed"], json!([]), "{args}");
    }
    let script = sandbox.ok("generate completions fish").out;
    assert!(script.lines().any(|line| line.contains("using_subcommand status") && line.contains("-l state-dir")));
}

#[test]
fn flags_complete_their_words() {
    let script = Sandbox::new(json!({})).ok("generate completions bash").out;
    for words in ["2026.7 2026.8 2026.9", "store wait", "text json", "legacy-import spool-ingest"] {
        assert!(script.contains(words), "{words}");
    }
}
