//! Puts other anomalies down to a loss, or to an election that can have cut a log, where one explains them.

use std::collections::BTreeMap;

use highwater_history::{Coordinated, Epoch, Offset, Partition, Stamp};

use super::{Loss, example};
use crate::anomalies::blame::{Blame, LossyElections};
use crate::anomalies::explain::{explain, explain_internal};
use crate::facts::Facts;
use crate::facts::leadership::Reign;
use crate::facts::records::{NEVER, RecordId};
use crate::findings::{Findings, Key};
use crate::{Cause, Example, Kind};

/// The losses that were reported, so that other checks can tell their echoes.
pub struct Losses<'a> {
    pub(super) lossy_elections: LossyElections<'a>,
    pub(super) by_copy: BTreeMap<(RecordId, Option<Offset>), Key>,
    /// Losses of committed records, by the epoch whose election is blamed.
    pub(super) by_election: BTreeMap<(Partition, Epoch), Key>,
    /// Those for which no election is to blame.
    pub(super) unexplained: BTreeMap<Partition, Key>,
}

impl Losses<'_> {
    pub fn of_copy(&self, record: RecordId, offset: Offset) -> Option<Key> {
        self.by_copy.get(&(record, Some(offset))).copied()
    }

    pub fn any_state_was_lost(&self) -> bool {
        self.lossy_elections.any_is_by_design()
            || !self.by_election.is_empty()
            || !self.unexplained.is_empty()
    }

    /// Reports an anomaly that the loss of committed records between two epochs would explain: as an echo if
    /// there was such a loss, and with a cause if an election there can have cut records that nobody saw.
    pub fn report_aftermath(&self, facts: &Facts, findings: &mut Findings, anomaly: Aftermath) {
        let Aftermath { kind, what, partition, epochs, before, example } = anomaly;
        let reigns = facts.partitions[&partition].leadership.reigns_between(epochs, before);
        let election = |reign: &Reign| (partition, *reign.epochs.start());
        let ends = reigns.first().zip(reigns.last());
        let loss =
            ends.and_then(|(first, last)| self.by_election.range(election(first)..=election(last)).next());
        if let Some((_, loss)) = loss {
            findings.echo(*loss, kind);
        } else if let Some(blame) = self.lossy_elections.between(partition, epochs, before) {
            let key = Key {
                kind,
                cause: Some(blame.cause),
                permitted: blame.permits(facts.header.guarantee, true),
            };
            findings.add(key, || explain(facts, what, partition, blame), || example);
        } else if let Some(loss) = self.unexplained.get(&partition) {
            findings.echo(*loss, kind);
        } else {
            findings.add(
                Key::violation(kind),
                || format!("{what} No loss in the history explains it."),
                || example,
            );
        }
    }

    /// Reports an anomaly of a group, a transaction or a producer, if an election can have taken its state from one
    /// of these partitions or coordinators. Otherwise it is given back.
    pub fn report_if_state_was_lost(
        &self,
        facts: &Facts,
        findings: &mut Findings,
        (partitions, coordinators): (impl IntoIterator<Item = Partition>, &[Coordinated]),
        anomaly: Anomaly,
    ) -> Option<Anomaly> {
        const ALL_EPOCHS: (Epoch, Epoch) = (-1, Epoch::MAX);
        let was_lossy = |partition: &Partition| {
            let elections = (*partition, Epoch::MIN)..=(*partition, Epoch::MAX);
            self.lossy_elections.between(*partition, ALL_EPOCHS, NEVER).is_some_and(|blame| blame.by_design)
                || self.unexplained.contains_key(partition)
                || self.by_election.range(elections).next().is_some()
        };
        let Anomaly { kind, what, .. } = anomaly;
        if let Some(partition) =
            partitions.into_iter().filter(|it| facts.partitions.contains_key(it)).find(was_lossy)
        {
            let aftermath = Aftermath {
                kind,
                what,
                partition,
                epochs: ALL_EPOCHS,
                before: NEVER,
                example: anomaly.example,
            };
            self.report_aftermath(facts, findings, aftermath);
            return None;
        }
        match coordinators.iter().find_map(|of| Some((*of, self.lossy_elections.of_coordinator(*of)?))) {
            Some((of, blame)) => anomaly.report_as_lost_state(facts, findings, of, blame),
            None => return Some(anomaly),
        };
        None
    }

    /// A coordinator that has lost its state gives out a producer epoch again. A partition then takes the new
    /// producer's first batches for the old one's, and acknowledges them with the old offsets.
    pub(super) fn report_if_epoch_was_reused(
        &self,
        facts: &Facts,
        findings: &mut Findings,
        loss: &Loss,
        blame: &Blame,
    ) -> Option<Key> {
        let of = Coordinated::Transactions;
        let record = loss.copy.record;
        // Only an unclean election puts an older record in the place of a newer one.
        let is_taken_for_older = blame.cause != Cause::UncleanElection
            && loss.successor.is_some_and(|older| facts.records[older].sent_at < record.sent_at);
        let is_swallowed = (blame.cause == Cause::Unexplained || is_taken_for_older)
            && loss.read_at.is_none()
            && record.final_copies == 0;
        let election = facts
            .transactions
            .of(loss.id)
            .filter(|_| is_swallowed)
            .and(self.lossy_elections.of_coordinator(of))?;
        let what = "Records of a transaction were acknowledged as duplicates of an earlier producer's, and never stored.";
        let anomaly = Anomaly { kind: Kind::LostWrite, what, example: example(facts, loss) };
        Some(anomaly.report_as_lost_state(facts, findings, of, election))
    }
}

pub struct Anomaly {
    pub kind: Kind,
    /// A sentence that says what was seen.
    pub what: &'static str,
    pub example: Example,
}

impl Anomaly {
    fn report_as_lost_state(
        self,
        facts: &Facts,
        findings: &mut Findings,
        of: Coordinated,
        blame: &Blame,
    ) -> Key {
        let key = Key {
            kind: self.kind,
            cause: Some(blame.cause),
            permitted: blame.permits(facts.header.guarantee, true),
        };
        findings.add(key, || explain_internal(self.what, of, blame), || self.example);
        key
    }

    pub fn report_as_defect(self, facts: &Facts, findings: &mut Findings) {
        let conclusion = if facts.header.target.external {
            "though it lacks the elections of an external cluster"
        } else {
            "so this is a defect in the broker"
        };
        let explanation = || format!("{} Nothing in the history explains it, {conclusion}.", self.what);
        findings.add(Key::violation(self.kind), explanation, || self.example);
    }
}

pub struct Aftermath {
    pub kind: Kind,
    /// A sentence that says what was seen.
    pub what: &'static str,
    pub partition: Partition,
    pub epochs: (Epoch, Epoch),
    pub before: Stamp,
    pub example: Example,
}
