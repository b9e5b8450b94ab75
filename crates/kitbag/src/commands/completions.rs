//! `kitbag completions` prints a script that completes commands and flags in a shell.

use crate::output::stdout;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(kitbag completions bash)
  kitbag completions fish > ~/.config/fish/completions/kitbag.fish")]
pub struct Args {
    /// The shell that the script is for
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<()> {
    // The generator panics when a write fails, so it writes to memory and not to a pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "kitbag", &mut script);
    stdout::print(script)
}
