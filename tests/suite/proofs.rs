//! What a stored trial permits, and for which build. `tests/gateway/test_prove.py` makes real trials.

use serde_json::{Value, json};
use sessionwarden::internals::config::Paths;
use sessionwarden::internals::gateway::plugin::Proof;

use crate::fake_gateway::{FakeGateway, RESET, agree, build, passed_self_test};
use crate::sandbox::*;

const LATER: &str = "2026.11.10";
const MARK: &str = "sessionwarden.sdk.resetIfIdle";
const RESETS: &str = "--run-once --job idle-sweep";

fn with_reset_due(entry: Value) -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "idle", "idleMinutes": 60}}));
    sandbox.seed([(dm_key("1"), with(json!({"age": 2 * HOUR}), entry))]);
    sandbox
}

fn store_proof(sandbox: &Sandbox, differences: Value, abilities: Value) {
    let build = with(with(build(), json!({"release": LATER})), differences);
    let proof: Proof = serde_json::from_value(json!({"build": build, "triedAt": 1, "abilities": abilities})).unwrap();
    proof.write(&Paths::in_state(sandbox.state.clone(), sandbox.home.path().into())).unwrap();
}

#[test]
fn only_what_passed_on_that_very_build_is_used() {
    let (by_sdk, by_internals) = (json!({"reset": {"passed": "sdk"}}), json!({"reset": {"passed": "internals"}}));
    let only_holds = json!({"reset": {"failed": "a message was lost"}, "hold": {"passed": "sdk"}});
    for (differences, abilities, calls, says) in [
        (json!({}), &by_sdk, vec![MARK], "1 reset"),
        (json!({}), &by_internals, vec![RESET], "1 reset"),
        (json!({}), &only_holds, vec![], "failed its trial of resets on time on this build: a message was lost"),
        (json!({"id": "patched"}), &by_sdk, vec![], "run `sessionwarden prove`"),
        (json!({"release": "2026.11.9"}), &by_sdk, vec![], "1 due but left undone"),
    ] {
        let sandbox = with_reset_due(json!({}));
        store_proof(&sandbox, differences, abilities.clone());
        let gateway = FakeGateway::start(&sandbox, LATER, Some(passed_self_test()), agree);
        sandbox.ok(RESETS).says(says);
        assert_eq!(gateway.methods(), calls, "{says}");
        // The self-test starts a real reset, so only a trial may be the first to run it.
        assert_eq!(gateway.count("sessionwarden.selfTest") > 0, calls == [RESET], "{says}");
    }
}

#[test]
fn a_failed_trial_outranks_the_name_of_a_tested_release() {
    let sandbox = with_reset_due(json!({}));
    store_proof(&sandbox, json!({"release": "2026.9.6"}), json!({"reset": {"failed": "a message was lost"}}));
    let gateway = FakeGateway::start(&sandbox, "2026.9.6", Some(passed_self_test()), agree);
    sandbox.ok(RESETS).says("1 due but left undone");
    sandbox.ok("status").says("failed its trial of resets on time");
    assert_eq!(gateway.methods(), [""; 0]);
}

#[test]
fn a_harness_session_gets_no_mark_and_a_typed_reset_is_the_gateways_own() {
    let sandbox = with_reset_due(json!({"agentHarnessId": "codex"}));
    store_proof(&sandbox, json!({}), json!({"reset": {"passed": "sdk"}}));
    let gateway = FakeGateway::start(&sandbox, LATER, Some(passed_self_test()), agree);
    sandbox.ok(RESETS);
    assert_eq!(sandbox.json("explain telegram:direct:1")["sessions"][0]["reset"]["heldBy"], "harness");
    sandbox.ok("reset telegram:direct:1");
    assert_eq!(gateway.methods(), ["sessions.reset"]);
}

#[test]
fn no_mark_is_made_while_a_sub_agent_runs_below_the_session() {
    let sandbox = with_reset_due(json!({}));
    store_proof(&sandbox, json!({}), json!({"reset": {"passed": "sdk"}}));
    let gateway = FakeGateway::start(&sandbox, LATER, Some(passed_self_test()), |_, params| {
        let child = json!({"key": "agent:ops:subagent:2", "spawnedBy": "agent:ops:subagent:1"});
        let parent =
            json!({"key": dm_key("1"), "updatedAt": null, "hasActiveRun": false, "hasActiveSubagentRun": true});
        json!({"done": true, "sessions": [if params["activeOnly"] == true { child } else { parent }]})
    });
    sandbox.ok(RESETS).says("1 waiting");
    assert_eq!(gateway.methods(), [""; 0]);
}

#[test]
fn a_parameter_that_an_older_release_rejects_is_dropped() {
    for (command, unknown) in [("reset", "expectedSessionId"), ("delete", "expectedSessionUpdatedAt")] {
        let sandbox = with_reset_due(json!({}));
        let gateway = FakeGateway::refusing(&sandbox, "2026.9.1", move |method, params| match params.get(unknown) {
            Some(_) => Err(json!({"code": "INVALID_REQUEST", "message": format!("unexpected property '{unknown}'")})),
            None => Ok(agree(method, params)),
        });
        sandbox.ok(&format!("{command} telegram:direct:1"));
        let sent: Vec<_> = gateway.changes().iter().map(|call| call["params"].get(unknown).is_some()).collect();
        assert_eq!(sent, [true, false]);
    }
}

#[test]
fn the_daemon_says_what_a_build_lacks_and_takes_up_a_trial_made_elsewhere() {
    let sandbox = with_reset_due(json!({}));
    let gateway = FakeGateway::start(&sandbox, LATER, Some(passed_self_test()), agree);
    let daemon = sandbox.daemon();
    daemon.wait_for_log("run `sessionwarden prove` where the gateway is installed");
    assert!(daemon.log().contains("not possible beside the running gateway: resets on time, archiving"));

    store_proof(&sandbox, json!({}), json!({"reset": {"passed": "sdk"}}));
    gateway.wait_for(MARK, 1);
    daemon.wait_for_log("gained beside the running gateway: resets on time");
}
