//! Shell completions and man pages, made from the same grammar as `--help`.

use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::output::{Status, print};

pub const COMPLETION_EXAMPLES: &str = "\
Examples:
  source <(mpi-lite completions bash)
  mpi-lite completions fish | source

`make install` puts the scripts for bash, zsh and fish under PREFIX/share.";

pub fn completions(mut grammar: Command, shell: Shell) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, "mpi-lite", &mut script);
    // For bash, the generator spells the hyphen in two ways, and then no subcommand's options match.
    print(&String::from_utf8(script)?.replace("mpi__subcmd__lite", "mpi__lite"))?;
    Ok(ExitCode::SUCCESS)
}

pub fn page(grammar: Command, subcommand: Option<&str>) -> Status {
    let mut whole = grammar.disable_help_subcommand(true);
    whole.build();
    let command = match subcommand {
        Some(name) => whole.find_subcommand(name).ok_or(format!("there is no subcommand {name}"))?,
        None => &whole,
    };
    let mut roff = Vec::new();
    Man::new(command.clone()).source(concat!("mpi-lite ", env!("CARGO_PKG_VERSION"))).render(&mut roff)?;
    // The text after the options has headings of its own, and columns that must not be filled.
    let roff = String::from_utf8(roff)?
        .replace(".SH EXTRA\nExamples:", ".SH EXAMPLES\n.nf")
        .replace("\nEnvironment:", ".SH ENVIRONMENT\n.nf");
    print(&roff)?;
    Ok(ExitCode::SUCCESS)
}
