//! Runs each hazard under a user's settings, and finds the change that prevents each loss.

mod changes;
mod consumer;
mod cost;
mod differences;
mod gates;
mod harm;
mod hazards;
mod live;
mod plan;
mod proposals;
mod quorum;
mod result;
mod script;
mod setup;
mod simulations;
mod steps;
mod trial;

use anyhow::{Result, ensure};
use highwater_checker::Verdict;
use highwater_history::Version;
use highwater_report::verify::VerifyResult;
use highwater_runner::scenario::{ClientChoice, Scenario};
use highwater_runner::stderr::say;
use highwater_settings::{Client, LiveTopic, Reading};

pub use hazards::Hazard;
pub use live::read_live_topic;
pub use plan::{HazardChoice, HazardList, Requirements};
pub(crate) use script::Script;
pub(crate) use setup::Setup;
use steps::Site;
use trial::Trials;
pub(crate) use trial::{duplicates, lost};

use crate::{RunLauncher, release};

/// A user's settings, and what is asked of them.
pub struct Verification<'a> {
    pub reading: &'a Reading,
    /// The topic of a running cluster, if the settings come from one.
    pub live: Option<&'a LiveTopic>,
    pub choice: HazardChoice,
}

impl Verification<'_> {
    /// The effective settings and the warnings about them, with no verdict.
    pub fn describe(&self, will_run: bool) -> VerifyResult {
        let mut result = result::unverified(self.reading);
        result.warnings.extend(gates::warnings(self.reading, self.choice.gates(), will_run));
        result
    }

    /// `base` is what every run shares. The runs' folder is opened only once nothing is left to refuse.
    pub fn run(
        &self,
        mut base: Scenario,
        proposes: bool,
        open: impl FnOnce(&Scenario) -> Result<RunLauncher>,
    ) -> Result<(VerifyResult, RunLauncher)> {
        let (Self { reading, live, choice }, mut result) = (self, self.describe(true));
        let java = (reading.client == Client::Java).then(|| use_java(&mut base));
        let (plans, target) = choice.plans(reading, &base)?;
        let site = Site::new(reading, *live, release(&target).is_some_and(Version::has_elr));
        result.warnings.extend(plans[0].setup.caveat());
        let (launcher, required) = (open(&base)?, choice.required());
        say("Folder", &launcher.folder.path().display().to_string());
        for (number, (plan, verified)) in (1..).zip(plans.iter().zip(&mut result.configurations)) {
            let prefix = if plans.len() > 1 { format!("{number}-") } else { String::new() };
            let trials = Trials { launcher: &launcher, base: &base, required: &required, prefix };
            verified.not_tested.clone_from(&plan.not_tested);
            if gates::writable(&plan.setup).verdict == Verdict::Violation {
                // The experiment's cluster would take the writes, and its table would mislead.
                let skipped =
                    plan.hazards.iter().map(|hazard| (hazard.name(), "nothing can be written".to_owned()));
                verified.not_tested.extend(skipped);
            } else {
                verified.hazards = trials.run_each(&plan.hazards, &plan.setup);
            }
            verified.gates = gates::judge(choice.gates(), plan, verified, (reading, *live));
            if proposes && !launcher.was_interrupted() {
                let proposals = proposals::propose(&trials, &plan.setup, verified, &site);
                verified.set_proposals(proposals);
            }
        }
        result::give_verdict(&mut result);
        result.ran = Some(result::what_ran(reading, target, &base, java));
        Ok((result, launcher))
    }
}

/// Returns the client's name, or why `base` has to keep librdkafka.
fn use_java(base: &mut Scenario) -> Result<String> {
    ensure!(!base.target().is_simulated(), "the simulator has no other client");
    let with_java = Scenario { client: Some(ClientChoice::Java(None)), ..base.clone() };
    let library = with_java.plan()?.client_library().expect("the Java client has a driver").to_owned();
    *base = with_java;
    Ok(library)
}
