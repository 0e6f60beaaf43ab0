//! Puts other anomalies down to a loss, or to an election that can have cut a log, where one explains them.

use std::collections::BTreeMap;

use highwater_history::{Coordinated, Epoch, Offset, Partition, Stamp};

use super::{Loss, example};
use crate::anomalies::Anomaly;
use crate::anomalies::blame::{Blame, LossyElections};
use crate::anomalies::explain::{explain, explain_internal};
use crate::facts::Facts;
use crate::facts::leadership::Reign;
use crate::facts::records::{NEVER, RecordId};
use crate::findings::{Findings, Key};
use crate::{Cause, Kind};

/// The losses that were reported, so that other checks can tell their echoes.
pub struct Losses<'a> {
    facts: &'a Facts,
    pub lossy_elections: LossyElections<'a>,
    pub(super) by_copy: BTreeMap<(RecordId, Option<Offset>), Key>,
    /// Losses of committed records, by the epoch whose election is blamed.
    pub(super) by_election: BTreeMap<(Partition, Epoch), Key>,
    /// Those for which no election is to blame.
    pub(super) unexplained: BTreeMap<Partition, Key>,
}

/// Where a loss must lie to explain an anomaly.
pub struct Window {
    pub partition: Partition,
    /// After the first, up to and including the second.
    pub epochs: (Epoch, Epoch),
    pub before: Stamp,
}

impl<'a> Losses<'a> {
    pub(super) fn new(facts: &'a Facts) -> Self {
        let (by_copy, by_election, unexplained) = Default::default();
        Self { facts, lossy_elections: LossyElections::new(facts), by_copy, by_election, unexplained }
    }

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
    pub fn report_aftermath(&self, findings: &mut Findings, window: Window, anomaly: Anomaly) {
        if let Some(anomaly) = self.report_if_aftermath(findings, window, anomaly) {
            anomaly.report_as_unexplained(findings);
        }
    }

    /// Likewise, but one that no loss explains is given back.
    pub fn report_if_aftermath(
        &self,
        findings: &mut Findings,
        window: Window,
        anomaly: Anomaly,
    ) -> Option<Anomaly> {
        let (facts, Window { partition, epochs, before }) = (self.facts, window);
        let reigns = facts.partitions[&partition].leadership.reigns_between(epochs, before);
        let election = |reign: &Reign| (partition, *reign.epochs.start());
        let ends = reigns.first().zip(reigns.last());
        let loss =
            ends.and_then(|(first, last)| self.by_election.range(election(first)..=election(last)).next());
        if let Some((_, loss)) = loss {
            findings.echo(*loss, anomaly.kind);
        } else if let Some(blame) = self.lossy_elections.between(partition, epochs, before) {
            let key = blame.key(anomaly.kind, facts.header.guarantee, true);
            findings.add(key, || explain(facts, anomaly.what, partition, blame), || anomaly.example);
        } else if let Some(loss) = self.unexplained.get(&partition) {
            findings.echo(*loss, anomaly.kind);
        } else {
            return Some(anomaly);
        }
        None
    }

    /// Reports an anomaly of a group, a transaction or a producer, if an election can have taken its state from one
    /// of these partitions or coordinators. Otherwise it is given back.
    pub fn report_if_state_was_lost(
        &self,
        findings: &mut Findings,
        partitions: impl IntoIterator<Item = Partition>,
        coordinators: &[Coordinated],
        anomaly: Anomaly,
    ) -> Option<Anomaly> {
        const ALL_EPOCHS: (Epoch, Epoch) = (-1, Epoch::MAX);
        let was_lossy = |partition: &Partition| {
            let elections = (*partition, Epoch::MIN)..=(*partition, Epoch::MAX);
            self.lossy_elections.between(*partition, ALL_EPOCHS, NEVER).is_some_and(|blame| blame.by_design)
                || self.unexplained.contains_key(partition)
                || self.by_election.range(elections).next().is_some()
        };
        let mut known = partitions.into_iter().filter(|it| self.facts.partitions.contains_key(it));
        if let Some(partition) = known.find(was_lossy) {
            self.report_aftermath(findings, Window { partition, epochs: ALL_EPOCHS, before: NEVER }, anomaly);
            return None;
        }
        match coordinators.iter().find_map(|of| Some((*of, self.lossy_elections.of_coordinator(*of)?))) {
            Some((of, blame)) => self.report_as_lost_state(findings, of, blame, anomaly),
            None => return Some(anomaly),
        };
        None
    }

    /// Likewise, for an anomaly that nothing else can excuse.
    pub fn report_as_lost_state_or_defect(
        &self,
        findings: &mut Findings,
        partitions: impl IntoIterator<Item = Partition>,
        coordinators: &[Coordinated],
        anomaly: Anomaly,
    ) {
        if let Some(anomaly) = self.report_if_state_was_lost(findings, partitions, coordinators, anomaly) {
            anomaly.report_as_defect(self.facts, findings);
        }
    }

    /// A coordinator that has lost its state gives out a producer epoch again. A partition then takes the new
    /// producer's first batches for the old one's, and acknowledges them with the old offsets.
    pub(super) fn report_if_epoch_was_reused(
        &self,
        findings: &mut Findings,
        loss: &Loss,
        blame: &Blame,
    ) -> Option<Key> {
        let (facts, of, record) = (self.facts, Coordinated::Transactions, loss.copy.record);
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
        Some(self.report_as_lost_state(findings, of, election, anomaly))
    }

    fn report_as_lost_state(
        &self,
        findings: &mut Findings,
        of: Coordinated,
        blame: &Blame,
        anomaly: Anomaly,
    ) -> Key {
        let key = blame.key(anomaly.kind, self.facts.header.guarantee, true);
        findings.add(key, || explain_internal(anomaly.what, of, blame), || anomaly.example);
        key
    }
}
