//! Finding and reading the configs.

use serde_json::json;

use crate::sandbox::*;

fn reset_hour(ran: Ran) -> serde_json::Value {
    ran.exits(0).json()["sessions"][0]["reset"]["atHour"].clone()
}

#[test]
fn json5_includes_and_variables_read_as_the_gateway_reads_them() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    sandbox.write("openclaw.json", "\u{feff}// comment\r\n{session: {$include: ['parts/a.json5', 'parts/b.json5'], dmScope: '${SCOPE}',},\r\n\
        env: {vars: {SCOPE: 'per-peer'}}, models: {$include: 'missing.json5'}, tools: {key: '${UNSET}', odd: Infinity}}");
    sandbox.write("parts/a.json5", "{dmScope: 'main', reset: {atHour: 5}, identityLinks: {'$${NAME}': ['irc:a']}}");
    sandbox
        .write("parts/b.json5", "{reset: {$include: 'c.json5'}, identityLinks: {'$${NAME}': ['${PEER}', '$${PEER}']}}");
    sandbox.write("parts/c.json5", "{atHour: 6}");
    sandbox.write(".env", "PEER=irc:b\n");
    assert_eq!(reset_hour(sandbox.run("explain --json")), 6);
    for peer in ["a", "b", "${peer}"] {
        assert_eq!(
            sandbox.json(&format!("send --channel irc --peer {peer} hi"))["sessionKey"],
            "agent:main:direct:$${name}"
        );
    }
    let from_environment = Ran::of(sandbox.command("send --channel irc --peer a hi").env("SCOPE", "main"));
    from_environment.says("agent:main:main");

    sandbox.write("parts/c.json5", "{atHour: 24}");
    sandbox.run("explain").exits(2).says("c.json5: session.reset.atHour: must be a whole number from 0 to 23");
}

#[test]
fn a_config_that_cannot_be_read_changes_nothing() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:a", json!({"age": 99 * DAY}))]);
    sandbox.write("../outside.json", "{}");
    let deep = format!("{{a: {}}}", "[".repeat(100_000));
    for (config, error) in [
        ("{\n  session: {\n  oops\n}", "line 4"),
        ("", "openclaw.json: is empty"),
        ("{session: {maintenance: {pruneAfter: Infinity}}}", "pruneAfter: cannot be null, NaN or Infinity"),
        ("[]", "must hold one object"),
        (&deep, "nested more than 64 deep"),
        (
            "{session: {maintenance: {pruneAfter: 0}}}",
            "openclaw.json: session.maintenance.pruneAfter: must be more than 0",
        ),
        ("{session: {maintenance: {pruneAfter: '2w'}}}", "must be a duration"),
        ("{session: {maintenance: {pruneafter: '90d'}}}", "write it as pruneAfter"),
        ("{session: {store: '${NOWHERE}/s.json'}}", "session.store: ${NOWHERE} is not set"),
        ("{session: {$include: 'gone.json'}}", "gone.json"),
        ("{$include: 'openclaw.json'}", "include itself"),
        ("{$include: '../outside.json'}", "outside the config's folder"),
        ("{agents: {list: [{id: 'a'}]}, bindings: [{agentId: 'b', match: {channel: 'x'}}]}", "bindings[0].agentId"),
    ] {
        sandbox.write("openclaw.json", config);
        let before = sandbox.snapshot();
        sandbox.run("--run-once").exits(2).says(error);
        assert!(sandbox.snapshot() == before, "{error}");
    }
    sandbox.run("--run-once --config nowhere.json").exits(2).says("no such file");
}

#[test]
fn the_workers_own_files_are_checked_too() {
    for (file, content, error) in [
        ("config.json5", "{reset: {quiet: 10}}", "config.json5: reset.quiet: must be a duration"),
        ("config.json5", "{timezone: 'Rome'}", "no time zone is named"),
        (
            "config.json5",
            "{retention: {rules: [{kinds: 'cron', olderThan: '1d'}]}}",
            "retention.rules[0].kinds: unknown key",
        ),
        ("config.json5", "{retention: {rules: [{kind: [], olderThan: '1d'}]}}", "is empty"),
        ("config.json5", "{retention: {rules: [{kind: 'cron'}]}}", "needs exactly one of"),
        ("config.json5", "{retention: {rules: {olderThan: 0}}}", "retention.rules.olderThan: must be more than 0"),
        ("config.json5", "{retention: {rules: [{keepLast: 1.5}]}}", "rules[0].keepLast: must be a whole number"),
        ("config.json5", "{gateway: {secret_file: 'x'}}", "gateway.secret_file: unknown key; write it as secretFile"),
        ("config.json5", "{'reset.quiet': '1m'}", "config.json5: reset.quiet: unknown key; the keys here are rules, "),
        ("config.json5", "{gateway: {url: 'ws://a:b@localhost'}}", "gateway.url: must look like"),
        ("config.json5", "{journal: {keep: Infinity}}", "journal.keep: cannot be null, NaN or Infinity"),
        ("config.json5", "{reset: ['1m']}", "reset: must be an object"),
        ("config.json5", "{metrics: {file: '${NOWHERE}'}}", "metrics.file: ${NOWHERE} is not set"),
        ("jobs/retention.json5", "{enabled: 'no'}", "retention.json5: enabled: must be true or false"),
        ("jobs/retention.json5", "{budget: 0}", "budget: must be more than 0; to stop the job"),
        ("jobs/retention.json5", "{schedule: 'often'}", "retention.json5: schedule:"),
        ("jobs/retension.json5", "{}", "the file's name must be one of"),
    ] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.write(&format!("sessionwarden/{file}"), content);
        sandbox.run("--run-once").exits(2).says(error);
    }
}

