use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use highwater_checker::{Checker, RunResult};
use highwater_history::{Guarantee, Reader};

use crate::cli::Output;
use crate::run::HISTORY_FILE;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// A run folder or a history file.
    pub path: PathBuf,
    /// committed, acknowledged or kafka [default: the run's own].
    #[arg(long)]
    pub guarantee: Option<Guarantee>,
    #[command(flatten)]
    pub output: Output,
}

pub fn check(args: &CheckArgs) -> Result<ExitCode> {
    let path = if args.path.is_dir() { args.path.join(HISTORY_FILE) } else { args.path.clone() };
    let result =
        check_file(&path, args.guarantee).with_context(|| format!("cannot check {}", path.display()))?;
    super::conclude(&result, &args.output)
}

fn check_file(path: &Path, guarantee: Option<Guarantee>) -> Result<RunResult> {
    let (mut header, mut entries) = Reader::new(BufReader::new(File::open(path)?))?;
    header.guarantee = guarantee.unwrap_or(header.guarantee);
    let mut checker = Checker::new(header);
    while let Some(entry) = entries.next() {
        checker.push(&entry?).with_context(|| format!("line {}", entries.line()))?;
    }
    Ok(checker.finish())
}
