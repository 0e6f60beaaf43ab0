//! The text of a loss's explanation: which event removed the records, and which setting prevents that.

use highwater_history::{FaultKind, NodeId, Replication, TopicSettings};

use super::losses::LossExplanation;
use crate::Cause;
use crate::cluster::LogId;
use crate::cluster::faults::Fault;
use crate::cluster::leadership::{Election, LeaderTerm};
use crate::facts::RunFacts;
use crate::facts::records::NEVER;
use crate::findings::time;

const FORBIDDEN: &str = "Kafka's design forbids this, so no setting prevents it.";
const UNSYNCED: &str = "A broker that does not replicate by ISR must have a record on disk, or on other nodes, before \
    it acknowledges or serves it.";
const FORGOTTEN: &str = "They were only in the remote tier, and a leader of __remote_log_metadata was elected without \
    the records that list their segments. flush.messages=1 and clean elections on that topic prevent this, unless a disk \
    is lost.";
const UNSEEN: &str = "The cause is unknown, because an external cluster does not show how its leaders were elected or \
    what happened to their disks. The controller's log says whether an election was unclean.";

pub fn explain(facts: &RunFacts, log: LogId, explanation: &LossExplanation) -> String {
    if explanation.cause == Cause::ForgottenSegments {
        let fault = explanation.power_loss.map(|loss| format!("{}. ", describe_fault(loss, None)));
        return format!("{}{FORGOTTEN}", fault.unwrap_or_default());
    }
    let place = match log {
        LogId::Data(partition) => format!("partition {partition}"),
        LogId::Internal(of, _) => of.topic().to_owned(),
    };
    let replicas = explanation
        .term
        .and_then(|term| facts.cluster.logs.get(&log)?.assignments.during(term.not_before, term.seen_at));
    let is_only_replica = replicas.is_some_and(|replicas| replicas.at_some_time.len() == 1);
    format!("{} {}", event(&place, explanation, is_only_replica), remedy(facts, log, explanation))
}

fn event(place: &str, explanation: &LossExplanation, is_only_replica: bool) -> String {
    let Some(term) = explanation.term else {
        return match (explanation.cause, explanation.power_loss) {
            (Cause::Unexplained, _) => "No election or fault in the history explains it.".to_owned(),
            (Cause::LeaderChange, _) => {
                "A fault or a leader change came before they had to be replicated.".to_owned()
            }
            (_, Some(loss)) => format!(
                "{}, and {place} continued without them.",
                describe_fault(loss, loss.nodes.first().copied().filter(|_| loss.nodes.len() == 1))
            ),
            _ => "There were too many elections to tell which one removed them.".to_owned(),
        };
    };
    let (leader, when) = (broker(term.leader), when(term));
    match (explanation.cause, explanation.power_loss) {
        (Cause::UnflushedLeader | Cause::DiskLoss, Some(loss)) if is_only_replica => {
            format!(
                "{}. It had the only replica of {place}, and led it again {when}.",
                describe_fault(loss, term.leader)
            )
        }
        (Cause::UnflushedLeader | Cause::DiskLoss, Some(loss)) => {
            let how = match term.election {
                Election::SoleInSync => " as the last member of the ISR",
                Election::LastKnownLeader => " as the last known leader",
                _ => "",
            };
            let fault = describe_fault(loss, term.leader);
            format!(
                "{fault}. Before it had caught up, it was elected to lead {place}{how} {when}, and the other \
                    replicas truncated their logs to match."
            )
        }
        (Cause::UncleanElection, _) => format!(
            "With no in-sync replica available, {leader} was elected to lead {place} from outside the ISR {when}, and \
                the other replicas truncated their logs to match."
        ),
        (Cause::Unexplained, _) => format!("Afterwards, leadership of {place} passed to {leader} {when}."),
        _ => {
            format!("Leadership of {place} passed to {leader} {when}, and that broker did not have them.")
        }
    }
}

fn describe_fault(loss: &Fault, node: Option<NodeId>) -> String {
    let (at, broker) = (time(loss.began), broker(node));
    match node.and_then(|node| loss.discarded_from(node)) {
        _ if loss.kind == FaultKind::DiskLoss => format!("At {at}, {broker} lost its disk"),
        Some(bytes) => format!("A power loss at {at} took {bytes} unflushed bytes from {broker}"),
        None => format!("A power loss at {at} took unflushed writes from {broker}"),
    }
}

