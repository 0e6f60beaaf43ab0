//! Late requests. When a client gives up on a request and retries, the abandoned copy can still reach the broker at any
//! later time. Each such copy can take effect once.

use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{ClientId, Coordinated, Epoch, NodeId, Stamp};

use super::Judge;
use super::lost_records::transactions_of;
use super::ruling::{Allowed, Outcome, Ruling};
use crate::anomalies::{Anomaly, Subject};
use crate::cluster::leadership::{LeaderTerm, SEARCH_LIMIT};
use crate::facts::RunFacts;
use crate::facts::clients::Call;
use crate::facts::markers::TxnOutcome;
use crate::facts::records::NEVER;
use crate::{Blame, Cause};

const LATE_END: &str = "Its producer may have retried an earlier EndTxn request. EndTxn does not say which transaction \
    it is for, so a copy that arrives late ends whichever one is open. This is KAFKA-17754. Transaction protocol \
    version 2 (Kafka 4.0 brokers with 4.0 Java clients) is meant to prevent it; librdkafka does not use it.";

/// A client can report a failed attempt after its call has returned, but within this time.
const REPORTED_WITHIN: Stamp = 30_000_000_000;

/// The abandoned copies of one EndTxn request that may still arrive.
struct AbandonedEnd {
    call: Call,
    commit: bool,
    count: usize,
}

#[derive(Default)]
pub struct LateRequests {
    /// Each producer's abandoned EndTxn requests, in order. Filled on first use.
    ends: BTreeMap<ClientId, Vec<AbandonedEnd>>,
    /// For each transaction that a late EndTxn ended: whether that was a commit, and when its call began.
    ended: BTreeMap<usize, (bool, Stamp)>,
    /// For each offset commit, when each of its late copies was first seen to have taken effect.
    seen_to_act: BTreeMap<Call, Vec<Stamp>>,
}

/// KAFKA-17754: a copy of an earlier request of the same producer ended this transaction.
pub fn late_end<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let facts = judge.facts;
    match anomaly.subject {
        Subject::Markers { transaction, early_ends } => {
            let shown = Vec::from_iter(
                early_ends.iter().copied().filter(|commit| has_own_marker(facts, transaction, *commit)),
            );
            use_late_end(judge, transaction, &shown, NEVER)
        }
        // A late EndTxn can separate a transaction's outputs from its offsets, or give it an earlier one's offsets.
        Subject::Output { outputs, last_in_row, .. } => {
            // A late copy can rewind the offsets only to inputs that were processed after its own call.
            let rewinding = last_in_row.and_then(|index| {
                let asked = facts.transactions.all[index].ending.map_or(NEVER, |(at, _)| at);
                Some((index, outputs.iter().map(|id| facts.records[*id].sent_at).rfind(|at| *at < asked)?))
            });
            let own = transactions_of(facts, outputs).map(|index| (index, NEVER));
            let mut suspects = Vec::from_iter(rewinding.into_iter().chain(own));
            suspects.sort_by_key(|(index, _)| !judge.late_requests.ended.contains_key(index));
            suspects
                .into_iter()
                .find_map(|(index, before)| use_late_end(judge, index, &[true, false], before))
        }
        _ => None,
    }
}

/// A late EndTxn writes a marker before the producer's next transaction can write to that partition. If there is no
/// such marker, and compaction cannot have removed it, the transaction was never ended at all.
pub fn has_own_marker(facts: &RunFacts, transaction: usize, commit: bool) -> bool {
    let outcome = if commit { TxnOutcome::Committed } else { TxnOutcome::Aborted };
    facts.was_thinned(transaction)
        || facts.transactions.all[transaction].records.iter().any(|id| {
            let stored = facts.markers.stored.get(id).filter(|stored| stored.outcome == outcome);
            let marker =
                stored.and_then(|stored| facts.markers.after(facts.records[*id].partition, stored.offset));
            marker.is_some_and(|marker| marker.transaction == Some(transaction))
        })
}

/// Uses up one abandoned EndTxn to explain this transaction, unless one already explains it. `kinds` says whether it
/// may be a commit (true) or an abort (false), and its call must have begun before `before`.
pub fn use_late_end<'a>(
    judge: &mut Judge<'a>,
    index: usize,
    kinds: &[bool],
    before: Stamp,
) -> Option<Outcome<'a>> {
    let (facts, LateRequests { ends, ended, .. }) = (judge.facts, &mut judge.late_requests);
    let transaction = &facts.transactions.all[index];
    if !ended.get(&index).is_some_and(|(commit, began)| kinds.contains(commit) && *began < before) {
        let copies =
            ends.entry(transaction.client).or_insert_with(|| abandoned_ends(facts, transaction.client));
        let earlier = copies.partition_point(|copy| copy.call.began < transaction.began.min(before));
        let place = (earlier.saturating_sub(SEARCH_LIMIT)..earlier).find(|place| {
            kinds.contains(&copies[*place].commit)
                && may_reach(
                    facts,
                    copies[*place].call,
                    facts.transactions.coordinators(),
                    transaction.began..transaction.next_ending,
                )
        })?;
        ended.insert(index, (copies[place].commit, copies[place].call.began));
        copies[place].count -= 1;
        if copies[place].count == 0 {
            copies.remove(place);
        }
    }
    Some(Ruling::new(Allowed::UnderKafka, Blame::Broker, LATE_END).because(Cause::LateRequest).into())
}