#[test]
fn the_workers_file_takes_includes_variables_and_loose_spelling() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("hook:a", json!({"age": 2 * DAY})), ("hook:b", json!({"age": 2 * DAY}))]);
    sandbox.write("sessionwarden/config.json5", "{rules: 2026.9, reset: {quiet: 0}, retention: {$include: 'r.json5'}}");
    let with_rules = |rules: &str| {
        sandbox.write("sessionwarden/r.json5", rules);
        Ran::of(sandbox.command("--run-once --job Retention").env("AGE", "1D"))
    };
    with_rules("{rules: [{olderThan: '1'}]}").exits(2).says("r.json5: retention.rules[0].olderThan: must be a");
    with_rules("{rules: {keep: 'forever'}, rules: {olderThan: '1d'}}").exits(2).says("rules is given twice");
    with_rules("{rules: {name: 7, kind: ' Hook ', key: ['', '*:a'], olderThan: '${AGE}', action: 'DELETE'}}").exits(0);
    assert_eq!(sandbox.active_keys(), ["hook:b"]);
}

#[test]
fn a_disabled_job_runs_only_by_name() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({"age": DAY}))]);
    sandbox.configure_job("daily-reset", "{enabled: false, schedule: '*/5 * * * *'}");
    assert!(!sandbox.ok("--run-once").out.contains("daily-reset"));
    sandbox.ok("--run-once --job daily-reset").says("1 reset");
}

#[test]
fn the_state_directory_is_found_by_flag_variable_and_profile() {
    let sandbox = Sandbox::new(json!({}));
    let state = |args: &str, variables: &[(&str, &str)]| {
        let found = Ran::of(sandbox.command(&format!("status --json {args}")).envs(variables.iter().copied())).json()["stateDir"].clone();
        found.as_str().unwrap().replace(sandbox.home.path().to_str().unwrap(), "")
    };
    for folder in [".openclaw-work", "named", "relative"] {
        std::fs::create_dir(sandbox.home.path().join(folder)).unwrap();
    }
    assert_eq!(state("", &[("OPENCLAW_PROFILE", "ignored")]), "/.openclaw");
    assert_eq!(state("--profile work", &[]), "/.openclaw-work");
    assert_eq!(state("", &[("OPENCLAW_HOME", "~/other")]), "/other/.openclaw");
    assert_eq!(state("--profile work", &[("OPENCLAW_STATE_DIR", "~/named")]), "/named");
    assert_eq!(state("--state-dir relative", &[("OPENCLAW_STATE_DIR", "~/named")]), "/relative");
    std::fs::rename(&sandbox.state, sandbox.home.path().join(".clawdbot")).unwrap();
    assert_eq!(state("", &[]), "/.clawdbot");
}

#[test]
fn session_store_moves_the_database() {
    for (template, files) in [
        (
            "~/s/agents/{agentId}/sessions/sessions.json",
            ["s/agents/a/agent/openclaw-agent.sqlite", "s/agents/b/agent/openclaw-agent.sqlite"],
        ),
        ("~/s/chats.json", ["s/chats.sqlite", "s/chats.b.sqlite"]),
        ("~/s/sessions.json", ["s/openclaw-agent.sqlite", "s/openclaw-agent.b.sqlite"]),
    ] {
        let sandbox = Sandbox::with_config(
            json!({"session": {"store": template}, "agents": {"entries": {"b": {}, "a": {"default": true}}}}),
        );
        sandbox.ingest(&[dm("1", "1", "x"), with(dm("1", "2", "x"), json!({"agentId": "b"}))]).exits(0);
        assert!(files.iter().all(|file| sandbox.home.path().join(file).exists()), "{template}");
        assert_eq!(sandbox.json("sessions --all-agents")["count"], 2);
        assert_eq!(sandbox.json("sessions")["sessions"][0]["key"], "agent:a:main");
    }
}

#[test]
fn a_slip_in_the_workers_file_costs_no_session() {
    const KEEP: &str = "retention: {rules: [{kind: 'hook', keep: 'forever'}]}";
    for (name, config, code, message) in [
        ("config.json", format!("{{{KEEP}}}"), 0, "1 active"),
        ("config.json5", format!("{{{KEEP}, retention: {{live: 'never'}}}}"), 2, "retention is given twice"),
        ("config.json5", "{retention: {rules: [{olderThan: '6M'}]}}".into(), 2, "minutes or months"),
        ("config.json5", format!("{{{KEEP}, reset: {{live: true}}}}"), 2, "always"),
        ("config.json5", format!("{{\n{KEEP}\n"), 2, "never closed"),
    ] {
        let sandbox = Sandbox::new(json!({}));
        sandbox.seed([("hook:a", json!({"age": 40 * DAY}))]);
        sandbox.write(&format!("sessionwarden/{name}"), config);
        sandbox.run("--run-once").exits(code).says(message);
        assert_eq!(sandbox.active_keys(), ["hook:a"]);
    }
}

#[test]
fn a_misplaced_dry_run_runs_nothing() {
    let sandbox = Sandbox::new(json!({}));
    let before = sandbox.snapshot();
    for args in ["--dry-run", "--dry-run cleanup"] {
        sandbox.run(args).exits(2).says("cleanup --dry-run");
    }
    assert_eq!(sandbox.snapshot(), before);
}
