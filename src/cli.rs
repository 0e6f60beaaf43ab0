//! The commands. Each has its own flags in its file under `commands`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use highwater_runner::scenario::builtin;

use crate::commands::{
    CampaignArgs, CheckArgs, ClaimsArgs, CleanArgs, CompletionsArgs, ExecArgs, ExportArgs, ManArgs,
    ReplayArgs, ReportArgs, RunArgs, ShrinkArgs, VerifyArgs,
};
use crate::flags::Output;

const EXIT_CODES: &str = "Exit codes: 0 pass, 1 violation, 2 bad usage or input, 3 inconclusive.";
const STORED_DEFAULTS: &str =
    "A cluster or workload flag that is left out keeps the stored run's value, not the default shown.";
const REPLAY_EXIT_CODES: &str = "Exit codes: 1 the finding recurred or another violation came, 0 neither, 2 bad usage or input, 3 inconclusive.";

/// A Jepsen-style consistency checker for Kafka.
#[derive(Parser)]
#[command(name = "highwater", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a cluster under faults, and check what its clients saw.
    #[command(after_help = format!("Built-in scenarios:\n{}\n{EXIT_CODES}", builtin::listing()))]
    Run(Box<RunArgs>),
    /// Check a stored run, or a history from Highwater, Jepsen or Maelstrom.
    Check(CheckArgs),
    /// Apply a stored run's faults again, and see whether its finding recurs.
    #[command(after_help = format!("{STORED_DEFAULTS}\n\n{REPLAY_EXIT_CODES}"))]
    Replay(Box<ReplayArgs>),
    /// Cut a failing run down to the few faults that matter.
    #[command(after_help = STORED_DEFAULTS)]
    Shrink(Box<ShrinkArgs>),
    /// Make many runs, and report on them together.
    Campaign(Box<CampaignArgs>),
    /// Find out by experiment which failures lose data under your own settings.
    Verify(Box<VerifyArgs>),
    /// Put common beliefs about Kafka to the test.
    Claims(ClaimsArgs),
    /// Merge the shards of a campaign, or write the page of a run or a history.
    Report(ReportArgs),
    /// Write a run's history in a form that Jepsen can check.
    Export(ExportArgs),
    /// Run a command against a live cluster, given KAFKA_BOOTSTRAP_SERVERS.
    Exec(Box<ExecArgs>),
    /// Undo the faults and remove the topics, groups, containers and private files that killed runs left.
    Clean(CleanArgs),
    /// Try each capability that the sandbox needs, and say how to enable a missing one.
    Doctor(Output),
    /// List the bugs that --bug can plant in the bundled broker, each with the workload that exposes it.
    Bugs(Output),
    /// Print a script that completes commands and flags in your shell.
    Completions(CompletionsArgs),
    /// Print a man page, or write them all.
    Man(ManArgs),
    /// Run one node of the bundled cluster from a server.properties file.
    #[command(hide = true)]
    Node { properties: PathBuf },
    /// The half of `exec` that holds the cluster.
    #[command(hide = true)]
    ExecCluster(Box<ExecArgs>),
    /// The half of `exec` that runs its command.
    #[command(hide = true)]
    SuperviseExec {
        #[arg(last = true)]
        words: Vec<OsString>,
    },
    /// The process that runs the service of --app outside the sandbox.
    #[command(hide = true)]
    SuperviseApp,
    /// One run of a campaign, replay or shrink, whose scenario comes on stdin.
    #[command(hide = true)]
    RunChild {
        #[arg(long)]
        parent: u32,
        folder: PathBuf,
    },
}

impl Command {
    /// `run`, `verify` and `report` need one only for some of their work, and check for themselves.
    pub fn needs_temp_folder(&self) -> bool {
        matches!(
            self,
            Self::Replay(_) | Self::Shrink(_) | Self::Campaign(_) | Self::Claims(_) | Self::Exec(_)
        )
    }
}

#[cfg(test)]
#[path = "../tests/cli/manual_commands.rs"]
mod manual_commands;

#[test]
fn every_command_in_the_manual_is_well_formed() {
    for words in manual_commands::all() {
        if let Err(error) = Cli::try_parse_from(&words) {
            assert_eq!(error.kind(), clap::error::ErrorKind::DisplayHelp, "{words:?}\n{error}");
        }
    }
}
