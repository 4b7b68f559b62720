//! What the commands print.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::json;
use sessionwarden::model::shell::{for_shell, is_unprintable};

use crate::fake_gateway::FakeGateway;
use crate::sandbox::*;

/// What a command prints to a terminal of this width.
pub fn on_terminal(command: &mut Command, columns: u16) -> String {
    let size = nix::pty::Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = nix::pty::openpty(&size, None).unwrap();
    // Unlike the originals, the copies are closed in the children of other tests, which would hold the end back.
    let (master, slave) = (terminal.master.try_clone().unwrap(), terminal.slave.try_clone().unwrap());
    drop(terminal);
    let mut child = command.stderr(slave.try_clone().unwrap()).stdout(slave).spawn().unwrap();
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut printed = Vec::new();
    // Linux reports the end of a terminal's output as an error.
    let _ = std::fs::File::from(master).read_to_end(&mut printed);
    child.wait().unwrap();
    assert!(!printed.is_empty());
    let printed = String::from_utf8(printed).unwrap();
    printed.lines().filter(|line| !line.contains("SESSIONWARDEN_TEST_CLOCK")).collect::<Vec<_>>().join("\n")
}

#[test]
fn keys_stay_whole_on_a_terminal_and_a_pipe_is_never_wrapped() {
    let sandbox = Sandbox::new(json!({}));
    let key = "agent:main:msteams:direct:123456789012345678-abcdefgh-1234-5678-9012-3456";
    sandbox.seed([(key.trim_start_matches("agent:main:"), json!({"age": 40 * DAY}))]);
    let whole = |args: &str| {
        for columns in [30, 80] {
            let printed = on_terminal(&mut sandbox.command(args), columns);
            assert!(printed.contains(key), "{printed}");
        }
    };
    ["sessions", "status", "--run-once --dry-run", "cleanup --dry-run"].into_iter().for_each(whole);
    sandbox.ok("cleanup");
    whole("history");
    let narrow = on_terminal(&mut sandbox.command("history"), 80);
    assert!(narrow.lines().count() <= 7 && narrow.lines().all(|line| line.len() <= 80), "{narrow}");
    assert_eq!(Ran::of(sandbox.command("history").env("COLUMNS", "40")).out.lines().count(), 2);
}

#[test]
fn sentences_wrap_at_spaces_on_a_terminal_and_commands_stay_whole() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(dm_key("1"), json!({}))]);
    for args in ["explain", "move telegram:direct:1 direct:somebody-else --dry-run", "explain nobody"] {
        let printed = on_terminal(&mut sandbox.command(args), 50);
        assert!(printed.lines().all(|line| line.len() <= 50), "{printed}");
        let piped = sandbox.run(args);
        let unwrapped = if piped.out.is_empty() { piped.err.lines().last().unwrap() } else { &piped.out };
        assert!(printed.split_whitespace().eq(unwrapped.split_whitespace()), "{printed}");
        assert!(printed.lines().count() > unwrapped.lines().count(), "{printed}");
    }
    for columns in 40..60 {
        let printed = on_terminal(&mut sandbox.command("explain nobody"), columns);
        assert!(printed.contains("`sessionwarden sessions --all-agents`"), "{printed}");
    }
}

#[test]
fn sessions_takes_one_line_a_row_and_keeps_the_column_that_it_is_sorted_by() {
    let sandbox = Sandbox::new(json!({}));
    let entry = json!({"totalTokens": 120_000, "totalTokensFresh": true, "contextTokens": 200_000,
        "label": "The people upstairs"});
    sandbox.seed(["telegram:group:-1001234567890", "main"].map(|key| (key, entry.clone())));
    sandbox.append_events("main", [crate::listing::usage::answer(0.5, sandbox.ago(1))], sandbox.ago(1));
    let printed = on_terminal(&mut sandbox.command("sessions"), 80);
    let lines: Vec<_> = printed.lines().collect();
    assert!(
        lines.len() == 4 && lines[1].contains("The people up") && lines[3].starts_with("No room for KIND,"),
        "{printed}"
    );
    assert!(
        !printed.contains("$0.5") && on_terminal(&mut sandbox.command("sessions --sort cost"), 80).contains("$0.5")
    );
    assert!(on_terminal(&mut sandbox.command("sessions --sort context"), 80).contains("60%"));
    sandbox.ok("sessions").says("$0.5").says("The people upstairs");

    let long = "agent:main:cron:c0457ef5-c9c6-4055-aa87-e2ab14a407ae:run:c0457ef5-c9c6-4055";
    sandbox.seed([(long.trim_start_matches("agent:main:"), entry)]);
    let printed = on_terminal(&mut sandbox.command("sessions"), 80);
    assert!(printed.lines().count() == 6 && printed.lines().any(|line| line == long), "{printed}");
}

