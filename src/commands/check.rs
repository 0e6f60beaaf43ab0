use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use highwater_runner::store::check_path;

use crate::flags::{CheckFlags, Output};

#[derive(clap::Args)]
pub struct CheckArgs {
    /// A run's folder, a Jepsen store's, or a history file, plain or gzipped; - is standard input.
    pub path: PathBuf,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub rules: CheckFlags,
}

pub fn check(args: &CheckArgs) -> Result<ExitCode> {
    super::conclude(&check_path(&args.path, &args.rules.options())?, &args.output)
}
