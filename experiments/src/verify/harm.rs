//! What a change does under the hazards that it was not made for.

use highwater_report::verify::{HazardResult, Outcome};

use super::simulations::Simulations;
use super::{Hazard, Setup, Trials};

/// Of a change that does no harm: no hazard loses records that did not, and writes go on through one broker's restart
/// or failure if they did.
#[derive(Default)]
pub struct SideEffects {
    pub compared: Vec<Hazard>,
    /// The graver hazards under which writes stop only with the change.
    pub stops_writes: Vec<Hazard>,
}

/// Both sides run in the simulator, so that only the change tells them apart. None if it does harm, or if a run
/// cannot show that it does not.
pub fn of_writes(
    trials: &Trials,
    simulations: &Simulations,
    before: &Setup,
    after: &Setup,
) -> Option<SideEffects> {
    let applies = |hazard: Hazard, setup| hazard.scenario(setup, trials.base).is_ok();
    let mut effects = SideEffects::default();
    for &hazard in Hazard::ALL.iter().filter(|hazard| !hazard.is_of_consumer() && applies(**hazard, after)) {
        let applied = applies(hazard, before);
        let has_lost = || applied && simulations.of(hazard, before).any(|run| run.outcome == Outcome::Lost);
        let has_stopped =
            || !applied || simulations.of(hazard, before).any(|run| run.available == Some(false));
        if simulations.of(hazard, after).any(|run| run.outcome != Outcome::Survived) && !has_lost() {
            return None;
        }
        if simulations.of(hazard, after).any(|run| run.available != Some(true)) && !has_stopped() {
            if hazard.is_routine() {
                return None;
            }
            effects.stops_writes.push(hazard);
        }
        effects.compared.push(hazard);
    }
    Some(effects)
}

/// A consumer's setting reaches only the consumer's hazards, which the simulator lacks. `mended` is the one that the
/// change was made for, and `results` are those without it.
pub fn of_consumer(
    trials: &Trials,
    (before, results): (&Setup, &[(Hazard, &HazardResult)]),
    after: &Setup,
    mended: Hazard,
) -> Option<SideEffects> {
    let applies = |hazard: &Hazard| hazard.is_of_consumer() && hazard.scenario(after, trials.base).is_ok();
    let compared = Vec::from_iter(Hazard::ALL.iter().copied().filter(applies));
    let is_no_worse = |hazard: &Hazard| {
        let run = |setup, side| trials.run(*hazard, setup, &format!("-{side}-change-for-{mended}")).outcome;
        match results.iter().find(|(known, _)| known == hazard) {
            Some((_, result)) => result.outcome == Outcome::Lost || run(after, "after") == Outcome::Survived,
            None => run(after, "after") == Outcome::Survived || run(before, "before") == Outcome::Lost,
        }
    };
    compared.iter().all(is_no_worse).then_some(SideEffects { compared, stops_writes: Vec::new() })
}
