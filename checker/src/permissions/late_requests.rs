//! A client that gives up on an attempt and sends it again leaves a copy behind, which can arrive at any later time.
//! Each such copy acts once.

use std::collections::BTreeMap;

use highwater_history::{ClientId, Coordinated, Epoch, NodeId, Stamp};

use super::Judge;
use super::lost_records::transactions_of;
use super::ruling::{Allowed, Outcome, Ruling};
use crate::anomalies::{Anomaly, Subject};
use crate::cluster::leadership::{SEARCH_LIMIT, Term};
use crate::facts::Facts;
use crate::facts::clients::Call;
use crate::facts::markers::Fate;
use crate::facts::transactions::Transaction;
use crate::{Blame, Cause};

const LATE_END: &str = "Its producer had earlier had reason to send a request to end a transaction twice. Such a \
    request does not say which transaction it is for, so the late copy acts on whichever is open. That is KAFKA-17754. \
    Transaction protocol version 2 (Kafka 4.0 brokers with 4.0 Java clients) is meant to prevent it; librdkafka does \
    not use it.";

/// Copies of a request to end a transaction that may still be on their way.
struct Stray {
    call: Call,
    commit: bool,
    count: usize,
}

#[derive(Default)]
pub struct Budgets {
    /// In order, for each producer that has been asked about.
    ends: BTreeMap<ClientId, Vec<Stray>>,
    /// The transactions on which one has acted, and whether it was a commit.
    ended: BTreeMap<usize, bool>,
    /// For each offset commit, the later ones that its copies have overwritten.
    overwritten: BTreeMap<Call, Vec<Call>>,
}

/// KAFKA-17754: a copy of an earlier request of the same producer ended this transaction.
pub fn late_end<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let facts = judge.facts;
    match anomaly.subject {
        Subject::Markers { transaction, early_ends } => {
            let shown = Vec::from_iter(
                early_ends.iter().copied().filter(|commit| has_own_marker(facts, transaction, *commit)),
            );
            charge_late_end(judge, transaction, &shown)
        }
        // It can part a transaction's outputs from its offsets, or put earlier offsets into it.
        Subject::Output { outputs, last_in_row, .. } => {
            let mut suspects = Vec::from_iter(last_in_row.into_iter().chain(transactions_of(facts, outputs)));
            suspects.sort_by_key(|transaction| !judge.late_requests.ended.contains_key(transaction));
            suspects.into_iter().find_map(|transaction| charge_late_end(judge, transaction, &[true, false]))
        }
        _ => None,
    }
}

/// A late end writes a marker before the producer's next transaction can write there. Without one, the transaction
/// was never ended at all.
fn has_own_marker(facts: &Facts, transaction: usize, commit: bool) -> bool {
    let fate = if commit { Fate::Committed } else { Fate::Aborted };
    facts.transactions.all[transaction].records.iter().any(|id| {
        let stored = facts.markers.stored.get(id).filter(|stored| stored.fate == fate);
        let marker =
            stored.and_then(|stored| facts.markers.after(facts.records[*id].partition, stored.offset));
        marker.is_some_and(|marker| marker.transaction == Some(transaction))
    })
}

/// Spends one copy, a commit or an abort as `kinds` allows, unless one has already acted on that transaction.
pub fn charge_late_end<'a>(judge: &mut Judge<'a>, index: usize, kinds: &[bool]) -> Option<Outcome<'a>> {
    let (facts, Budgets { ends, ended, .. }) = (judge.facts, &mut judge.late_requests);
    let transaction = &facts.transactions.all[index];
    if !ended.get(&index).is_some_and(|commit| kinds.contains(commit)) {
        let strays = ends.entry(transaction.client).or_insert_with(|| stray_ends(facts, transaction.client));
        let earlier = strays.partition_point(|stray| stray.call.began < transaction.began);
        let place = (earlier.saturating_sub(SEARCH_LIMIT)..earlier).find(|place| {
            kinds.contains(&strays[*place].commit) && may_reach(facts, strays[*place].call, transaction)
        })?;
        ended.insert(index, strays[place].commit);
        strays[place].count -= 1;
        if strays[place].count == 0 {
            strays.remove(place);
        }
    }
    Some(Ruling::new(Allowed::UnderKafka, Blame::Broker, LATE_END).because(Cause::LateRequest).into())
}

fn stray_ends(facts: &Facts, client: ClientId) -> Vec<Stray> {
    // There, a late end bears an old epoch and is refused.
    if facts.markers.have_second_protocol() {
        return Vec::new();
    }
    let coordinators = if facts.transactions.outputs.is_empty() {
        &[Coordinated::Transactions]
    } else {
        Coordinated::EXACTLY_ONCE
    };
    let strays = facts.transactions.of_client(client).iter().filter_map(|index| {
        let transaction = &facts.transactions.all[*index];
        let (call, commit) = (transaction.end_call()?, transaction.asked_to_commit().is_some());
        Some(Stray { call, commit, count: abandoned_attempts(facts, call, coordinators) })
    });
    strays.filter(|stray| stray.count > 0).collect()
}

/// At most one for each trouble of its client and each change of coordinator. Troubles are reported late, so those up
/// to its next call count.
fn abandoned_attempts(facts: &Facts, call: Call, coordinators: &[Coordinated]) -> usize {
    let changes = coordinators.iter().filter_map(|of| facts.cluster.disturbances.by_coordinator.get(of));
    facts.clients.troubles(call.client, call.began, call.next).len()
        + changes.map(|changes| changes.count_between(call.began, call.acknowledged)).sum::<usize>()
}

/// A copy dies with the process that it was sent to, which must be the coordinator when it acts.
fn may_reach(facts: &Facts, call: Call, transaction: &Transaction) -> bool {
    let (cluster, last_sent) = (&facts.cluster, call.acknowledged.min(transaction.began));
    let has_lived = |node| cluster.faults.first_death(node, last_sent) > transaction.began;
    let mut logs = Coordinated::EXACTLY_ONCE.iter().flat_map(|of| cluster.internal_logs(*of)).peekable();
    if logs.peek().is_none() {
        return cluster.faults.brokers().next().is_none() || cluster.faults.brokers().any(has_lived);
    }
    logs.any(|(_, log)| {
        may_have_led(
            log.leadership.terms_between((Epoch::MIN, Epoch::MAX), transaction.next_ending),
            transaction.began,
            has_lived,
        )
    })
}

/// Whether such a node led in the term that was current at this stamp, or in a later one.
fn may_have_led(terms: &[Term], since: Stamp, is_such: impl Fn(NodeId) -> bool) -> bool {
    let later = &terms[terms.partition_point(|term| term.seen_at < since).saturating_sub(1)..];
    later.len() > SEARCH_LIMIT || later.iter().any(|term| term.leader.is_none_or(&is_such))
}

/// A copy of an earlier commit overwrote this one.
pub fn late_offset_commit<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::GroupOffset { expected: Some(expected), earlier: Some(ref earlier), .. } = anomaly.subject
    else {
        return None;
    };
    let facts = judge.facts;
    let mut has_acted = |commit: &Call| {
        let overwritten = judge.late_requests.overwritten.entry(*commit).or_default();
        if !overwritten.contains(&expected)
            && overwritten.len() < abandoned_attempts(facts, *commit, &[Coordinated::Groups])
        {
            overwritten.push(expected);
        }
        overwritten.contains(&expected)
    };
    earlier.iter().any(&mut has_acted).then_some(Outcome::Expected)
}
