use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use highwater_runner::interrupt::Interrupt;
use highwater_runner::run::{Activity, Metrics, MetricsAddress, RunOptions};
use highwater_runner::scenario::trust;
use highwater_runner::stderr::row;
use highwater_runner::store::{PAGE_FILE, RESULT_FILE, RunFolder, write_page};
use highwater_runner::{RunResult, Scenario};

use crate::flags::{Output, RunFlags, TrustFlag};
use crate::notices;

#[derive(clap::Args)]
pub struct RunArgs {
    /// A built-in scenario or a TOML file [default: random faults from the seed].
    pub scenario: Option<PathBuf>,
    /// The run's folder [default: a new one under results/runs].
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Serve Prometheus metrics here while the run lasts, as in 127.0.0.1:9400.
    #[arg(long, value_name = "ADDR")]
    pub metrics: Option<MetricsAddress>,
    /// Print what a run on an external cluster would do and the ACLs that it needs, and connect to nothing.
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub trust: TrustFlag,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub settings: RunFlags,
}

pub fn run(args: RunArgs) -> Result<ExitCode> {
    let from_file = args.scenario.as_ref().map(Scenario::load).transpose()?.unwrap_or_default();
    let flags = args.settings.into_scenario()?;
    let scenario = from_file.overlaid(&flags);
    scenario.check_nothing_is_withheld()?;
    if let (Some(file), false) = (&args.scenario, args.trust.trust) {
        match trust::check_file([&scenario], &flags) {
            // It starts and contacts nothing, and is the way to see what the file would do.
            Err(refusal) if args.dry_run => note!("warning: a run would be refused: {refusal}"),
            checked => checked.with_context(|| format!("will not run {}", file.display()))?,
        }
    }
    let draft = scenario.draft()?;
    draft.warnings().iter().for_each(|warning| note!("warning: {warning}"));
    if args.dry_run {
        let dry_run = draft.dry_run()?;
        super::print(&if args.output.json { super::to_json(&dry_run)? } else { dry_run.text() })?;
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        args.metrics.is_none() || !scenario.target().is_simulated(),
        "--metrics needs a run in real time, and sim has none"
    );
    if scenario.app.is_some() || scenario.fault_commands.is_some() {
        highwater_runner::temp_folder::check()?;
    }
    row("Seed", draft.seed());
    notices::tell_bug(&scenario);
    let metrics = args.metrics.map(Metrics::bind).transpose()?;
    let plan = draft.plan()?;
    if plan.acknowledges_nothing() {
        note!("warning: nothing is acknowledged under acks=0, so this run cannot pass; try --acks 0,all");
    }
    if let Some(metrics) = &metrics {
        row("Metrics", metrics.url()?);
    }
    let interrupt = &Interrupt::on_signals()?;
    let folder = &RunFolder::at_or_fresh(args.out.as_deref(), plan.header().seed)?;
    row("Folder", folder.path().display());
    let (steps, metrics) = (plan.faults().steps().to_vec(), metrics.as_ref());
    let result = plan.run_here(&RunOptions {
        activity: Activity::Test,
        folder,
        interrupt,
        metrics,
        shows_progress: true,
    })?;
    folder.write_or_warn(RESULT_FILE, &super::to_json(&result)?);
    if let Err(error) = notices::tell_writes(&steps, folder.path()) {
        note!("warning: {error:#}");
    }
    let concluded = super::conclude(&result, &args.output);
    leave_page(folder.path(), &result);
    concluded
}

/// The verdict stands without its page.
pub(super) fn leave_page(folder: &Path, result: &RunResult) {
    match write_page(folder, result) {
        Ok(()) => row("Report", folder.join(PAGE_FILE).display()),
        Err(error) => note!("warning: {error:#}"),
    }
}
