//! `kitbag completions`: a script that completes commands and flags in a shell.

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::Cli;
use crate::output::style as screen;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(kitbag completions bash)
  kitbag completions fish > ~/.config/fish/completions/kitbag.fish")]
pub struct Args {
    /// The shell that the script is for
    shell: clap_complete::Shell,
}

pub fn run(Args { shell }: Args) -> Result<()> {
    // The generator panics when a write fails, so it gets no pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kitbag", &mut script);
    screen::print(&script)
}