fn abandoned_ends(facts: &RunFacts, client: ClientId) -> Vec<AbandonedEnd> {
    // Under transaction protocol 2, a late EndTxn has an old producer epoch and is rejected.
    // A producer that is older than an upgrade to it can keep to the first for any length of time.
    let raised =
        facts.cluster.features.transactions_raised_at.map(|at| facts.cluster.disturbances.recovery_after(at));
    if facts.markers.have_second_protocol() && raised <= facts.clients.opened_at.get(&client).copied() {
        return Vec::new();
    }
    let coordinators = facts.transactions.coordinators();
    let copies = facts.transactions.of_client(client).iter().filter_map(|index| {
        let transaction = &facts.transactions.all[*index];
        let (call, commit) = (transaction.end_call()?, transaction.asked_to_commit().is_some());
        Some(AbandonedEnd { call, commit, count: abandoned_attempts(facts, call, coordinators) })
    });
    copies.filter(|copy| copy.count > 0).collect()
}

/// A call leaves at most one copy for each error of its client and each change of coordinator.
fn abandoned_attempts(facts: &RunFacts, call: Call, coordinators: &[Coordinated]) -> usize {
    let changes = coordinators.iter().filter_map(|of| facts.cluster.disturbances.by_coordinator.get(of));
    facts
        .clients
        .errors(call.client, call.began, call.next.min(call.acknowledged.saturating_add(REPORTED_WITHIN)))
        .len()
        + changes
            .map(|changes| changes.count_between(call.began, call.acknowledged.min(call.next)))
            .sum::<usize>()
}

/// Whether a copy can take effect during `acts`. It must have gone to a current or former coordinator, whose process is
/// still alive and is a coordinator during `acts`.
fn may_reach(facts: &RunFacts, call: Call, coordinators: &[Coordinated], acts: Range<Stamp>) -> bool {
    let (cluster, last_sent) = (&facts.cluster, call.acknowledged.min(call.next).min(acts.start));
    let has_lived = |node| cluster.faults.first_death(node, last_sent) > acts.start;
    let mut logs = coordinators.iter().flat_map(|of| cluster.internal_logs(*of)).peekable();
    if logs.peek().is_none() {
        return cluster.faults.brokers().next().is_none() || cluster.faults.brokers().any(has_lived);
    }
    logs.any(|(_, log)| {
        let terms_before = |t| log.leadership.terms_between((Epoch::MIN, Epoch::MAX), t);
        let got_it =
            |node| has_lived(node) && may_have_led(terms_before(last_sent), 0, |other| other == node);
        may_have_led(terms_before(acts.end), acts.start, got_it)
    })
}

/// Whether a matching node led in the term that was current at `since`, or in a later one.
fn may_have_led(terms: &[LeaderTerm], since: Stamp, is_such: impl Fn(NodeId) -> bool) -> bool {
    let later = &terms[terms.partition_point(|term| term.seen_at < since).saturating_sub(1)..];
    later.len() > SEARCH_LIMIT || later.iter().any(|term| term.leader.is_none_or(&is_such))
}

/// A copy of an earlier commit overwrote this one. The last attempt of a commit that failed is such a copy too.
pub fn late_offset_commit<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::GroupOffset { expected: Some(expected), earlier: Some(ref earlier), at, .. } =
        anomaly.subject
    else {
        return None;
    };
    let (facts, groups) = (judge.facts, &[Coordinated::Groups]);
    let mut has_acted = |commit: &Call| {
        let seen = judge.late_requests.seen_to_act.entry(*commit).or_default();
        // One copy overwrites every commit that came before it.
        let is_known = seen.iter().any(|at| expected.began < *at);
        let copies = abandoned_attempts(facts, *commit, groups) + usize::from(commit.acknowledged == NEVER);
        let is_another =
            !is_known && seen.len() < copies && may_reach(facts, *commit, groups, expected.began..at);
        seen.extend(is_another.then_some(at));
        is_known || is_another
    };
    earlier.iter().any(&mut has_acted).then_some(Outcome::Expected)
}
