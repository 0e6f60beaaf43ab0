use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use highwater_checker::{RunResult, Verdict};
use highwater_history::Acks;

use crate::cli::{Output, RunArgs};
use crate::interrupt::Interrupt;
use crate::run::{
    Activity, Metrics, PAGE_FILE, Prepared, RESULT_FILE, RunFolder, prepare, stage, write_page,
};
use crate::scenario::{SIMULATOR, Scenario};

pub fn run(args: RunArgs) -> Result<ExitCode> {
    let mut scenario = args.scenario.as_deref().map(Scenario::load).transpose()?.unwrap_or_default();
    args.cluster.apply(&mut scenario)?;
    args.faults.apply(&mut scenario);
    args.workload.apply(&mut scenario)?;
    let spec = scenario.into_spec()?;
    for warning in spec.external.iter().flat_map(|external| &external.warnings) {
        eprintln!("warning: {warning}");
    }
    if args.dry_run {
        return super::dry_run::dry_run(spec, &args.output);
    }
    ensure!(
        args.metrics.is_none() || spec.target != SIMULATOR,
        "--metrics needs a run in real time, and sim has none"
    );
    eprintln!("{:13}{}", "Seed", spec.seed);
    if spec.clients.acks.iter().all(|acks| *acks == Acks::None) {
        eprintln!("warning: nothing is acknowledged under acks=0, so this run cannot pass; try --acks 0,all");
    }
    let metrics = args.metrics.map(Metrics::bind).transpose()?;
    let prepared = Prepared { metrics, ..prepare(spec)? };
    if let Some(metrics) = &prepared.metrics {
        eprintln!("{:13}{}", "Metrics", metrics.url()?);
    }
    let interrupt = Interrupt::on_signals()?;
    let folder = args.out.as_deref().map_or_else(|| RunFolder::fresh(prepared.spec.seed), RunFolder::at)?;
    eprintln!("{:13}{}", "Folder", folder.path().display());
    let result = stage(prepared, Activity::Test, &folder, &interrupt)?;
    // The verdict is printed even if it cannot be stored.
    let stored = folder.write(RESULT_FILE, &super::to_json(&result)?);
    let exit_code = super::conclude(&result, &args.output)?;
    if let Err(error) = stored {
        eprintln!("warning: {error:#}");
    }
    leave_page(folder.path(), &result);
    Ok(exit_code)
}

/// The verdict stands without its page.
pub(super) fn leave_page(folder: &Path, result: &RunResult) {
    let line = match write_page(folder, result) {
        Ok(()) => format!("{:13}{}", "Report", folder.join(PAGE_FILE).display()),
        Err(error) => format!("warning: {error:#}"),
    };
    // Nor does it depend on anyone still reading stderr.
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// The other side of [`crate::run::run_in_child`].
pub fn run_child(parent: u32, claim: Option<&str>, folder: &Path) -> Result<ExitCode> {
    let interrupt = Interrupt::on_signals()?.ending_with(parent);
    let scenario = Scenario::parse(std::io::read_to_string(std::io::stdin())?.as_bytes())?;
    let prepared = prepare(scenario.into_spec()?)?;
    let folder = RunFolder::at(folder)?;
    if let Some(claim) = claim {
        let result = crate::claims::experiment(claim, prepared, &folder, &interrupt)?;
        return super::conclude(&result, &Output { json: true });
    }
    let result = stage(prepared, Activity::Test, &folder, &interrupt)?;
    folder.write(RESULT_FILE, &super::to_json(&result)?)?;
    if result.verdict != Verdict::Pass {
        leave_page(folder.path(), &result);
    }
    super::conclude(&result, &Output { json: true })
}
