//! `no-recovery`, `hanging-transaction` and `stalled-client`: something stood still while its controls succeeded.

use std::collections::BTreeSet;

use highwater_history::{Stall, Suspect};

use super::{Anomaly, Subject};
use crate::cluster::stranded::Stranding;
use crate::facts::RunFacts;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

/// Reports each suspect once: as it was when it was proved, or else as the history leaves it.
pub fn find(facts: &RunFacts, judge: &mut Judge) {
    let proved = facts.stalls.proved.iter().map(|(suspect, stall)| (suspect, stall));
    let mut reported = BTreeSet::new();
    for (suspect, stall) in
        proved.chain(&facts.stalls.current).filter(|(suspect, _)| reported.insert(*suspect))
    {
        let (kind, what) = kind_of(suspect);
        let (partition, transaction) = (suspect.partition(), open_transaction(facts, suspect, stall));
        let subject = Subject::Stalled { suspect, stall, transaction };
        judge.report(Anomaly { kind, what, partition, subject, copy_of: None }, || Example {
            partition,
            offset: stall.offset.filter(|_| partition.is_some()),
            detail: describe(facts, suspect, stall, transaction),
            ..Example::default()
        });
    }
    for &Stranding { partition, seen_at, has_new_minimum } in &facts.cluster.strandings.lasting {
        let what = "A partition without a leader needed an unclean election, because the controller forgot its \
            eligible replicas and its last leader.";
        let anomaly = Anomaly::new(Kind::NoRecovery, what, partition, Subject::Stranded { has_new_minimum });
        judge.report(anomaly, || Example {
            partition: Some(partition),
            detail: format!("the controller forgot them at {}", time(seen_at)),
            ..Example::default()
        });
    }
}

fn kind_of(suspect: &Suspect) -> (Kind, &'static str) {
    match suspect {
        Suspect::Shutdown { .. } => (Kind::NoRecovery, "A shutdown did not end."),
        Suspect::Broker { .. } => (Kind::NoRecovery, "A running broker was not let back into the cluster."),
        Suspect::Leader { .. } => {
            (Kind::NoRecovery, "A partition got no leader, although a replica could lead it.")
        }
        Suspect::Replica { .. } => {
            (Kind::NoRecovery, "Every fault was healed, but a replica did not get in sync.")
        }
        Suspect::Coordinator { .. } | Suspect::GroupOffsets { .. } => {
            (Kind::NoRecovery, "Every fault was healed, but a coordinator went on refusing requests.")
        }
        Suspect::Transaction { .. } => (
            Kind::HangingTransaction,
            "A transaction never got its marker, so read_committed consumers stop there.",
        ),
        Suspect::Group { .. }
        | Suspect::TransactionalId { .. }
        | Suspect::Producer { .. }
        | Suspect::Consumer { .. } => {
            (Kind::StalledClient, "The cluster had recovered, but a client did not resume.")
        }
    }
}

/// The transaction whose record is at the last stable offset.
fn open_transaction(facts: &RunFacts, suspect: &Suspect, stall: &Stall) -> Option<usize> {
    let Suspect::Transaction { partition } = suspect else { return None };
    facts.transactions.of(facts.logs.get(partition)?.final_record_at(stall.offset?)?)
}

fn describe(facts: &RunFacts, suspect: &Suspect, stall: &Stall, transaction: Option<usize>) -> String {
    let node = match suspect {
        Suspect::Shutdown { node } | Suspect::Broker { node } | Suspect::Replica { node, .. } => Some(*node),
        _ => None,
    };
    let cause = match transaction.map(|index| &facts.transactions.all[index]) {
        Some(it) => format!(" (producer {} began that transaction at {})", it.client, time(it.began)),
        None => facts.cluster.faults.describe_last(node, stall.since),
    };
    let controls = match &stall.control_error {
        _ if stall.is_proved => {
            format!("{} controls in a row succeeded meanwhile", stall.controls)
        }
        Some(error) => format!("a control failed too: {error}"),
        None => format!("to prove it stuck would have taken {}", time(stall.patience)),
    };
    let (since, length) = (time(stall.since), time(stall.last_seen.saturating_sub(stall.since)));
    format!("{suspect} for {length}, starting at {since}{cause}; {}; {controls}", stall.problem)
}
