//! Imports that go through the gateway's own importer.
//!
//! The stand-in for `openclaw` has the worker itself fill a store of schema 23. The gateway tests use the real one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::legacy_files::*;
use crate::sandbox::*;

const LATER: &str = "2026.11.10";
const CRASH_POINTS: [&str; 4] =
    ["handover-after-copy", "handover-after-round", "handover-after-check", "handover-after-install"];

impl Sandbox {
    fn programs(&self) -> PathBuf {
        self.state.with_file_name("bin")
    }

    /// `mischief` is shell code that runs in the folder of the clean copy, before the import.
    pub fn install_openclaw(&self, release: &str, mischief: &str) {
        let template = Sandbox::new(json!({}));
        template.imitate_schema_23();
        let (bin, worker) = (self.programs(), env!("CARGO_BIN_EXE_sessionwarden"));
        fs::create_dir_all(&bin).unwrap();
        let empty = bin.join(format!("{release}.sqlite"));
        template.db().execute("VACUUM INTO ?", [empty.to_str()]).unwrap();
        let script = format!(
            r#"#!/bin/sh -e
            PATH=/usr/bin:/bin
            echo "$1" >> {bin:?}/calls
            [ "$1" != --version ] || exec echo "OpenClaw {release} (abc1234)"
            cd "$(dirname "$7")"
            {mischief}
            mkdir -p ../agent
            [ -e ../agent/openclaw-agent.sqlite ] || cp {empty:?} ../agent/openclaw-agent.sqlite
            unset SESSIONWARDEN_TEST_CRASH OPENCLAW_CONFIG_PATH
            {worker:?} import"#
        );
        let program = self.write("../bin/openclaw", script);
        fs::set_permissions(program, fs::Permissions::from_mode(0o700)).unwrap();
    }

    fn beside_openclaw(&self, args: &str) -> Command {
        let mut command = self.command(args);
        command.env("PATH", self.programs());
        command
    }

    pub fn run_beside_openclaw(&self, args: &str) -> Ran {
        Ran::of(&mut self.beside_openclaw(args))
    }

    fn store_version(&self) -> String {
        self.column("SELECT CAST(user_version AS TEXT) FROM pragma_user_version").concat()
    }

    #[track_caller]
    fn assert_no_work_folder(&self) {
        assert!(!self.store("main").database.with_extension("handover").exists());
    }
}

/// One has a torn line, at which the gateway's importer would stop.
fn sessions() -> [Old; 2] {
    let mut torn = Old::new("torn", 4);
    torn.lines.insert(2, b"{\"type\":\"mess\n".to_vec());
    [Old::new("a", 2), torn]
}

#[test]
fn only_a_release_that_is_known_to_adopt_a_starter_gets_one() {
    for (release, is_starter) in [("2026.7.35", true), ("2026.9.6", true), ("2026.8.1", false), (LATER, false)] {
        let sandbox = Sandbox::new(json!({}));
        let files = sandbox.put_legacy(&sessions());
        sandbox.install_openclaw(release, "");
        let importer = if is_starter { json!(null) } else { json!(release) };
        let planned = sandbox.run_beside_openclaw("import --dry-run --json").exits(0).json();
        assert!(!sandbox.store("main").database.exists());
        let done = sandbox.run_beside_openclaw("import --json").exits(0).json();
        for field in ["importer", "sessions", "events", "repairs"] {
            assert_eq!(done["stores"][0][field], planned["stores"][0][field], "{release} {field}");
        }
        assert_eq!(done["stores"][0]["importer"], importer);
        assert_eq!(sandbox.store_version() == "1", is_starter);
        assert_eq!((sandbox.reachable("id-torn").len(), sandbox.history("import").len()), (4, 2));
        sandbox.assert_put_away(&files, 1);
        sandbox.assert_no_work_folder();
        sandbox.ok("import --verify");
    }
}

#[test]
fn without_its_program_a_later_release_gets_no_store_and_nothing_moves() {
    let sandbox = Sandbox::new(json!({}));
    let files = sandbox.put_legacy(&sessions());
    sandbox.gateway_has_run(LATER, 40);
    sandbox.install_openclaw("2026.9.6", "");
    for command in ["import", "import --dry-run", "--run-once --job legacy-import"] {
        sandbox.run(command).exits(1).says("sessionwarden import --openclaw PATH");
        sandbox.run_beside_openclaw(command).exits(1).says("sessionwarden import --openclaw PATH");
    }
    assert!(!sandbox.store("main").database.exists());
    assert!(files_in(&sandbox.state.join(FOLDER)) == files);

    sandbox.install_openclaw(LATER, "");
    sandbox.ok(&format!("import --openclaw {}/openclaw", sandbox.programs().display()));
    sandbox.assert_put_away(&files, 1);
}

#[test]
fn an_importer_that_fails_or_loses_something_moves_and_replaces_nothing() {
    for (mischief, said) in [
        ("echo out of luck; exit 1", "out of luck"),
        ("exit 0", "the store is missing"),
        ("sed -i '$d' id-a.jsonl", "has changed an event of"),
    ] {
        let sandbox = Sandbox::new(json!({}));
        let files = sandbox.put_legacy(&sessions());
        sandbox.install_openclaw(LATER, mischief);
        sandbox.run_beside_openclaw("import").exits(1).says(said);
        assert!(files_in(&sandbox.state.join(FOLDER)) == files);
        assert!(!sandbox.store("main").database.exists());

        sandbox.ok("import");
        let starter = sandbox.dump();
        sandbox.run_beside_openclaw("import").exits(1).says(said);
        assert_eq!(sandbox.dump(), starter);
        sandbox.assert_no_work_folder();
    }
}

