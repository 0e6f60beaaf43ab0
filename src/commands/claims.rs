use std::process::ExitCode;

use anyhow::Result;
use highwater_experiments::claims::{CLAIMS, Claim};
use highwater_report::claims::ClaimsResult;
use highwater_runner::scenario::{Scenario, Switch};
use highwater_runner::stderr::say;
use highwater_runner::store::RESULT_FILE;

use crate::flags::{ExperimentFlags, Output};

#[derive(clap::Args)]
#[command(after_help = format!(
    "Claims:\n{}\nExit codes: 0 every claim was decided, 2 bad usage, 3 at least one was inconclusive.",
    CLAIMS.iter().map(|claim| format!("  {}\n      {}\n", claim.id, claim.belief)).collect::<String>()
))]
pub struct ClaimsArgs {
    /// [default: all of them]
    #[arg(value_name = "ID", value_delimiter = ',')]
    ids: Vec<String>,
    /// Eligible leader replicas: on or off [default: the target's own].
    #[arg(long, value_name = "on|off")]
    elr: Option<Switch>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    launcher: ExperimentFlags,
}

pub fn claims(args: &ClaimsArgs) -> Result<ExitCode> {
    args.ids.iter().try_for_each(|id| Claim::find(id).map(drop))?;
    let base = Scenario { elr: args.elr, ..args.launcher.scenario()? };
    let header = base.plan()?.header().clone();
    let chosen =
        CLAIMS.iter().filter(|claim| args.ids.is_empty() || args.ids.iter().any(|id| id == claim.id));
    let plans: Vec<_> = chosen.map(|claim| (claim, claim.plan(&base))).collect();
    let launcher = args.launcher.open(&base)?;
    say("Folder", &launcher.folder.path().display().to_string());
    let settled = launcher.each(&plans, |(claim, plan)| {
        let result = claim.settle(plan, &launcher);
        say(&format!("{:15}", result.outcome), claim.id);
        (claim.id, result)
    });
    let result = ClaimsResult::new(header.target.name, header.target.version, header.seed, settled);
    let json = super::to_json(&result)?;
    super::print(&if args.output.json { json.clone() } else { result.summary() })?;
    if let Err(error) = launcher.folder.write(RESULT_FILE, &json) {
        say("warning:", &format!("{error:#}"));
    }
    Ok(super::exit_code(result.verdict))
}
