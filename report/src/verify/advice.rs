//! The sentences that describe a proposed change of settings.

use super::{Cost, Proposal};
use crate::terminal::{INDENT, rows};
use crate::text::{number, printable};

/// The sentence to add to the explanation of a loss that the proposal prevents.
pub fn remedy(proposal: &Proposal) -> String {
    let changes = Vec::from_iter(proposal.changes.iter().map(|(name, value)| format!("{name}={value}")));
    let order = if proposal.steps.len() > 1 { ", if you follow the proposed steps in order" } else { "" };
    format!("Setting {} prevents this{order}.", changes.join(" and "))
}

/// A command is never wrapped, so that it can be pasted.
pub fn terminal(proposals: &[Proposal]) -> String {
    let mut text = String::new();
    for proposal in proposals {
        text += &rows("Change", [summary(proposal)]);
        for (number, step) in (1..).zip(&proposal.steps) {
            text += &rows(&format!("{:>1$}", format!("{number}. "), INDENT.len()), [&step.text]);
            text.extend(step.command.iter().map(|command| format!("{INDENT}  {}\n", printable(command))));
        }
    }
    text
}

pub fn paragraph(proposal: &Proposal) -> String {
    let mut text = summary(proposal);
    for (number, step) in (1..).zip(&proposal.steps) {
        text += &format!(" ({number}) {}", step.text);
        text.extend(step.command.iter().map(|command| format!(" Run: {command}")));
    }
    text
}

fn summary(proposal: &Proposal) -> String {
    let hazards = proposal.hazards.join(", ");
    if proposal.changes.is_empty() {
        return format!("No safe change of settings was found that prevents the loss under {hazards}.");
    }
    let changes = proposal.changes.iter().map(|(name, value)| format!("{name}={value} {}", place_of(name)));
    let changes = Vec::from_iter(changes).join(" and ");
    let cost = proposal.cost.as_ref().map_or("Its cost was not measured.".to_owned(), cost);
    format!(
        "Set {changes}. With this change, a second run lost nothing under {hazards}. {} {cost}",
        side_effects(proposal)
    )
}

fn side_effects(proposal: &Proposal) -> String {
    if proposal.changes.keys().all(|name| place_of(name) == IN_THE_CONSUMER) {
        return "It causes no new loss under the consumer's hazards, and cannot affect the others."
            .to_owned();
    }
    match &proposal.stops_writes[..] {
        [] => "In the simulator, it causes no new loss or write outage under any hazard.".to_owned(),
        hazards => format!(
            "In the simulator, it causes no new loss under any hazard, but writes then stop under {}.",
            hazards.join(", ")
        ),
    }
}

const IN_THE_CONSUMER: &str = "in the consumer";

/// Where a proposed setting is made. Several have another name in a broker's file, or none.
fn place_of(setting: &str) -> &'static str {
    match setting {
        "acks" => "in the producer",
        "enable.auto.commit" | "auto.offset.reset" => IN_THE_CONSUMER,
        "flush.messages" => "on the topic (or its broker default, log.flush.interval.messages)",
        "eligible.leader.replicas.version" => "by following the steps below (Kafka 4.0 and later)",
        "storage.type" => "(Strimzi's name for keeping every node's log on a volume that survives a restart)",
        "zones" => "(by broker.rack)",
        "brokers" | "controllers" => "in the cluster",
        _ => "on the topic",
    }
}

fn cost(cost: &Cost) -> String {
    let Cost { before, after, noise, .. } = cost;
    if cost.is_within_noise() {
        return format!(
            "It has no measurable cost on this machine, where runs without it vary by {} records a second and \
             {:.1} ms.",
            number(noise.records_per_second),
            noise.median_latency_ms
        );
    }
    let throughput = if cost.lowers_throughput {
        let (from, to) = (number(before.records_per_second), number(after.records_per_second));
        format!("throughput goes from {from} to {to} records a second")
    } else {
        "throughput does not measurably fall".to_owned()
    };
    let latency = if cost.raises_latency {
        format!(
            "median latency goes from {:.1} to {:.1} ms (99th percentile {:.1} to {:.1})",
            before.median_latency_ms, after.median_latency_ms, before.p99_latency_ms, after.p99_latency_ms
        )
    } else {
        "latency does not measurably rise".to_owned()
    };
    format!("On this machine, {throughput}, and {latency}.")
}
