//! Which hazards are to be run for each configuration, and why the others are not.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use highwater_history::Target;
use highwater_runner::scenario::Scenario;
use highwater_settings::Reading;

use super::consumer::UNTESTABLE;
use super::gates::Gate;
use super::hazards::NO_ZONES;
use super::{Hazard, Setup};

/// Each replica is a broker on this machine.
const MAX_REPLICAS: u32 = 9;
const LEFT_OUT: &str = "left out by --hazards";

/// The values of `--require` and `--hazards`.
pub struct HazardChoice {
    pub require: Option<Requirements>,
    pub hazards: Option<HazardList>,
}

#[derive(Clone)]
pub struct Requirements {
    /// None if only gates are named. Those add to the usual hazards, so that naming one never lets a loss pass.
    hazards: Option<HazardList>,
    gates: Vec<Gate>,
}

impl FromStr for Requirements {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let names = || text.split(',').map(str::trim);
        let others = Vec::from_iter(names().filter(|name| name.parse::<Gate>().is_err()));
        let hazards = (!others.is_empty()).then(|| others.join(",").parse()).transpose();
        let gates = Vec::from_iter(Gate::ALL.iter().map(|gate| gate.name())).join(", ");
        Ok(Self {
            hazards: hazards.map_err(|error: anyhow::Error| anyhow!("{error}, {gates}"))?,
            gates: names().filter_map(|name| name.parse().ok()).collect(),
        })
    }
}

#[derive(Clone, Default)]
pub struct HazardList {
    named: Vec<Hazard>,
    has_default: bool,
    has_all: bool,
}

impl FromStr for HazardList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut list = Self::default();
        for name in text.split(',').map(str::trim) {
            match name {
                "all" => list.has_all = true,
                "default" => list.has_default = true,
                _ => list.named.push(name.parse().map_err(|error| anyhow!("{error}, default, all"))?),
            }
        }
        Ok(list)
    }
}

impl HazardList {
    fn covers(&self, hazard: Hazard) -> bool {
        self.has_all || self.named.contains(&hazard) || (self.has_default && hazard.is_required_by_default())
    }
}

/// One configuration's hazards, as far as they can be run here.
pub struct HazardPlan {
    pub setup: Setup,
    pub hazards: Vec<Hazard>,
    pub not_tested: Vec<(&'static str, String)>,
    /// Those that are required and could befall these settings, and yet are not run.
    pub missing: Vec<Hazard>,
}

impl HazardChoice {
    fn required_list(&self) -> Option<&HazardList> {
        self.require.as_ref()?.hazards.as_ref()
    }

    pub fn gates(&self) -> &[Gate] {
        self.require.as_ref().map_or(&[], |require| &require.gates)
    }

    /// A hazard that is asked for by name counts, or a run of the optional ones alone could never fail.
    pub fn required(&self) -> Vec<Hazard> {
        let is_required = |hazard: &Hazard| match (self.required_list(), &self.hazards) {
            (Some(list), _) | (None, Some(list @ HazardList { has_all: false, .. })) => list.covers(*hazard),
            (None, Some(list)) => hazard.is_required_by_default() || list.named.contains(hazard),
            (None, None) => hazard.is_required_by_default(),
        };
        Hazard::ALL.iter().copied().filter(is_required).collect()
    }

    /// One for each configuration, and the target that they run on.
    pub fn plans(&self, reading: &Reading, base: &Scenario) -> Result<(Vec<HazardPlan>, Target)> {
        let mut target = None;
        let plan = |configuration| self.plan(Setup::new(reading, configuration), base, &mut target);
        let plans = reading.configurations.iter().map(plan).collect::<Result<_>>()?;
        Ok((plans, target.context("none of the chosen hazards applies to these settings")?))
    }

    /// Refuses, before anything starts, a required hazard that cannot be run.
    fn plan(&self, setup: Setup, base: &Scenario, target: &mut Option<Target>) -> Result<HazardPlan> {
        let replicas = setup.durability.replication_factor;
        ensure!(
            replicas <= MAX_REPLICAS,
            "a replication factor of {replicas} is above the limit of {MAX_REPLICAS} for an experiment"
        );
        let required = self.required();
        let (mut hazards, mut not_tested, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for hazard in Hazard::ALL.iter().copied() {
            let names = |list: Option<&HazardList>| list.is_some_and(|list| list.named.contains(&hazard));
            let (is_demanded, is_chosen) = (names(self.required_list()), names(self.hazards.as_ref()));
            let is_required = required.contains(&hazard);
            let scenario =
                if hazard.is_of_consumer() && !setup.consumer.is_given && !is_demanded && !is_chosen {
                    Err("the files have no consumer's settings")
                } else {
                    hazard.scenario(&setup, base)
                };
            let is_left_out = self.hazards.as_ref().is_some_and(|chosen| !chosen.covers(hazard));
            let is_missing = match &scenario {
                Ok(_) => is_left_out,
                Err(why) if is_required && UNTESTABLE.contains(why) => {
                    bail!("{hazard} cannot be tested: {why}")
                }
                // Whoever names it has zones.
                Err(why) => is_chosen && *why == NO_ZONES,
            };
            missing.extend((is_required && is_missing).then_some(hazard));
            let scenario = if is_left_out { Err(LEFT_OUT) } else { scenario };
            match scenario.map(|scenario| scenario.plan()) {
                Ok(Ok(plan)) => {
                    hazards.push(hazard);
                    target.get_or_insert(plan.header().target.clone());
                }
                Ok(Err(error)) if is_required || target.is_none() => {
                    return Err(error.context(format!("{hazard} cannot be tested")));
                }
                Ok(Err(error)) => not_tested.push((hazard.name(), format!("{error:#}"))),
                Err(why) if is_demanded => bail!("--require {hazard} cannot be tested: {why}"),
                Err(why) => not_tested.push((hazard.name(), why.to_owned())),
            }
        }
        ensure!(
            hazards.is_empty() || required.iter().any(|hazard| hazards.contains(hazard)),
            "--hazards leaves out every required hazard"
        );
        Ok(HazardPlan { setup, hazards, not_tested, missing })
    }
}
