//! Rules for something that stands still.

use highwater_history::{Coordinated, Suspect};

use super::Judge;
use super::ruling::{Allowed, Outcome, Ruling};
use super::truncations::most_lenient;
use crate::anomalies::{Anomaly, Subject};
use crate::{Blame, Cause};

/// An election may have removed the state that it is waiting on. A hanging transaction whose records are known is
/// left to the narrower rules for lost markers.
pub fn waits_on_lost_state<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Stalled { suspect, stall, transaction: None } = anomaly.subject else { return None };
    let (facts, truncations) = (judge.facts, &judge.truncations);
    let opened_at = |client| facts.clients.opened_at.get(client).copied().unwrap_or(0);
    let of_coordinators = Coordinated::EXACTLY_ONCE.iter().flat_map(|of| truncations.of_coordinator(*of, 0));
    let affecting = match suspect {
        Suspect::Transaction { partition } => {
            Vec::from_iter(truncations.after(*partition, 0).chain(of_coordinators))
        }
        Suspect::GroupOffsets { .. } | Suspect::Group { .. } | Suspect::TransactionalId { .. }
            if !facts.transactions.all.is_empty() =>
        {
            of_coordinators.collect()
        }
        // The partition no longer has the sequence numbers that the producer goes on from.
        Suspect::Producer { client, partition } => truncations.after(*partition, opened_at(client)).collect(),
        _ => return None,
    };
    Some(most_lenient(affecting.into_iter().filter(|it| it.not_before < stall.last_seen))?.outcome(facts))
}

pub fn cleared_elr<'a>(_: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let why = "Any change of min.insync.replicas has this effect in Kafka. Change it only while every partition of the \
        topic has a leader.";
    matches!(anomaly.subject, Subject::Stranded { has_new_minimum: true })
        .then(|| Ruling::new(Allowed::UnderKafka, Blame::Broker, why).because(Cause::ElrCleared).into())
}

/// Such a run is never a pass.
pub fn not_proved<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let target = &judge.facts.header.target;
    let why = match anomaly.subject {
        Subject::Stalled { stall, .. } if !stall.is_proved => {
            "No control proves it: it may just have been slow."
        }
        Subject::Stalled { .. } if target.external && !judge.facts.cluster.changes.is_empty() => {
            "Someone changed the cluster during the run, and a new setting or a throttle may explain it."
        }
        Subject::NoRecovery | Subject::Hanging { .. } if !target.simulated => {
            "No control proves it: it may just have been slow."
        }
        _ => return None,
    };
    Some(Ruling::new(Allowed::Always, Blame::Unknown, why).into())
}
