use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use highwater_history::Acks;

use crate::cli::{Output, RunArgs};
use crate::interrupt::Interrupt;
use crate::run::{Activity, RESULT_FILE, RunFolder, prepare, stage};
use crate::scenario::Scenario;

pub fn run(args: RunArgs) -> Result<ExitCode> {
    let mut scenario = args.scenario.as_deref().map(Scenario::load).transpose()?.unwrap_or_default();
    args.cluster.apply(&mut scenario)?;
    args.faults.apply(&mut scenario);
    args.workload.apply(&mut scenario)?;
    let spec = scenario.into_spec()?;
    eprintln!("{:13}{}", "Seed", spec.seed);
    if spec.log.acks.iter().all(|acks| *acks == Acks::None) {
        eprintln!("warning: nothing is acknowledged under acks=0, so this run cannot pass; try --acks 0,all");
    }
    let prepared = prepare(spec)?;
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
    Ok(exit_code)
}

/// The other side of [`crate::run::run_in_child`].
pub fn run_child(parent: u32, folder: &Path) -> Result<ExitCode> {
    let interrupt = Interrupt::on_signals()?.ending_with(parent);
    let scenario = Scenario::parse(std::io::read_to_string(std::io::stdin())?.as_bytes())?;
    let prepared = prepare(scenario.into_spec()?)?;
    let folder = RunFolder::at(folder)?;
    let result = stage(prepared, Activity::Test, &folder, &interrupt)?;
    folder.write(RESULT_FILE, &super::to_json(&result)?)?;
    super::conclude(&result, &Output { json: true })
}
