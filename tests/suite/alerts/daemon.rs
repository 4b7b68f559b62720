//! The daemon's watch. A step of the clock makes it look.

use super::*;

const EXAMINED: &str = "examined the store for alerts";

pub fn step_until(sandbox: &Sandbox, what: &str, ready: impl Fn() -> bool) {
    wait_until(what, || {
        sandbox.advance(1000);
        ready()
    });
}

#[test]
fn the_daemon_tries_until_the_owner_is_told_and_a_restart_tells_nothing_again() {
    let (sandbox, chats) = with_owner();
    poison(&sandbox, MAIN);
    chats.blocked.lock().push("telegram:42");
    let daemon = sandbox.start("");
    step_until(&sandbox, "a second try", || chats.gateway.count(SEND) >= 2);
    chats.blocked.lock().clear();
    step_until(&sandbox, "it is sent", || daemon.log().contains("sent an alert"));
    assert_eq!(daemon.log().matches("bot was blocked").count(), 1);
    wait_until("it is noted", || sandbox.json("status")["alerts"]["state"] == "on");
    daemon.stop();
    assert_has(&chats.take()[0], &["is failing"]);

    sandbox.seed([("explicit:other", full())]);
    let _daemon = sandbox.start("");
    step_until(&sandbox, "the next message", || !chats.sent.lock().is_empty());
    assert!(!chats.take()[0].contains("is failing"));
}

#[test]
fn with_no_owner_it_logs_each_finding_once_and_at_rest_reads_no_store() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.seed([(MAIN, json!({}))]);
    poison(&sandbox, MAIN);
    let daemon = sandbox.start_command(sandbox.command("").env("RUST_LOG", "debug"));
    step_until(&sandbox, "it is logged", || daemon.log().contains("run `sessionwarden reset agent:main:main`"));
    let store = sandbox.store("main");
    wait_until("the store is at rest", || sessionwarden::internals::store::Stamp::of(&store).is_some());
    // Only a look logs a file that was set aside.
    let look = |number: usize| {
        sandbox.advance(2 * MINUTE);
        sandbox.write(&format!("sessionwarden/spool/failed/{number}.json"), "?");
        step_until(&sandbox, "a look", || daemon.log().matches("were set aside").count() == number);
        daemon.log().matches(EXAMINED).count()
    };
    look(1);
    assert_eq!(look(2), look(3));
    assert_eq!(daemon.log().matches("is failing").count(), 1);
    let before = look(4);
    turns(&sandbox, MAIN, 1, None);
    step_until(&sandbox, "the change is read", || daemon.log().matches(EXAMINED).count() > before);
}
