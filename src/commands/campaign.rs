use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use highwater_campaign::{CampaignRequest, Shard, Waiver};
use highwater_checker::Verdict;
use highwater_nemesis::Length;
use highwater_report::campaign::CampaignResult;

use crate::flags::{Output, RunFlags, TrustFlag};

#[derive(clap::Args)]
#[command(
    after_help = "The runs have consecutive seeds, and --seed is the first. The same command resumes a \
    campaign in its --out.\nExit codes: 0 pass, 1 violation, 2 bad usage or input, 3 inconclusive."
)]
pub struct CampaignArgs {
    /// A campaign file, a scenario file or a built-in scenario [default: random faults].
    pub file: Option<PathBuf>,
    /// How many runs, over all shards. A pass needs one of each configuration [default: 10, or one for each configuration if that is more].
    #[arg(long, value_name = "N")]
    pub runs: Option<u64>,
    /// Stop after this long, such as 30m. Without --runs, go on until then.
    #[arg(long, value_name = "T")]
    pub time_limit: Option<Length>,
    /// How many runs at once [default: 1, or one for each core on sim].
    #[arg(long, value_name = "N")]
    pub jobs: Option<u32>,
    /// Stop at the first failure.
    #[arg(long)]
    pub fail_fast: bool,
    /// Waive known findings in every configuration, as in lost-write:unflushed-leader,lost-read:unflushed-leader.
    #[arg(long, value_name = "KIND[:CAUSE]", value_delimiter = ',')]
    pub allow: Vec<Waiver>,
    /// Make only every Nth run, from the Ith. `highwater report` merges the shards.
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// The campaign's folder [default: a new one under results/runs].
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub trust: TrustFlag,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub settings: RunFlags,
}

pub fn campaign(args: CampaignArgs) -> Result<ExitCode> {
    let CampaignArgs { file, runs, time_limit, jobs, fail_fast, allow, shard, out, trust, output, settings } =
        args;
    let (flags, is_trusted) = (settings.into_scenario()?, trust.trust);
    let request =
        CampaignRequest { file, is_trusted, flags, runs, time_limit, jobs, fail_fast, allow, shard, out };
    let result = request.run()?;
    match &result.problem {
        Some(problem) if result.verdict != Verdict::Violation => Err(anyhow!("{problem}")),
        _ => conclude(&result, &output),
    }
}

/// Prints the result, and returns its verdict's exit code.
pub(super) fn conclude(result: &CampaignResult, output: &Output) -> Result<ExitCode> {
    if output.json {
        super::print(&super::to_json(result)?)?;
    } else {
        super::print(&highwater_report::campaign::summary(result, super::wants_colour()))?;
    }
    Ok(super::exit_code(result.verdict))
}
