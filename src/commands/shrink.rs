use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use highwater_campaign::{FindingName, Shrink, StoredRun};
use highwater_nemesis::Length;
use highwater_runner::EXIT_INCONCLUSIVE;
use highwater_runner::interrupt::Interrupt;
use highwater_runner::plan::check_time_limit;
use highwater_runner::stderr::row;
use highwater_runner::store::{RunFolder, SCENARIO_FILE};

use crate::flags::{Changes, Output};
use crate::notices;

#[derive(clap::Args)]
pub struct ShrinkArgs {
    /// The folder of a failing run.
    run: PathBuf,
    /// The folder for the smallest failing run [default: a new one under results/runs].
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Settle for the smallest run so far after this long [default: 25s on sim, 4m on bundled, otherwise 30m].
    #[arg(long, value_name = "T")]
    time_limit: Option<Length>,
    /// Runs at once [default: by the target and the number of cores].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
    /// The finding to keep [default: the run's first violation].
    #[arg(long, value_name = "KIND[:CAUSE]")]
    finding: Option<FindingName>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    changes: Changes,
}

pub fn shrink(args: ShrinkArgs) -> Result<ExitCode> {
    check_time_limit(args.time_limit)?;
    let (jobs, time_limit) = (args.jobs.map(usize::from), args.time_limit.map(|limit| limit.0));
    let stored = StoredRun::open(&args.run)?;
    let shrink = Shrink::new(stored, &args.changes.into_scenario()?, args.finding, jobs, time_limit)?;
    notices::tell_bug(&shrink.script);
    let interrupt = Interrupt::on_signals()?;
    let out = RunFolder::at_or_fresh(args.out.as_deref(), shrink.seed)?;
    row("Folder", out.path().display());
    let Some((result, summary)) = shrink.run(&out, &interrupt)? else {
        return Ok(ExitCode::from(EXIT_INCONCLUSIVE));
    };
    super::run::leave_page(out.path(), &result);
    row("Scenario", out.path().join(SCENARIO_FILE).display());
    super::conclude_with(&result, &args.output, ("shrink", &summary), &summary.to_string())
}
