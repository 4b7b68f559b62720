//! `route`: where messages would go.

use std::io::Read;
use std::path::PathBuf;

use serde_json::json;

use super::{App, output};
use crate::base::{Context, Error, Result};
use crate::gateway::Router;
use crate::journal::Outcome;
use crate::spool::{self, Items, MAX_JSON_FILE_BYTES};

/// Print the agent and session for each message, a line of JSON each; write nothing
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  echo '{\"channel\":\"telegram\",\"peer\":{\"kind\":\"direct\",\"id\":42}}' | sessionwarden route"
)]
pub struct Args {
    /// Messages in the spool's format [default: standard input]
    file: Option<PathBuf>,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let (site, now) = (app.runner.site()?, app.runner.options.clock.now());
    let mut router = Router::new(&site);
    let mut source: Box<dyn Read> = match args.file.as_ref().filter(|path| path.as_os_str() != "-") {
        Some(path) => Box::new(std::fs::File::open(path).at(path).map_err(Error::usage)?),
        None => Box::new(std::io::stdin()),
    };
    // Standard input has no name to tell its form: what is not JSON as a whole is taken line by line.
    let mut head = Vec::new();
    source.by_ref().take(MAX_JSON_FILE_BYTES).read_to_end(&mut head)?;
    let whole = Items::values(&head).ok().filter(|_| (head.len() as u64) < MAX_JSON_FILE_BYTES);
    let mut outcome = Outcome::Done;
    for item in whole.unwrap_or_else(|| Items::lines(head.as_slice().chain(source), None)) {
        let route = match item?.1.json().and_then(|json| spool::parse_message(json, &site.settings.zone)) {
            Ok(mut message) => router.route(&mut message, now, || "<run>".into())?,
            Err(reason) => Err(reason),
        };
        let line = match route {
            Ok(route) => json!({"agentId": route.agent, "sessionKey": route.key, "matchedBy": route.matched_by}),
            Err(reason) => {
                outcome = Outcome::Partial;
                match reason.split_once(": ").filter(|(code, _)| !code.contains(' ')) {
                    Some((code, fix)) => json!({"error": code, "fix": fix}),
                    None => json!({"error": reason}),
                }
            }
        };
        output::json_text(&format!("{line}\n"));
    }
    Ok(outcome)
}
