//! Work that takes sessions one at a time comes to the same as work on the whole list.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sessionwarden::internals::catalog::EndingCache;
use sessionwarden::internals::change;
use sessionwarden::internals::jobs::retention;
use sessionwarden::internals::policy::retention::{Action, Options, Reason};

use crate::health::evidence::{Turn, add_turns, with_rule, would_reset};
use crate::sandbox::*;

#[test]
fn more_sessions_than_memory_holds_at_once_are_all_reset_and_keep_their_facts() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    let others = (0..2100).map(|peer| (format!("direct:{peer}"), json!({"age": 2 * DAY})));
    let (parent, child) = ("agent:main:direct:parent", "subagent:child");
    let first = [(parent.to_owned(), json!({"age": 2 * DAY})), ("direct:ahead".into(), json!({"age": -400 * DAY}))];
    let last = [(child.to_owned(), json!({"resumeAfterRestart": {}, "spawnedBy": parent}))];
    sandbox.seed_agent("main", 1, first.into_iter().chain(others).chain(last));
    sandbox.ok("--run-once --job daily-reset").says("2100 reset").says("2 waiting");
    sandbox.ok("--run-once --job daily-reset").says("2 waiting");
    assert_eq!(sandbox.history("reset").len(), 2100);

    change(&sandbox.runner(), &[], |pass| {
        let store = sandbox.store("main");
        let catalog = pass.env.catalog(&store);
        let streamed = catalog.sessions_where(|_| true)?.sessions;
        assert!(streamed == catalog.sessions()?.sessions);
        assert_eq!(streamed.iter().filter(|session| session.noted.is_some()).count(), 2100);
        assert_eq!(streamed.iter().filter(|session| session.wrong_time.is_some()).count(), 1);
        assert_eq!(Vec::from_iter(streamed.iter().filter(|it| it.running_child).map(|it| it.key.as_str())), [parent]);
        Ok(())
    })
    .unwrap();
}

#[test]
fn retention_decides_alike_under_any_cap() {
    let kinds = ["telegram:direct:", "irc:group:", "hook:", "cron:job:run:", "dashboard:", "subagent:"];
    let states = [json!({}), json!({"pinnedAt": 5}), json!({"archivedAt": 5}), json!({"status": "running"})];
    let mut sessions: Vec<(String, Value)> = Vec::new();
    for (kind, state) in kinds.iter().flat_map(|kind| states.iter().map(move |state| (kind, state))) {
        for age in [HOUR, 2 * DAY, 9 * DAY, 40 * DAY] {
            sessions.push((format!("{kind}{}", sessions.len()), with(json!({"age": age}), state.clone())));
        }
    }
    sessions.push(("explicit:model-run-998ad073-0000-4000-8000-000000000000".into(), json!({"age": 2 * DAY})));
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed(sessions);
    let rules = json!([{"kind": "cron", "keepLast": 2}, {"kind": "group", "olderThan": "5d", "action": "delete"}]);
    sandbox.configure_worker(json!({"retention": {"rules": rules}}));

    let mut seen = Vec::new();
    for cap in [1, 20, 40, 45, 50, 55, 72, 73, 1000] {
        sandbox.write("openclaw.json", json!({"session": {"maintenance": {"maxEntries": cap}}}).to_string());
        change(&sandbox.runner(), &[], |pass| {
            let (store, options) = (sandbox.store("main"), Options::default());
            let all = pass.env.catalog(&store).sessions()?.sessions;
            let (mut sifter, mut sifted) = (retention::sifter(pass.env, &store, &options)?, BTreeMap::new());
            for session in all.iter().rev() {
                sifted.extend(sifter.add(session).map(|decision| (session.key.clone(), decision)));
            }
            let (held, decisions) = sifter.finish(|| true);
            assert!(held.len() < all.len() / 2, "{cap}: {}", held.len());
            sifted.extend(held.into_iter().map(|session| session.key).zip(decisions));
            let whole = retention::decisions(pass.env, &store, &all);
            assert_eq!(Vec::from_iter(sifted.into_values()), whole, "{cap}");
            seen.extend(whole);
            Ok(())
        })
        .unwrap();
    }
    for action in [Action::PruneModelRun, Action::CapOverflow, Action::PruneStale, Action::ArchiveAge] {
        assert!(seen.iter().any(|decision| decision.action == action), "{action}");
    }
    assert!(seen.iter().any(|decision| decision.reason == Reason::CapOutOfReach));
}

#[test]
fn a_scheduled_deletion_leaves_a_transcript_to_the_kept_session_that_names_it() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.seed([
        ("hook:old", json!({"age": 40 * DAY, "sessionId": "shared"})),
        ("irc:group:kept", json!({"previousSessionId": "shared"})),
    ]);
    sandbox.ok("--run-once --job retention").says("1 deleted");
    let holder = sandbox.column("SELECT session_key FROM session_windows WHERE session_id = 'shared'");
    assert_eq!(holder, ["agent:main:irc:group:kept"]);
}

#[test]
fn a_reply_is_evidence_however_many_sessions_were_answered_after_it() {
    let (sandbox, odd) = (with_rule(), Turn::Failed("400 Something odd"));
    let peers = ["a", "b", "between"].map(String::from).into_iter().chain((0..15).map(|peer| peer.to_string()));
    sandbox.seed(peers.map(|peer| (format!("direct:{peer}"), json!({"age": HOUR}))));
    for peer in ["a", "b"] {
        add_turns(&sandbox, peer, "m", &[(80, odd), (70, odd), (60, odd)]);
    }
    (0..15).for_each(|peer| add_turns(&sandbox, &peer.to_string(), "m", &[(50 - peer, Turn::Answered)]));
    assert_eq!(would_reset(&sandbox), [""; 0], "both may have met an outage");
    add_turns(&sandbox, "between", "m", &[(65, Turn::Answered)]);
    assert_eq!(would_reset(&sandbox), ["a", "b"]);

    change(&sandbox.runner(), &[], |pass| {
        let (store, cache) = (sandbox.store("main"), EndingCache::default());
        let catalog = pass.env.catalog(&store);
        let sessions = catalog.sessions()?.sessions;
        let whole = (sessions.clone(), catalog.endings(&sessions)?);
        for look in ["read", "remembered"] {
            assert_eq!(catalog.endings_where(Some(&cache), |_, _| true)?, whole, "{look}");
        }
        let (held, _) = catalog.endings_where(None, |_, _| false)?;
        assert!(held.len() < sessions.len() && !held.iter().any(|session| session.key.ends_with("between")));
        Ok(())
    })
    .unwrap();
}
