use std::process::ExitCode;

use anyhow::Result;
use highwater_history::Acks;

use crate::cli::RunArgs;
use crate::interrupt::Interrupt;
use crate::run::{Activity, RunFolder, prepare, stage};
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
    let stored = folder.write("result.json", &super::to_json(&result)?);
    let exit_code = super::conclude(&result, &args.output)?;
    if let Err(error) = stored {
        eprintln!("warning: {error:#}");
    }
    Ok(exit_code)
}