fn remedy(facts: &RunFacts, log: LogId, explanation: &LossExplanation) -> String {
    let at = explanation
        .term
        .map(|term| term.seen_at)
        .or(explanation.power_loss.map(|fault| fault.began))
        .unwrap_or(0);
    let settings =
        facts.cluster.settings.throughout(log, explanation.term.map_or(at, |term| term.not_before), at);
    match (log, explanation.cause, settings.flush_messages) {
        _ if explanation.is_undecidable(facts) => UNSEEN,
        (LogId::Internal(..), Cause::UnflushedLeader, _) => "flush.messages=1 on that topic prevents this.",
        (LogId::Internal(..), Cause::UncleanElection, _) => {
            "unclean.leader.election.enable=false on the brokers prevents this."
        }
        (LogId::Internal(..), ..) => "More in-sync replicas of that topic make this less likely.",
        (LogId::Data(partition), ..) if explanation.by_design => {
            prevention(&settings, facts.logs[&partition].brokers.len(), explanation)
        }
        _ if explanation.power_loss.is_some() && facts.header.target.replication == Replication::Other => {
            UNSYNCED
        }
        (_, Cause::UnflushedLeader, Some(count)) => {
            return format!("Under flush.messages={count} they should have been on disk. {FORBIDDEN}");
        }
        (_, Cause::LeaderChange, _) => {
            return format!("Every replica that can be elected must hold them. {FORBIDDEN}");
        }
        _ => FORBIDDEN,
    }
    .to_owned()
}

/// The setting that prevents a loss which Kafka's design allows.
fn prevention(topic: &TopicSettings, replicas: usize, explanation: &LossExplanation) -> &'static str {
    let sole_in_sync = explanation.term.is_some_and(|term| term.election == Election::SoleInSync);
    let elr_would_help = sole_in_sync && topic.min_insync_replicas > 1 && replicas > 1;
    match explanation.cause {
        Cause::LeaderChange => "acks=1 answers before any follower has a copy; acks=all prevents this.",
        Cause::UncleanElection if topic.unclean_election => {
            "unclean.leader.election.enable=false prevents such an election, and leaves the partition offline instead."
        }
        Cause::UncleanElection => {
            "The election was forced. Without it, the partition stays offline until an in-sync replica returns."
        }
        Cause::DiskLoss if elr_would_help => {
            "No flush setting helps. Under acks=all and clean elections, eligible leader replicas (Kafka 4.0 and \
             later) prevent this, as long as fewer than min.insync.replicas brokers stop uncleanly. Set the \
             cluster-wide min.insync.replicas before enabling ELR."
        }
        Cause::DiskLoss => {
            "No flush setting helps; a higher min.insync.replicas, with more replicas, makes this less \
             likely."
        }
        Cause::UnflushedLeader if topic.flush_messages == Some(1) => {
            "flush.messages=1 leaves one gap: that broker may have died earlier, between writing them and their fsync, \
                and restarted with them still unflushed."
        }
        Cause::UnflushedLeader if elr_would_help => {
            "Under acks=all and clean elections, flush.messages=1 prevents this. So do eligible leader replicas \
             (Kafka 4.0 and later), as long as fewer than min.insync.replicas brokers stop uncleanly. Set the \
             cluster-wide min.insync.replicas before enabling ELR."
        }
        Cause::UnflushedLeader => {
            "Kafka acknowledges without an fsync. Under acks=all and clean elections, flush.messages=1 prevents this."
        }
        _ => FORBIDDEN,
    }
}

fn broker(node: Option<NodeId>) -> String {
    node.map_or("a broker".to_owned(), |node| format!("broker {node}"))
}

fn when(term: &LeaderTerm) -> String {
    match (term.leader, term.seen_at) {
        (None, _) | (_, NEVER) => "in an election that the history does not show".to_owned(),
        (_, seen_at) => format!("at {} (leader epoch {})", time(seen_at), term.epochs.start()),
    }
}
