//! Which hazards are to be run for each configuration, and why the others are not.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use highwater_history::Target;
use highwater_settings::{Configuration, Reading};

use super::consumer::UNREADABLE;
use super::{Hazard, Setup};
use crate::run::prepare;
use crate::scenario::Scenario;

/// Each replica is a broker on this machine.
const MAX_REPLICAS: u32 = 9;

#[derive(clap::Args)]
pub struct HazardChoice {
    /// The hazards that must lose nothing, or all. In a list, default stands for all but the last four [default: those of
    /// --hazards, or else default].
    #[arg(long, value_name = "LIST")]
    require: Option<HazardList>,
    /// Run only these hazards.
    #[arg(long, value_name = "LIST")]
    hazards: Option<HazardList>,
}

#[derive(Clone)]
enum HazardList {
    All,
    Named { hazards: Vec<Hazard>, with_default: bool },
}

impl FromStr for HazardList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "all" {
            return Ok(Self::All);
        }
        let (default, names): (Vec<_>, Vec<_>) =
            text.split(',').map(str::trim).partition(|name| *name == "default");
        let hazards = names.into_iter().map(str::parse).collect::<Result<_, _>>();
        let hazards = hazards.map_err(|error| anyhow!("{error}, default, all"))?;
        Ok(Self::Named { hazards, with_default: !default.is_empty() })
    }
}

impl HazardList {
    fn names(&self, hazard: Hazard) -> bool {
        matches!(self, Self::Named { hazards, .. } if hazards.contains(&hazard))
    }

    fn covers(&self, hazard: Hazard) -> bool {
        match self {
            Self::All => true,
            Self::Named { with_default, .. } => {
                self.names(hazard) || (*with_default && hazard.is_required_by_default())
            }
        }
    }
}

/// One configuration's hazards, as far as they can be run here.
pub struct Plan {
    pub setup: Setup,
    pub hazards: Vec<Hazard>,
    pub not_tested: Vec<(&'static str, String)>,
}

impl HazardChoice {
    /// A hazard that is asked for by name counts, or a run of the optional ones alone could never fail.
    pub fn required(&self) -> Vec<Hazard> {
        let is_required = |hazard: &Hazard| match (&self.require, &self.hazards) {
            (Some(list), _) | (None, Some(list @ HazardList::Named { .. })) => list.covers(*hazard),
            (None, _) => hazard.is_required_by_default(),
        };
        Hazard::ALL.iter().copied().filter(is_required).collect()
    }

    /// One for each configuration, and the target that they run on.
    pub fn plans(&self, reading: &Reading, elr: bool, base: &Scenario) -> Result<(Vec<Plan>, Target)> {
        let mut target = None;
        let plan = |configuration| self.plan(setup(reading, configuration, elr)?, base, &mut target);
        let plans = reading.configurations.iter().map(plan).collect::<Result<_>>()?;
        Ok((plans, target.context("none of the chosen hazards applies to these settings")?))
    }

    /// Refuses, before anything starts, a required hazard that cannot be run.
    fn plan(&self, setup: Setup, base: &Scenario, target: &mut Option<Target>) -> Result<Plan> {
        let (mut hazards, mut not_tested) = (Vec::new(), Vec::new());
        for hazard in Hazard::ALL.iter().copied() {
            let names = |list: &Option<HazardList>| list.as_ref().is_some_and(|list| list.names(hazard));
            let is_named = names(&self.require);
            let scenario = if self.hazards.as_ref().is_some_and(|chosen| !chosen.covers(hazard)) {
                Err("left out by --hazards")
            } else if hazard.is_of_consumer()
                && !setup.consumer.is_given
                && !is_named
                && !names(&self.hazards)
            {
                Err("the files have no consumer's settings")
            } else {
                hazard.scenario(&setup, base)
            };
            match scenario.map(|scenario| prepare(scenario.into_spec()?)) {
                Ok(Ok(prepared)) => {
                    hazards.push(hazard);
                    target.get_or_insert(prepared.header.target);
                }
                Ok(Err(error)) if self.required().contains(&hazard) || target.is_none() => {
                    return Err(error.context(format!("{hazard} cannot be tested")));
                }
                Ok(Err(error)) => not_tested.push((hazard.name(), format!("{error:#}"))),
                Err(why) if is_named => bail!("--require {hazard} cannot be tested: {why}"),
                Err(UNREADABLE) if self.required().contains(&hazard) => {
                    bail!("{hazard} cannot be tested: {UNREADABLE}")
                }
                Err(why) => not_tested.push((hazard.name(), why.to_owned())),
            }
        }
        ensure!(
            hazards.is_empty() || self.required().iter().any(|hazard| hazards.contains(hazard)),
            "--hazards leaves out every required hazard"
        );
        Ok(Plan { setup, hazards, not_tested })
    }
}

fn setup(reading: &Reading, configuration: &Configuration, elr: bool) -> Result<Setup> {
    let replicas = configuration.durability.replication_factor;
    ensure!(
        replicas <= MAX_REPLICAS,
        "a replication factor of {replicas} is above the limit of {MAX_REPLICAS} for an experiment"
    );
    Ok(Setup {
        durability: configuration.durability.clone(),
        producer: reading.producer.clone(),
        consumer: reading.consumer.clone(),
        elr: Some(elr),
        ephemeral: reading.ephemeral.is_some(),
        zones: reading.zones.clone(),
    })
}
