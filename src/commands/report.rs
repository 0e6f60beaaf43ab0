use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::campaign::merge;
use crate::cli::Output;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The folders of a campaign's shards; or one run folder or history file.
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// Where to write [default: for shards, a new folder under results/runs; for a run, beside its history].
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
}

pub fn report(args: &ReportArgs) -> Result<ExitCode> {
    super::campaign::conclude(&merge(&args.paths, args.out.as_deref())?, &args.output)
}
