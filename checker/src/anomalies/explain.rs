//! Says in plain words which event took records away and which setting prevents it.

use highwater_history::{Coordinated, Partition, Topic};

use super::blame::Blame;
use crate::Cause;
use crate::facts::Facts;
use crate::facts::leadership::{Election, Reign};
use crate::facts::records::NEVER;
use crate::findings::time;

const DEFECT: &str =
    "Kafka's design forbids that, so this is a defect in the broker and no setting prevents it.";

const UNSEEN: &str = "An external cluster does not show how its leaders were elected or what befell their disks, so \
    the cause is left open. The controller's log tells whether an election was unclean.";

/// `what` is the sentence that says what went missing.
pub fn explain(facts: &Facts, what: &str, partition: Partition, blame: &Blame) -> String {
    format!("{what} {} {}", event(&format!("partition {partition}"), blame), remedy(facts, blame))
}

/// The same, where it was a coordinator's own topic that lost records.
pub fn explain_internal(what: &str, of: Coordinated, blame: &Blame) -> String {
    let remedy = match blame.cause {
        Cause::UnflushedLeader => "flush.messages=1 on that topic prevents this.",
        Cause::UncleanElection => "unclean.leader.election.enable=false on the brokers prevents this.",
        _ => "Only more replicas in sync on that topic make this less likely.",
    };
    format!("{what} {} {remedy}", event(of.topic(), blame))
}

fn event(place: &str, blame: &Blame) -> String {
    let Some(reign) = blame.reign else {
        return match blame.cause {
            Cause::NeverSent => "With acks=0 the producer never learns whether a broker got a record.",
            Cause::Unexplained => "No election or fault in the history accounts for it.",
            Cause::UncleanElection | Cause::UnflushedLeader | Cause::DiskLoss => {
                "Too many elections can have taken them to tell which one did."
            }
            _ => "A fault or a change of leader came before the broker had to have copied them.",
        }
        .to_owned();
    };
    let (leader, when) = (leader(reign), when(reign));
    match (blame.cause, blame.power_loss) {
        (Cause::UnflushedLeader | Cause::DiskLoss, Some(loss)) => {
            let bytes = reign.leader.and_then(|node| loss.discarded_from(node));
            let dropped =
                bytes.map_or("unflushed writes".to_owned(), |bytes| format!("{bytes} unflushed bytes"));
            let right = match reign.election {
                Election::SoleInSync => " as the last member of the ISR",
                Election::LastKnownLeader => " as the last known leader",
                _ => "",
            };
            let struck = match blame.cause {
                Cause::DiskLoss => format!("At {}, {leader} lost its disk", time(loss.began)),
                _ => format!("A power loss at {} took {dropped} from {leader}", time(loss.began)),
            };
            format!(
                "{struck}. Before it had caught up, it was elected to lead {place}{right} {when}, and the other \
                 replicas cut their logs to match."
            )
        }
        (Cause::UncleanElection, _) => format!(
            "With no in-sync replica available, {leader} was elected to lead {place} from outside \
             the ISR {when}, and the other replicas cut their logs to match."
        ),
        (Cause::Unexplained, _) => format!("Afterwards, leadership of {place} passed to {leader} {when}."),
        _ => {
            format!("Leadership of {place} passed to {leader} {when}, which did not have them.")
        }
    }
}

fn remedy(facts: &Facts, blame: &Blame) -> String {
    match (blame.cause, facts.header.topic.flush_messages) {
        (Cause::Unexplained, _) if facts.header.target.external => UNSEEN.to_owned(),
        _ if blame.by_design => prevention(&facts.header.topic, blame).to_owned(),
        (Cause::UnflushedLeader, Some(count)) => {
            format!("Under flush.messages={count} they should have been on disk. {DEFECT}")
        }
        (Cause::LeaderChange, _) => format!("Every replica that can be elected must hold them. {DEFECT}"),
        _ => DEFECT.to_owned(),
    }
}

/// The setting that prevents a loss which Kafka's design allows.
fn prevention(topic: &Topic, blame: &Blame) -> &'static str {
    let sole_in_sync = blame.reign.is_some_and(|reign| reign.election == Election::SoleInSync);
    let elr_would_help = sole_in_sync && topic.effective_min_isr() > 1;
    match blame.cause {
        Cause::NeverSent => "acks=all prevents this.",
        Cause::LeaderChange => "acks=1 answers before any follower has a copy; acks=all prevents this.",
        Cause::UncleanElection if topic.unclean_election => {
            "unclean.leader.election.enable=false prevents this, by leaving the partition offline instead."
        }
        Cause::UncleanElection => {
            "The election was forced; waiting for an in-sync replica to return prevents this."
        }
        Cause::DiskLoss if elr_would_help => {
            "No flush setting helps. Eligible leader replicas (Kafka 4.0 and later) prevent this, as long as \
             fewer than min.insync.replicas brokers stop uncleanly."
        }
        Cause::DiskLoss => {
            "No flush setting helps; a higher min.insync.replicas, with more replicas, makes this less \
             likely."
        }
        Cause::UnflushedLeader if topic.flush_messages == Some(1) => {
            "An earlier kill had come between a write and its fsync, the one gap that flush.messages=1 \
             leaves."
        }
        Cause::UnflushedLeader if elr_would_help => {
            "flush.messages=1 prevents this. So do eligible leader replicas (Kafka 4.0 and later), as long \
             as fewer than min.insync.replicas brokers stop uncleanly."
        }
        Cause::UnflushedLeader => "Kafka acknowledges without an fsync; flush.messages=1 prevents this.",
        _ => DEFECT,
    }
}

fn leader(reign: &Reign) -> String {
    reign.leader.map_or("a broker".to_owned(), |node| format!("broker {node}"))
}

fn when(reign: &Reign) -> String {
    match (reign.leader, reign.seen_at) {
        (None, _) | (_, NEVER) => "in an election that the history does not show".to_owned(),
        (_, seen_at) => format!("at {} (leader epoch {})", time(seen_at), reign.epochs.start()),
    }
}
