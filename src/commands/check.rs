use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::check::{CheckOptions, check_path};
use crate::flags::Output;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// A run's folder, a Jepsen store's, or a history file, plain or gzipped; - is standard input.
    pub path: PathBuf,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub options: CheckOptions,
}

pub fn check(args: &CheckArgs) -> Result<ExitCode> {
    super::conclude(&check_path(&args.path, &args.options)?, &args.output)
}
