//! The command line.
// They panic on a closed pipe. Use `note!` and `commands::print`.
#![deny(clippy::print_stderr, clippy::print_stdout)]

#[macro_use]
extern crate highwater_runner;

mod cli;
mod commands;
mod flags;
mod notices;

use std::process::ExitCode;

use clap::Parser;
use highwater_experiments::claims;
use highwater_runner::run::{serve_parent, supervise_service};

use cli::{Cli, Command};

/// The simulator spends an eighth of its time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Bad usage or input. Verdicts have the codes 0, 1 and 3.
const EXIT_USAGE: u8 = 2;

fn main() -> ExitCode {
    highwater_sandbox::run_helper_if_asked();
    carry_out(Cli::parse().command).unwrap_or_else(|error| {
        note!("error: {error:#}");
        ExitCode::from(EXIT_USAGE)
    })
}

fn carry_out(command: Command) -> anyhow::Result<ExitCode> {
    if command.needs_temp_folder() {
        highwater_runner::temp_folder::check()?;
    }
    let succeed = |()| ExitCode::SUCCESS;
    match command {
        Command::Run(args) => commands::run(*args),
        Command::Check(args) => commands::check(&args),
        Command::RunChild { parent, folder } => {
            serve_parent(parent, &folder, claims::experiment).map(succeed)
        }
        Command::Verify(args) => commands::verify(&args),
        Command::Claims(args) => commands::claims(&args),
        Command::Replay(args) => commands::replay(*args),
        Command::Shrink(args) => commands::shrink(*args),
        Command::Campaign(args) => commands::campaign(*args),
        Command::Report(args) => commands::report(&args),
        Command::Export(args) => commands::export(&args),
        Command::Exec(args) => commands::exec(&args),
        Command::ExecCluster(args) => commands::exec_cluster(*args),
        Command::SuperviseExec { words } => commands::supervise_exec(&words),
        Command::SuperviseApp => supervise_service().map(succeed),
        Command::Clean(args) => commands::clean(&args),
        Command::Doctor(output) => commands::doctor(&output),
        Command::Bugs(output) => commands::bugs(&output),
        Command::Completions(args) => commands::completions(&args),
        Command::Man(args) => commands::man(&args),
        Command::Node { properties } => highwater_broker::serve(properties).map(succeed),
    }
}