#[test]
fn a_hand_over_that_is_killed_is_finished_by_the_next() {
    for (point, is_starter) in CRASH_POINTS.into_iter().flat_map(|point| [(point, false), (point, true)]) {
        let sandbox = Sandbox::new(json!({}));
        let files = sandbox.put_legacy(&sessions());
        if is_starter {
            sandbox.ok("import");
        }
        sandbox.install_openclaw(LATER, "");
        assert_eq!(Ran::of(sandbox.beside_openclaw("import").env("SESSIONWARDEN_TEST_CRASH", point)).code, None);
        assert!(is_starter || files_in(&sandbox.state.join(FOLDER)) == files, "{point}");
        sandbox.run_beside_openclaw("import").exits(0);
        assert_eq!((sandbox.store_version().as_str(), sandbox.reachable("id-torn").len()), ("23", 4), "{point}");
        sandbox.assert_put_away(&files, 1);
        sandbox.assert_no_work_folder();
    }
}

#[test]
fn status_names_a_starter_that_the_gateway_refuses_and_the_job_hands_it_over() {
    let sandbox = Sandbox::with_legacy(&sessions());
    sandbox.ok("import");
    sandbox.ingest(&[dm("7", "m1", "to be deleted")]);
    sandbox.ok(&format!("delete {}", dm_key("7")));
    let entries = sandbox.entries();
    assert!(!sandbox.ok("status").out.contains("has a starter store"));
    sandbox.gateway_has_run("2026.9.5", 18);
    sandbox.ok("status").says("has a starter store").says("sessionwarden import");
    sandbox.run("import").exits(1).says("--openclaw");

    sandbox.install_openclaw("2026.9.5", "");
    assert_eq!(sandbox.run_beside_openclaw("import --dry-run --json").json()["handedOver"], json!(["main"]));
    assert_eq!(sandbox.store_version(), "1");
    sandbox.run_beside_openclaw("--run-once --job legacy-import").exits(0).says("1 handed over");
    assert_eq!((sandbox.store_version().as_str(), sandbox.entries()), ("23", entries));
    sandbox.ok(&format!("restore {}", dm_key("7")));
    assert_eq!(sandbox.texts(&dm_key("7")), ["to be deleted"]);
    assert!(!sandbox.ok("status").out.contains("has a starter store"));
}

#[test]
fn the_job_runs_the_program_only_when_there_is_something_to_import() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.gateway_has_run(LATER, 40);
    sandbox.install_openclaw(LATER, "");
    sandbox.run_beside_openclaw("--run-once --job legacy-import").exits(0);
    assert!(!sandbox.programs().join("calls").exists());
    sandbox.put_legacy(&sessions());
    sandbox.run_beside_openclaw("--run-once --job legacy-import").exits(0).says("2 imported");
    fs::remove_file(sandbox.programs().join("calls")).unwrap();
    sandbox.run_beside_openclaw("--run-once --job legacy-import").exits(0);
    assert!(!sandbox.programs().join("calls").exists());
}

#[test]
fn a_database_with_other_data_of_2026_7_is_not_replaced() {
    let sandbox = Sandbox::with_legacy(&sessions());
    sandbox.ok("import");
    sandbox.db().execute_batch("CREATE TABLE auth_profile_store (json)").unwrap();
    sandbox.install_openclaw(LATER, "");
    sandbox.run_beside_openclaw("import").exits(1).says("other data of OpenClaw 2026.7");
    assert_eq!(sandbox.store_version(), "1");
}

#[test]
fn nothing_is_imported_into_the_stub_of_a_postgres_store() {
    let sandbox = Sandbox::with_config(json!({"database": {"engine": "postgres"}}));
    let files = sandbox.put_legacy(&sessions());
    sandbox.write("agents/main/agent/openclaw-agent.sqlite", "");
    sandbox.db().execute_batch("CREATE TABLE openclaw_engine_anchor (id)").unwrap();
    sandbox.install_openclaw(LATER, "");
    sandbox.run_beside_openclaw("import").exits(1).says("PostgreSQL").says("--session-sqlite import");
    assert_eq!(sandbox.column("SELECT name FROM sqlite_schema"), ["openclaw_engine_anchor"]);
    assert!(files_in(&sandbox.state.join(FOLDER)) == files);
}

#[test]
fn an_index_in_a_folder_whose_name_is_not_the_agents_id_is_imported() {
    let sandbox = Sandbox::with_config(json!({"agents": {"list": [{"id": "main"}, {"id": "Ops"}, {"id": "My Team"}]}}));
    let folders = [("Ops", "ops"), ("ops", "ops"), ("My Team", "my-team"), ("MAIN", "main"), ("Gone", "gone")];
    for (number, (folder, agent)) in folders.iter().enumerate() {
        let session = Old { key: format!("agent:{agent}:explicit:n{number}"), ..Old::new(&format!("n{number}"), 2) };
        sandbox.put_files(&format!("agents/{folder}/sessions"), &files_of(&[session]));
    }
    sandbox.ok("import");
    for (number, (folder, agent)) in folders.iter().enumerate() {
        assert!(!sandbox.state.join(format!("agents/{folder}/sessions/sessions.json")).exists(), "{folder}");
        sandbox.ok(&format!("transcript agent:{agent}:explicit:n{number}")).says(&text(1));
    }
    sandbox.ok("import --verify");
}
