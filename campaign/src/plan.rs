//! What a campaign is to run. All of its shards hold the same plan.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use highwater_checker::Verdict;
use highwater_nemesis::Length;
use highwater_runner::Scenario;
use serde::{Deserialize, Serialize};

use super::Waiver;

pub const MAX_SHARDS: u32 = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub name: Option<String>,
    /// That of run 0. Run N has this plus N.
    pub seed: u64,
    /// Over all shards. None: until the time limit.
    pub runs: Option<u64>,
    pub time_limit: Option<Length>,
    pub shards: u32,
    pub allow: Vec<Waiver>,
    /// The runs take these in turn.
    pub configurations: Vec<Configuration>,
    /// Workloads that a target does not support.
    pub not_checked: Vec<String>,
}

/// Everything about a run but its seed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Configuration {
    pub name: String,
    pub target: String,
    pub workload: String,
    pub guarantee: String,
    pub expect: Option<Verdict>,
    /// What `highwater run` takes to make it, without secrets.
    pub arguments: Vec<String>,
    /// The same as a scenario file, which also shows a change in a file that `arguments` only names.
    pub scenario: String,
}

impl Plan {
    /// The indexes of a shard's runs, in order.
    pub fn indexes(&self, shard: u32) -> impl Iterator<Item = u64> + use<> {
        // A seed must fit TOML's signed integers.
        let end = self.runs.unwrap_or((1_u64 << 63).saturating_sub(self.seed));
        (u64::from(shard - 1)..end).step_by(self.shards as usize)
    }

    pub fn shard_of(&self, index: u64) -> u32 {
        (index % u64::from(self.shards)) as u32 + 1
    }

    /// How many runs fall to a shard.
    pub fn share(&self, shard: u32) -> Option<u64> {
        Some(self.runs?.saturating_sub(u64::from(shard - 1)).div_ceil(self.shards.into()))
    }

    pub fn configuration_of(&self, index: u64) -> usize {
        (index % self.configurations.len() as u64) as usize
    }

    /// The configurations that a shard must test. One that the runs stop short of falls to the shard that would have
    /// had its first run, so that the shards cannot all pass without it.
    pub fn configurations_of(&self, shard: u32) -> BTreeSet<usize> {
        let count = self.configurations.len();
        let first_round = (0..count as u64).filter(|index| self.shard_of(*index) == shard);
        self.indexes(shard).take(count).chain(first_round).map(|index| self.configuration_of(index)).collect()
    }

    /// Says so if there are fewer runs than configurations.
    pub fn lack_of_runs(&self) -> Option<String> {
        let count = self.configurations.len() as u64;
        let runs = self.runs.filter(|runs| *runs < count)?;
        Some(format!("{count} configurations need at least {count} runs, not {runs}; raise --runs"))
    }

    /// Why the runs of `other` are not runs of this plan. Limits and waivers do not change what a run is.
    pub fn difference(&self, other: &Self) -> Option<String> {
        if self.seed != other.seed {
            return Some(format!("its first seed is {}, not {}", other.seed, self.seed));
        }
        if self.shards != other.shards {
            return Some(format!("it is split {} ways, not {}", other.shards, self.shards));
        }
        let (ours, theirs) = (&self.configurations, &other.configurations);
        if ours.len() != theirs.len() {
            return Some(format!("it has {} configurations, not {}", theirs.len(), ours.len()));
        }
        ours.iter().zip(theirs).find_map(|(ours, theirs)| ours.difference(theirs))
    }
}

impl Configuration {
    fn difference(&self, other: &Self) -> Option<String> {
        let only_in = |one: &Self, other: &Self| {
            let mut lines = one.scenario.lines().filter(|line| !line.starts_with('['));
            lines.find(|line| !other.scenario.lines().any(|known| known == *line)).map(str::to_owned)
        };
        // Another release may lay the same settings out differently.
        let read = |configuration: &Self| Scenario::parse(configuration.scenario.as_bytes()).ok();
        let change = match (only_in(other, self), only_in(self, other)) {
            _ if read(self) == read(other) && self.expect == other.expect => return None,
            _ if read(self) == read(other) => "expects another verdict".to_owned(),
            (Some(theirs), Some(ours)) => format!("has {theirs:?}, not {ours:?}"),
            (Some(theirs), None) => format!("also has {theirs:?}"),
            (None, Some(ours)) => format!("lacks {ours:?}"),
            (None, None) => "has other steps or settings".to_owned(),
        };
        Some(format!("its {:?} {change}", other.name))
    }
}

/// `--shard I/N`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    pub index: u32,
    pub of: u32,
}

impl FromStr for Shard {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split_once('/').map(|(index, of)| (index.trim().parse(), of.trim().parse()));
        let Some((Ok(index), Ok(of))) = numbers else {
            bail!("expected I/N, as in 2/4 for the second of four")
        };
        ensure!((1..=MAX_SHARDS).contains(&of), "the number of shards must be from 1 to {MAX_SHARDS}");
        ensure!((1..=of).contains(&index), "shards are counted from 1, so I must be from 1 to {of}");
        Ok(Self { index, of })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_share_out_every_run_once() {
        for (runs, shards) in (1..20).flat_map(|runs| (1..6).map(move |shards| (runs, shards))) {
            let plan = Plan {
                name: None,
                seed: 7,
                runs: Some(runs),
                time_limit: None,
                shards,
                allow: Vec::new(),
                configurations: Vec::new(),
                not_checked: Vec::new(),
            };
            let mut all = Vec::new();
            for shard in 1..=shards {
                assert_eq!(plan.share(shard), Some(plan.indexes(shard).count() as u64));
                assert!(plan.indexes(shard).all(|index| plan.shard_of(index) == shard));
                all.extend(plan.indexes(shard));
            }
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(0..runs));
        }
    }
}
