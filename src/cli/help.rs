//! What `--help` prints differently from the manual pages.

use clap::{Arg, Command};

use crate::base::hints;

/// Our name stands between spaces, as in an example.
const WHERE_GLOBALS_ARE: &str = "For --json, --agent and the other options of every command: sessionwarden --help";

/// The parser for the command line as it was typed.
pub fn adapted(command: Command) -> Command {
    let globals: Vec<_> = command.get_arguments().filter(|arg| arg.is_global_set()).cloned().collect();
    let command = command.mut_subcommands(|subcommand| with_hidden(&globals, subcommand));
    match hints::command() {
        Some(typed) => with_examples_for(typed, command.bin_name(typed)),
        None => command,
    }
}

/// clap hands a global flag down only to a command that does not have it yet.
fn with_hidden(globals: &[Arg], command: Command) -> Command {
    let examples = command.get_after_help().map_or_else(String::new, |examples| format!("{examples}\n\n"));
    command
        .mut_subcommands(|subcommand| with_hidden(globals, subcommand))
        .args(globals.iter().map(|arg| arg.clone().hide(true)))
        .after_help(examples + WHERE_GLOBALS_ARE)
}

/// In an example, our name begins an indented line or follows a pipe.
fn with_examples_for(typed: &str, command: Command) -> Command {
    let command = command.mut_subcommands(|subcommand| with_examples_for(typed, subcommand));
    let Some(examples) = command.get_after_help().map(ToString::to_string) else { return command };
    command.after_help(examples.replace(&format!(" {} ", hints::OWN_NAME), &format!(" {typed} ")))
}
