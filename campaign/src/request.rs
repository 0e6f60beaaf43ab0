//! From what the user asked of a campaign to its plan and its folder.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use highwater_nemesis::Length;
use highwater_report::campaign::CampaignResult;
use highwater_runner::plan::{check_range, check_time_limit};
use highwater_runner::scenario::{Scenario, seed_or_random, trust};
use highwater_runner::stderr::say;

use crate::configure::{Configured, configure};
use crate::matrix::CampaignFile;
use crate::scheduler::{self, Campaign};
use crate::{CampaignFolder, Plan, Shard, Waiver, pool};

const DEFAULT_RUNS: u64 = 10;
/// Every report is made from a record of each run, held in memory.
const MAX_RUNS: u64 = 10_000_000;
const MAX_JOBS: u32 = 1_024;
/// Shards cannot draw a seed, for each would draw its own.
const SHARDS_SEED: u64 = 1;

/// The arguments of `highwater campaign`. They override the file's.
pub struct CampaignRequest {
    pub file: Option<PathBuf>,
    /// The file may choose programs to run and clusters to contact.
    pub is_trusted: bool,
    /// Laid over every configuration.
    pub flags: Scenario,
    pub runs: Option<u64>,
    pub time_limit: Option<Length>,
    pub jobs: Option<u32>,
    pub fail_fast: bool,
    pub allow: Vec<Waiver>,
    pub shard: Option<Shard>,
    pub out: Option<PathBuf>,
}

impl CampaignRequest {
    /// Resumes the campaign if `out` already holds it.
    pub fn run(&self) -> Result<CampaignResult> {
        let file = self.file.as_deref().map(CampaignFile::load).transpose()?.unwrap_or_default();
        let jobs = self.jobs.or(file.jobs);
        check_range("--jobs", jobs, 1..=MAX_JOBS)?;
        let shard = self.shard.unwrap_or(Shard { index: 1, of: 1 });
        let mut given_seed = self.flags.seed.or(file.seed);
        if given_seed.is_none() && shard.of > 1 {
            say(
                "note:",
                &format!("shards start from seed {SHARDS_SEED} unless all are given the same --seed"),
            );
            given_seed = Some(SHARDS_SEED);
        }
        let (mut plan, scenarios) = self.plan(&file, seed_or_random(given_seed)?, shard.of)?;
        let (folder, stored) = CampaignFolder::open(self.out.as_deref(), plan.seed)?;
        if let (None, Some(stored)) = (given_seed, &stored) {
            plan.seed = stored.plan().seed;
        }
        say("Seed", &plan.seed.to_string());
        say("Folder", &folder.path().display().to_string());
        // It can still find a violation, and can be resumed with more runs.
        if let Some(lack) = plan.lack_of_runs() {
            say("warning:", &format!("this campaign cannot pass: {lack}"));
        }
        // Real clusters that compete for cores miss their timeouts.
        let simulated = scenarios.iter().all(|scenario| scenario.target().is_simulated());
        let jobs = jobs.map_or(if simulated { pool::cores() } else { 1 }, |jobs| jobs as usize);
        scenarios.iter().try_for_each(|scenario| scenario.check_jobs(jobs))?;
        let (fail_fast, shard) = (self.fail_fast || file.fail_fast, shard.index);
        scheduler::run(
            &Campaign { plan: &plan, scenarios: &scenarios, shard, jobs, fail_fast, folder: &folder },
            stored,
        )
    }

    fn plan(&self, file: &CampaignFile, seed: u64, shards: u32) -> Result<(Plan, Vec<Scenario>)> {
        let waivers = file.allow.iter().map(|waiver| waiver.parse()).collect::<Result<Vec<Waiver>, _>>();
        let mut allow = [waivers.context("in the campaign file's allow")?, self.allow.clone()].concat();
        allow.sort();
        allow.dedup();
        let (runs, time_limit) = (self.runs.or(file.runs), self.time_limit.or(file.time_limit));
        check_range("--runs", runs, 1..=MAX_RUNS)?;
        check_time_limit(time_limit)?;
        let combinations = file.combinations()?;
        if let (Some(path), false) = (&self.file, self.is_trusted) {
            // All of them first, since planning one already contacts its cluster.
            let scenarios = combinations.iter().map(|it| it.base.overlaid(&it.overlay).overlaid(&self.flags));
            trust::check_file(&Vec::from_iter(scenarios), &self.flags)
                .with_context(|| format!("will not run {}", path.display()))?;
        }
        let Configured { configurations, scenarios, not_checked, .. } =
            configure(&combinations, &self.flags, seed)?;
        let runs = runs.or(time_limit.is_none().then(|| DEFAULT_RUNS.max(configurations.len() as u64)));
        if let Some(runs) = runs {
            ensure!(
                runs >= shards.into(),
                "{shards} shards need at least {shards} runs, not {runs}; raise --runs"
            );
            ensure!(seed.saturating_add(runs) <= 1 << 63, "the last run's seed must be below 2^63");
        }
        let name = file.name.clone();
        Ok((Plan { name, seed, runs, time_limit, shards, allow, configurations, not_checked }, scenarios))
    }
}