#[test]
fn sessions_keeps_any_name_on_its_row_at_80_columns() {
    let sandbox = Sandbox::new(json!({}));
    let names = ["Ann Lee".to_owned(), "読".repeat(90), format!("x\n\u{1b}[2J\u{202e}{}", "y ".repeat(90))];
    let entry = |name| json!({"totalTokens": 120_000, "delivery": {"kind": "none", "origin": {"label": name}}});
    sandbox.seed(names.iter().enumerate().map(|(number, name)| (dm_key(&format!("123456789{number}")), entry(name))));
    let printed = on_terminal(sandbox.command("sessions").env("NO_COLOR", "1"), 80);
    let rows: Vec<_> = printed.lines().filter(|line| line.starts_with("agent:")).collect();
    assert!(rows[0].ends_with("Ann Lee") && rows[1].ends_with("読読…") && rows[2].ends_with('…'), "{printed}");
    let fits = |line: &str| line.chars().count() + line.matches('読').count() <= 80 && !line.contains(is_unprintable);
    assert!(printed.lines().count() == 5 && printed.lines().all(fits), "{printed}");
}

#[test]
fn text_has_the_glossarys_words_and_json_its_own() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed(["hook:a", "direct:1"].map(|key| (key, json!({"age": 40 * DAY}))));
    sandbox.spool_file("torn.jsonl", "{torn}\n");
    let plan = sandbox.run("--run-once --dry-run").says("1 set aside").says("\nset aside  ");
    plan.says("\ndelete     agent:main:hook:a").says("\narchive    agent:main:direct:1");
    assert_eq!(sandbox.json("cleanup --dry-run")["actions"]["agent:main:hook:a"], "prune-stale");
    sandbox.run("--run-once").exits(3);
    sandbox.ok("transcript hook:a").says("agent:main:hook:a: deleted (");
    sandbox.ok("search says --key hook:a").says("agent:main:hook:a: deleted (");
    assert_eq!(sandbox.json("search says --key hook:a")["matches"][0]["state"], "archive");
    let name = sandbox.json("spool list")["failed"][0]["shortName"].as_str().unwrap().to_owned();
    sandbox.ok("spool drop --all");
    sandbox.ok("history").says(&format!("the spool file {name} was dropped by the operator"));
    sandbox.ok("erase hook:a --yes");
    sandbox.ok("history").says("spool-ingest  set aside").says("erase         erase");
}

#[test]
fn status_gives_a_row_only_to_the_jobs_that_did_something() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("irc:group:g", json!({"age": 40 * DAY}))]);
    let fresh =
        sandbox.ok("status").says("Not run yet: all 9 jobs.").says("1 session kept past the usual limits (1 group)");
    assert!(!fresh.out.contains("JOB"), "{}", fresh.out);
    sandbox.ok("--run-once --job retention,holds,probe-prune");
    let status =
        sandbox.ok("status").says("\nretention  ").says("Nothing to do at their last run: holds, probe-prune.");
    status.says("Not run yet: legacy-import, spool-ingest,");
}

#[test]
fn the_dry_runs_of_named_sessions_have_a_summary_and_a_limit_too() {
    let sandbox = Sandbox::new(json!({}));
    let keys: Vec<_> = (0..30).map(|number| format!("hook:{number}")).collect();
    sandbox.seed(keys.iter().map(|key| (key, json!({}))));
    let listed = |ran: Ran| ran.out.matches("agent:main:hook:").count();
    for command in ["archive", "delete", "erase"] {
        let args = format!("{command} {} --dry-run", keys.join(" "));
        let ran = sandbox.ok(&args).says("--limit all");
        let summary = format!("Dry run: nothing was changed. A real run would {command} 30 sessions.\n");
        assert!(ran.out.starts_with(&summary), "{}", ran.out);
        assert_eq!([listed(ran), listed(sandbox.ok(&format!("{args} --limit all")))], [20, 30]);
    }
    assert_eq!(listed(sandbox.ok(&format!("erase {} --yes", keys.join(" ")))), 30);
}

#[test]
fn plugin_install_logs_nothing_of_the_change_that_it_makes_itself() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    let _gateway = FakeGateway::with_sessions(&sandbox);
    let script = "#!/bin/sh\n[ $1 = --version ] && echo 2026.9.6 || echo '// edited' >> \"$OPENCLAW_CONFIG_PATH\"\n";
    let program = sandbox.write("openclaw", script);
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o700)).unwrap();
    let ran = sandbox.ok(&format!("plugin install --openclaw {}", program.display())).says("passed its self-test");
    assert!(!ran.err.contains("INFO"), "{}", ran.err);
}

