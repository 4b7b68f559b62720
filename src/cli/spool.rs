//! `spool`: the messages that were set aside.

use serde_json::json;

use super::{App, output};
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::journal::{Deed, Effects, Outcome};
use crate::spool::{Queue, SetAside};

/// List, retry or drop the messages that were set aside
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden spool retry --all")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each with its reason
    #[command(after_help = "Example:\n  sessionwarden spool list --json")]
    List,
    /// Put them back in the queue, once the cause is mended
    #[command(after_help = "Example:\n  sessionwarden spool retry --all")]
    Retry(Choice),
    /// Delete them for good
    #[command(after_help = "Example:\n  sessionwarden spool drop broken.json")]
    Drop(Choice),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// Names from `spool list`
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Every one
    #[arg(long)]
    all: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let queue = Queue::at(&app.runner.options.paths);
    match &args.action {
        None | Some(Action::List) => list(app, &queue)?,
        Some(Action::Retry(choice)) => handle(app, &queue, choice, "retried", Deed::Retry, Queue::retry)?,
        Some(Action::Drop(choice)) => handle(app, &queue, choice, "dropped", Deed::Destroy, Queue::discard)?,
    }
    Ok(Outcome::Done)
}

fn list(app: &App, queue: &Queue) -> Result<()> {
    let (failed, (waiting, _), now) = (queue.list_set_aside()?, queue.depth()?, app.runner.options.clock.now());
    if app.json {
        return output::json(&json!({"waiting": waiting, "failed": failed}));
    }
    for item in &failed {
        output::line(format!("{} ({})", item.name, output::relative(item.set_aside_at, now)));
        output::line(format!("  {}", item.reason));
    }
    output::line(format!(
        "{} set aside in {}; {waiting} waiting.",
        count(failed.len(), "file"),
        queue.failed.display()
    ));
    Ok(())
}

fn handle(
    app: &App,
    queue: &Queue,
    choice: &Choice,
    verb: &str,
    deed: Deed,
    act: fn(&Queue, &SetAside) -> Result<()>,
) -> Result<()> {
    let names = app.runner.change("spool", &[], |pass| {
        let mut chosen = queue.list_set_aside()?;
        let is_named =
            |item: &SetAside, name: &String| std::path::Path::new(name).file_name() == Some(item.name.as_ref());
        if let Some(unknown) = choice.names.iter().find(|name| !chosen.iter().any(|item| is_named(item, name))) {
            return Err(Error::usage(format!(
                "{unknown} is not among the messages set aside; see `sessionwarden spool list`"
            )));
        }
        chosen.retain(|item| choice.all || choice.names.iter().any(|name| is_named(item, name)));
        queue.create()?;
        let mut effects = Effects::default();
        let acted = chosen.iter().try_for_each(|item| {
            act(queue, item)?;
            effects.records.push(pass.env.record(
                "",
                deed,
                "manual",
                format!("{}: {verb} by the operator", item.name),
                None,
            ));
            Ok(())
        });
        pass.env.journal.record("", &effects).and(acted)?;
        Ok(chosen.into_iter().map(|item| item.name).collect::<Vec<_>>())
    })?;
    if app.json {
        return output::json(&json!({verb: names}));
    }
    output::line(format!("{} {verb}.", count(names.len(), "file")));
    Ok(())
}
