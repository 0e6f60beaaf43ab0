//! The hazards that befall a consumer, on a cluster that stays healthy.

use highwater_history::FaultKind::ClientCrash;
use highwater_nemesis::{Condition, FaultStep, Role, Step, UntilStep};
use highwater_runner::scenario::{Config, Scenario, Workload};

use super::Setup;

/// Long enough for the consumer to have committed by itself.
const RECORDS: u64 = 200;
const UNREADABLE: &str = "a consumer's setting could not be read";
const BY_DURATION: &str = "under auto.offset.reset=by_duration, it depends on how long the consumer is away";
/// Unlike the other reasons, these do not mean that the hazard cannot befall the consumer.
pub const UNTESTABLE: [&str; 2] = [UNREADABLE, BY_DURATION];

/// The error says why it does not apply to these settings.
pub fn scenario(
    setup: &Setup,
    base: &Scenario,
    name: &str,
    workload: Workload,
) -> Result<Scenario, &'static str> {
    let (auto_commit, reset) =
        setup.consumer.auto_commit.zip(setup.consumer.reset.as_deref()).ok_or(UNREADABLE)?;
    let reset = match (reset, workload) {
        ("earliest" | "latest", _) => reset,
        (_, Workload::Consumer) => "latest",
        ("none", _) => {
            return Err("under auto.offset.reset=none, the consumer stops with an error and skips nothing");
        }
        _ => return Err(BY_DURATION),
    };
    let fed = Step::Until(UntilStep { count: RECORDS, ..UntilStep::new(Condition::Acknowledged) });
    let crash = Step::Fault(FaultStep::new(ClientCrash, Role::Client));
    let steps =
        [fed.clone(), crash, Step::Heal(None), Step::Until(UntilStep::new(Condition::Recovered)), fed];
    let mut scenario = setup.scenario(base, name, &steps);
    (scenario.workload, scenario.acks, scenario.client_config) = (Some(workload), None, Config::default());
    scenario.client_config.set_default("enable.auto.commit", auto_commit);
    scenario.client_config.set_default("auto.offset.reset", reset);
    Ok(scenario)
}
