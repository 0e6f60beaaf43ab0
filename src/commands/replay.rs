use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use highwater_campaign::{FindingName, Replay, StoredRun};
use highwater_runner::EXIT_INCONCLUSIVE;
use highwater_runner::interrupt::Interrupt;
use highwater_runner::stderr::row;
use highwater_runner::store::RunFolder;

use crate::flags::{Changes, Output};
use crate::notices;

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// A run folder.
    run: PathBuf,
    /// Try up to this many times, until the finding recurs.
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1_000))]
    tries: u32,
    /// The finding to look for [default: any of the run's violations].
    #[arg(long, value_name = "KIND[:CAUSE]")]
    finding: Option<FindingName>,
    /// The folder for the try that decides [default: a new one under results/runs].
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    changes: Changes,
}

pub fn replay(args: ReplayArgs) -> Result<ExitCode> {
    let replay = Replay::new(StoredRun::open(&args.run)?, &args.changes.into_scenario()?, args.finding)?;
    notices::tell_bug(&replay.script);
    let interrupt = Interrupt::on_signals()?;
    let out = RunFolder::at_or_fresh(args.out.as_deref(), replay.seed)?;
    row("Folder", out.path().display());
    let Some((result, summary)) = replay.run(args.tries as usize, &out, &interrupt)? else {
        return Ok(ExitCode::from(EXIT_INCONCLUSIVE));
    };
    super::run::leave_page(out.path(), &result);
    super::conclude_with(&result, &args.output, ("replay", &summary), &summary.describe(&result))
}
