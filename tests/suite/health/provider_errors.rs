//! Real errors of providers, each with its public source, through the binary.

use serde_json::json;

use super::evidence::{Turn, add_turns, with_rule, would_reset};

#[test]
fn real_errors_reset_only_the_conversations_that_cause_them() {
    let lines = include_str!("provider_errors.tsv").lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<[&str; 3]> = lines.map(|line| line.split('\t').collect::<Vec<_>>().try_into().unwrap()).collect();
    assert!(rows.len() >= 60 && rows.iter().all(|[_, source, _]| source.starts_with("https://")));

    // Each error has a model of its own, so that no row is evidence on another.
    let sandbox = with_rule();
    sandbox.seed((0..rows.len()).flat_map(|n| ["sick", "well"].map(|who| (format!("direct:{who}{n}"), json!({})))));
    for (n, [_, _, error]) in rows.iter().enumerate() {
        let turns =
            [(90, Turn::Answered), (80, Turn::Failed(error)), (70, Turn::Failed(error)), (60, Turn::Failed(error))];
        add_turns(&sandbox, &format!("sick{n}"), &format!("m{n}"), &turns);
    }
    let alone = would_reset(&sandbox);
    for n in 0..rows.len() {
        add_turns(&sandbox, &format!("well{n}"), &format!("m{n}"), &[(50, Turn::Answered)]);
    }
    let once_another_is_answered = would_reset(&sandbox);

    let mut wrong = Vec::new();
    for (n, [expected, _, error]) in rows.iter().enumerate() {
        let verdict = match [&alone, &once_another_is_answered].map(|reset| reset.contains(&format!("sick{n}"))) {
            [true, true] => "counts",
            [false, true] => "needs-evidence",
            [false, false] => "never",
            [true, false] => "counts only while alone",
        };
        if verdict != *expected {
            wrong.push(format!("row {n} is {verdict}, not {expected}: {error}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
