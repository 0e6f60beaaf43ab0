//! Rules for error codes, and for what a node logs.

use highwater_history::{Coordinated, ErrorCode, FaultKind, Stamp};

use super::Judge;
use super::ruling::Outcome;
use super::truncations::most_lenient;
use crate::anomalies::{Anomaly, FailedProducer, Subject};
use crate::facts::RunFacts;

/// Clients go on reporting a fault for this long after the cluster has recovered from it.
const REPORTED_WITHIN: Stamp = 5_000_000_000;

/// A process that is being ended, or whose disk is full, may throw anything.
pub fn logged_while_ending<'a>(_: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    matches!(anomaly.subject, Subject::Logged { was_ending: true, .. }).then_some(Outcome::Expected)
}

/// Only that broker and that folder, and only until the fault is healed.
pub fn logged_of_failed_folder<'a>(_: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    matches!(anomaly.subject, Subject::Logged { of_failed_folder: true, .. }).then_some(Outcome::Expected)
}

pub fn explained_code<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::ErrorCode { code, at, producer } = anomaly.subject else { return None };
    let (facts, disturbances) = (judge.facts, &judge.facts.cluster.disturbances);
    let is_explained = match (producer, code) {
        (Some(producer), _) => may_be_fatal(facts, producer, code, at),
        (None, ErrorCode::UnknownServerError) => {
            let since = disturbances.recovery_before(at.saturating_sub(REPORTED_WITHIN));
            let was_hit = |kind| facts.cluster.faults.that_hit(kind, None, since, at).next().is_some();
            // Someone else may have shut down a broker of an external cluster.
            let was_restarted =
                facts.header.target.external && disturbances.of_any_node.count_between(since, at) > 0;
            was_hit(FaultKind::DiskFull)
                || was_hit(FaultKind::Stop)
                || was_hit(FaultKind::RetireBroker)
                || was_restarted
        }
        // A topic that someone makes compacted refuses records without a key, and an external one may check schemas.
        (None, _) => {
            let may_need_keys =
                facts.header.target.external || facts.logs.keys().any(|it| facts.lacks_keys(*it));
            (may_need_keys && disturbances.of_settings.last_before(at).is_some())
                || (code == ErrorCode::InvalidRecord && facts.header.target.external)
        }
    };
    is_explained.then_some(Outcome::Expected)
}

/// A coordinator that has lost its state hands out epochs again that the partitions have seen replaced.
pub fn epoch_from_lost_state<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::ErrorCode { code: ErrorCode::ProducerFenced, at, .. } = anomaly.subject else { return None };
    let truncations = judge.truncations.of_coordinator(Coordinated::Transactions, 0);
    Some(most_lenient(truncations.filter(|it| it.not_before < at))?.outcome(judge.facts))
}

/// A request that was sent twice, or a coordinator that lost or changed its state, can end a producer.
fn may_be_fatal(facts: &RunFacts, producer: FailedProducer, code: ErrorCode, at: Stamp) -> bool {
    let FailedProducer { client, since, has_rival, is_overdue } = producer;
    has_rival
        || (is_overdue && matches!(code, ErrorCode::ProducerFenced | ErrorCode::InvalidTxnState))
        || !facts.clients.errors(client, since, at).is_empty()
        || !facts.cluster.disturbances.was_undisturbed(since, at)
}