#[test]
fn colour_is_for_terminals_that_do_not_refuse_it() {
    let sandbox = Sandbox::new(json!({}));
    let command = || {
        let mut command = sandbox.command("--run-once --dry-run");
        command.env("TERM", "xterm");
        command
    };
    assert!(on_terminal(&mut command(), 80).contains("\u{1b}[32mdone"));
    assert!(!on_terminal(command().env("NO_COLOR", "1"), 80).contains('\u{1b}'));
    assert!(!Ran::of(&mut command()).out.contains('\u{1b}'));
}

#[test]
fn a_dry_run_leads_with_its_summary_and_lists_rows_up_to_a_limit() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed((0..30).map(|number| (dm_key(&number.to_string()), json!({"age": 40 * DAY}))));
    for args in ["--run-once --job retention --dry-run", "cleanup --dry-run"] {
        let ran = sandbox.ok(args).says("20 of 30 changes are listed");
        assert!(ran.out.starts_with("Dry run") && ran.out.lines().nth(2).unwrap().contains("30"), "{}", ran.out);
        assert_eq!(ran.out.matches("agent:main:").count(), 20);
        assert_eq!(sandbox.ok(&format!("{args} --limit all")).out.matches("agent:main:").count(), 30);
    }
    sandbox.ok("cleanup");
    assert!(sandbox.ok("--run-once").out.matches("nothing to do").count() == 1);
}

#[test]
fn the_demo_runs_a_real_pass_and_its_suggestions_work() {
    let sandbox = Sandbox::new(json!({}));
    let before = sandbox.snapshot();
    let demo = sandbox.ok("demo").says("archive ").says("delete ").says("reset ");
    assert!(sandbox.snapshot() == before);
    let suggestions: Vec<_> =
        demo.out.lines().filter_map(|line| line.find("--state-dir").map(|start| &line[start..])).collect();
    assert!(suggestions.len() >= 3);
    suggestions.iter().for_each(|args| drop(sandbox.ok(args)));
}

#[test]
fn sessions_has_the_gateways_envelope() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([
        ("main", json!({"age": MINUTE})),
        ("irc:group:g", json!({"age": HOUR})),
        ("cron:j", json!({"age": DAY, "archivedAt": 5})),
    ]);
    let listed = sandbox.json("sessions --active 120 --limit 1");
    let envelope =
        ["count", "totalCount", "limitApplied", "hasMore", "activeMinutes"].map(|field| listed[field].clone());
    assert_eq!(json!(envelope), json!([1, 2, 1, true, 120]));
    assert_eq!(
        json!([listed["sessions"][0]["key"], listed["sessions"][0]["ageMs"]]),
        json!(["agent:main:main", MINUTE])
    );
    let last = &sandbox.json("sessions --limit all")["sessions"][2];
    assert_eq!(
        json!([last["kind"], last["archivedAt"], last["sessionStartedAt"]]),
        json!(["cron", 5, sandbox.ago(DAY)])
    );
    sandbox.run("sessions --agent nobody").exits(2).says("there is no agent nobody");
}

#[test]
fn explain_names_the_key_that_decided_and_gives_local_times() {
    let sandbox = Sandbox::new(json!({"resetByChannel": {"telegram": {"mode": "idle", "idleMinutes": 90}}}));
    sandbox.configure_worker(json!({"timezone": "Europe/Rome"}));
    sandbox.seed([(dm_key("1"), json!({}))]);
    sandbox
        .ok("explain")
        .says("Next at 2026-06-15 15:30 Europe/Rome (in 1h30m)")
        .says("session.resetByChannel.telegram")
        .says("Kept until 2026-07-15 14:00");
    sandbox.ok("explain telegram:direct:1 --at 2026-06-15T15:31").says("Due now");
    sandbox.ok("explain --at +31d").says("The next pass archives it");
    sandbox.ok("reset telegram:direct:1");
    sandbox.ok("explain").says("None scheduled: nothing has been said");
    sandbox.run("explain nobody").exits(1).says("there is no session agent:main:nobody");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let sandbox = Sandbox::new(json!({}));
    let nasty = "x\u{1b}[2J\u{9b}\u{7}\r\u{202e}y";
    sandbox.seed([
        (format!("hook:{nasty}"), json!({"label": nasty, "age": 40 * DAY})),
        ("main".into(), json!({"label": nasty})),
    ]);
    sandbox.spool(&[dm("1", "a", nasty), dm(nasty, "a", "x"), json!({nasty: 1})]);
    sandbox.spool_file(&format!("{nasty}.jsonl"), "{torn}\n");
    for args in [
        "sessions",
        "explain",
        "status",
        "--run-once --dry-run",
        "cleanup --dry-run",
        "--run-once",
        "history",
        "spool list",
        "transcript telegram:direct:1",
    ] {
        for form in ["", "--json"] {
            let ran = sandbox.run(&format!("{args} {form}"));
            assert!(!ran.out.is_empty());
            assert!(!(ran.out + &ran.err).contains(['\u{1b}', '\u{9b}', '\u{7}', '\r', '\u{202e}']), "{args} {form}");
        }
    }
    assert_eq!(
        sandbox.json("transcript telegram:direct:1")["conversations"][0]["events"][1]["message"]["content"],
        nasty
    );
}

