//! Finds the smallest change of settings that prevents a loss and does no harm. The simulator searches, since it is
//! quick, and the real target has the last word on the loss.

use highwater_report::verify::{ConfigurationResult, HazardResult, Outcome, Proposal};
use highwater_runner::stderr::say;

use super::changes::{Candidate, Change, candidates};
use super::harm::{self, SideEffects};
use super::simulations::Simulations;
use super::steps::{Site, steps};
use super::{Hazard, Setup, Trials, cost};

const MOST_PROOFS: usize = 3;

struct Search<'a> {
    trials: &'a Trials<'a>,
    simulations: Simulations<'a>,
    setup: &'a Setup,
    /// Without any change.
    results: Vec<(Hazard, &'a HazardResult)>,
    candidates: Vec<Candidate>,
}

/// What prevents one hazard's loss.
struct Remedy {
    candidate: usize,
    proof: HazardResult,
    effects: SideEffects,
}

/// One proposal for each set of changes, and one without any for the hazards that none helps with.
pub fn propose(trials: &Trials, setup: &Setup, verified: &ConfigurationResult, site: &Site) -> Vec<Proposal> {
    let results = Hazard::ALL.iter().filter_map(|hazard| Some((*hazard, verified.hazard(hazard.name())?)));
    let search = Search {
        trials,
        simulations: Simulations::new(trials),
        setup,
        results: results.collect(),
        candidates: candidates(setup, site.can_have_elr),
    };
    let losing = search.results.iter().filter(|(_, result)| result.outcome == Outcome::Lost);
    let losing = Vec::from_iter(losing.map(|(hazard, _)| *hazard));
    let remedies = trials.launcher.each(&losing, |hazard| search.remedy(*hazard));

    let mut proposals = Vec::<(Option<usize>, Proposal)>::new();
    for (hazard, remedy) in losing.iter().zip(remedies) {
        let candidate = remedy.as_ref().map(|remedy| remedy.candidate);
        let index = proposals.iter().position(|(known, _)| *known == candidate).unwrap_or_else(|| {
            let proposal = remedy.as_ref().map(|remedy| search.proposal(remedy, verified, site));
            proposals.push((candidate, proposal.unwrap_or_default()));
            proposals.len() - 1
        });
        proposals[index].1.hazards.push(hazard.name());
        proposals[index].1.proofs.extend(remedy.map(|remedy| (hazard.name(), remedy.proof)));
    }
    let (changed, priced): (Vec<_>, Vec<_>) = proposals
        .iter_mut()
        .filter_map(|(candidate, proposal)| Some((&search.candidates[(*candidate)?], proposal)))
        .filter(|(candidate, _)| !candidate.is_of_consumer())
        .map(|(candidate, proposal)| (&candidate.setup, proposal))
        .unzip();
    for (proposal, cost) in priced.into_iter().zip(cost::measure(trials, setup, &changed)) {
        proposal.cost = cost;
    }
    proposals.into_iter().map(|(_, proposal)| proposal).collect()
}

impl Search<'_> {
    fn remedy(&self, hazard: Hazard) -> Option<Remedy> {
        let promising = self.candidates.iter().enumerate().filter_map(|(index, candidate)| {
            Some((index, candidate, self.side_effects_if_it_helps(hazard, candidate)?))
        });
        promising.take(MOST_PROOFS).zip(1..).find_map(|((index, candidate, effects), number)| {
            let proof = self.trials.run(hazard, &candidate.setup, &format!("-change-{number}"));
            let changes =
                Vec::from_iter(candidate.settings().iter().map(|(name, value)| format!("{name}={value}")));
            say(proof.outcome.name(), &format!("{hazard}, with {}", changes.join(" and ")));
            (proof.outcome == Outcome::Survived).then_some(Remedy { candidate: index, proof, effects })
        })
    }

    /// None if it does harm, too.
    fn side_effects_if_it_helps(&self, hazard: Hazard, candidate: &Candidate) -> Option<SideEffects> {
        let Self { trials, simulations, setup, results, .. } = self;
        let changed = &candidate.setup;
        match (hazard, candidate.changes[0]) {
            (Hazard::ConsumerCrash, Change::ManualCommits)
            | (Hazard::OffsetReset, Change::ResetToEarliest) => {
                harm::of_consumer(trials, (setup, results), changed, hazard)
            }
            _ if hazard.is_of_consumer() || candidate.is_of_consumer() => None,
            _ if simulations.of(hazard, changed).any(|run| run.outcome != Outcome::Survived) => None,
            _ => harm::of_writes(trials, simulations, setup, changed),
        }
    }

    fn proposal(&self, remedy: &Remedy, verified: &ConfigurationResult, site: &Site) -> Proposal {
        let candidate = &self.candidates[remedy.candidate];
        let names = |hazards: &[Hazard]| hazards.iter().map(|hazard| hazard.name()).collect();
        Proposal {
            changes: candidate.settings(),
            steps: steps(candidate, verified, site),
            compared: names(&remedy.effects.compared),
            stops_writes: names(&remedy.effects.stops_writes),
            ..Proposal::default()
        }
    }
}
