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
fn flags_complete_their_words() {
    let script = Sandbox::new(json!({})).ok("generate completions bash").out;
    for words in ["2026.7 2026.8 2026.9", "store wait", "text json", "legacy-import spool-ingest"] {
        assert!(script.contains(words), "{words}");
    }
}