#[test]
fn tables_align_wide_characters_fit_the_terminal_and_survive_a_closed_pipe() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed(["direct:読書会🏡", "direct:abcdefgh"].map(|key| (key, json!({"label": "a long label ".repeat(12)}))));
    assert_eq!(
        sandbox
            .ok("sessions")
            .out
            .lines()
            .filter(|line| line.contains("🏡  direct") || line.contains("h  direct"))
            .count(),
        2
    );
    for args in ["sessions", "status", "--run-once --dry-run --at +40d"] {
        let narrow = on_terminal(&mut sandbox.command(args), 70);
        assert!(narrow.lines().all(|line| line.chars().count() <= 70), "{narrow}");
    }
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        Ran::of(sandbox.command("explain").env_remove("SESSIONWARDEN_TEST_CLOCK").stdout(Stdio::from(writer)))
            .exits(0)
            .err,
        ""
    );
}

#[test]
fn status_shows_what_an_import_keeps_and_what_destroys_text() {
    let sandbox = Sandbox::new(json!({"maintenance": {"maxDiskBytes": "500"}}));
    sandbox.write("agents/main/sessions/sessions.json", "{}".to_owned() + &" ".repeat(2 << 20));
    sandbox.ok("import");
    let status = sandbox.ok("status").says("maxDiskBytes destroys text above 500 B");
    status.says("2.0 MiB in imported originals").says("import --verify");
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ok("--help").says("Examples:");
    for command in sessionwarden::command().get_subcommands() {
        sandbox.ok(&format!("{} --help", command.get_name())).says("Example").says("--json");
    }
}

#[test]
fn a_suggested_command_can_be_pasted_whatever_the_key_holds() {
    for hook in ["x$(touch made)", "a `touch made` b", "it's; touch made"] {
        let sandbox = Sandbox::new(json!({}));
        let send = |text| Ran::of(sandbox.command("send --json --hook").args([hook, text])).exits(0).json();
        let key = send("one")["sessionKey"].as_str().unwrap().to_owned();
        sandbox.ok("--run-once");
        Ran::of(sandbox.command("reset").arg(&key)).exits(0);
        send("two");
        sandbox.ok("--run-once");
        let refusal = Ran::of(sandbox.command("restore").arg(&key)).exits(1).err;
        let (_, arguments) = refusal.split_once("`sessionwarden restore ").unwrap();
        let script = format!("printf '%s\\n' {}", arguments.split('`').next().unwrap());
        let words = Ran::of(Command::new("bash").args(["-c", &script]).current_dir(sandbox.home.path())).exits(0).out;
        Ran::of(sandbox.command("restore").args(words.lines())).exits(0);
        assert!(!sandbox.home.path().join("made").exists(), "{refusal}");
    }
}

#[test]
fn under_the_add_on_hints_name_its_command_and_peoples_words_stay() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[dm("42", "1", "I ran `sessionwarden status` today")]).exits(0);
    sandbox.ingest(&[json!({"text": "for nobody"})]).exits(3);
    let run = |args| {
        let ran = Ran::of(sandbox.command(args).env("SESSIONWARDEN_COMMAND", "openclaw warden"));
        ran.out + &ran.err
    };
    for args in ["reset nobody", "reset nobody --log-format json", "status", "status --json", "--help", "erase --help"]
    {
        let said = run(args);
        assert!(said.contains("openclaw warden ") && !said.contains("`sessionwarden "), "{said}");
        assert!(!said.contains("  sessionwarden "), "{said}");
    }
    for args in ["search today", "search today --json", "transcript telegram:direct:42"] {
        assert!(run(args).contains("I ran `sessionwarden status` today"), "{args}");
    }
}

#[test]
fn a_shell_gets_back_the_word_and_the_command_has_nothing_unprintable() {
    let words: [&[u8]; 9] = [
        b"agent:main:direct:42",
        b"!room:example.org:thread:$Ev3nt",
        b"x$(echo no); echo no",
        b"a `echo no` b",
        b"it's \"so\" \\ * ~",
        b"line\nbreak \x1b[2J'",
        "gr\u{fc}n \u{202e}".as_bytes(),
        b"not \xff UTF-8",
        b"",
    ];
    for word in words {
        let quoted = for_shell(OsStr::from_bytes(word));
        assert!(!quoted.contains(|c| c == '`' || is_unprintable(c)), "{quoted}");
        let shell = Command::new("bash").args(["-c", &format!("printf %s {quoted}")]).output();
        assert_eq!(shell.unwrap().stdout, word, "{quoted}");
    }
}
