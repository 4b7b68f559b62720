//! `generate`: manual pages and shell completions, from the definitions that parse the command line.

use std::path::PathBuf;

use clap_complete::Shell;

use super::output;
use crate::base::{Context, Result};
use crate::journal::Outcome;

/// Write the manual pages, or print a shell's completions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden generate man ~/.local/share/man/man1
  sessionwarden generate completions bash > ~/.local/share/bash-completion/completions/sessionwarden")]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Write a manual page for each command into a folder
    Man {
        /// The folder; it is created if need be
        dir: PathBuf,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

pub fn run(args: &Args) -> Result<Outcome> {
    let mut command = super::command();
    match &args.what {
        What::Man { dir } => {
            std::fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(command, dir)).at(dir)?
        }
        What::Completions { shell } => {
            // The generators panic on a failed write, such as to a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut command, env!("CARGO_PKG_NAME"), &mut script);
            output::verbatim(&script);
        }
    }
    Ok(Outcome::Done)
}
