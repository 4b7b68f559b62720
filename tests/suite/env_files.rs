//! Variables from the gateway's env files.

use serde_json::json;

use crate::sandbox::*;

/// What `${NAME}` stands for, seen in the store's path.
fn value_of_name(sandbox: &Sandbox) -> String {
    let path = sandbox.json("sessions")["path"].as_str().unwrap().to_owned();
    path.trim_start_matches("/nowhere/").trim_end_matches("/openclaw-agent.sqlite").to_owned()
}

fn with_name_in_store() -> Sandbox {
    let session = json!({"store": "/nowhere/${NAME}/sessions.json"});
    Sandbox::with_config(json!({"session": session, "env": {"NAME": "block", "vars": {"NAME": "vars"}}}))
}

#[test]
fn dotenv_is_read_by_the_gateways_rules() {
    let sandbox = with_name_in_store();
    for (content, expected) in [
        (&b"NAME=made-up$tok-${HOME}"[..], "made-up$tok-${HOME}"),
        (b"NOTE=it's mine\nNAME=a", "a"),
        (b"\xef\xbb\xbfNAME=a\r\n", "a"),
        (b"# caff\xe8\nexport NAME = two words # note", "two words"),
        (b"NAME=`a#b`", "a#b"),
        (b"NAME: a", "a"),
        (b"NAME=a\\b\"c", "a\\b\"c"),
        (b"NAME=first\nstray line\nNAME=last", "last"),
        (b"NAME=", "block"),
    ] {
        sandbox.write(".env", content);
        assert_eq!(value_of_name(&sandbox), expected);
    }
}

#[test]
fn each_env_file_comes_before_the_weaker_ones() {
    let sandbox = with_name_in_store();
    assert_eq!(value_of_name(&sandbox), "block");
    for (file, content, expected) in [
        ("service-env/ai.openclaw.gateway.env", r"export NAME='it'\''s'", "it's"),
        ("gateway.systemd.env", r#"NAME="a\$b \"c\"""#, "a$b \"c\""),
        ("../.config/openclaw/gateway.env", "NAME=fallback", "fallback"),
        (".env", "NAME=state", "state"),
    ] {
        sandbox.write(file, content);
        assert_eq!(value_of_name(&sandbox), expected);
    }
}

#[test]
fn dotenv_may_name_the_state_directory_the_config_and_include_roots() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.write(
        ".env",
        "OPENCLAW_STATE_DIR=~/data\nOPENCLAW_CONFIG_PATH=~/etc/claw.json\nOPENCLAW_INCLUDE_ROOTS=~/parts",
    );
    sandbox.write("../data/.env", "NAME=found");
    sandbox.write("../etc/claw.json", "{session: {$include: '../parts/session.json'}}");
    sandbox.write("../parts/session.json", "{store: '/nowhere/${NAME}/sessions.json'}");
    assert_eq!(value_of_name(&sandbox), "found");
}
