//! Turns the evidence about a record into numbered steps, in time order.

use std::collections::BTreeMap;

use highwater_checker::Cause;
use highwater_history::{Acks, NodeId, Outcome, Stamp, named_enum};
use maud::{Markup, html};

use super::cluster_state::Probe;
use super::cluster_steps::{context, loss};
use super::evidence::{Evidence, FinalLog, Observation};
use super::late_request::LateRequest;
use super::loss_cause::{LossCause, written_under};
use super::transaction::Transaction;
use crate::html::words::{list, seconds, several, time};

const MAX_READS: usize = 4;

named_enum! {
    /// What a step is to the story. The name is its CSS class.
    pub enum Role as "role" {
        Record = "record",
        Context = "context",
        Cause = "cause",
        Loss = "loss",
    }
}

#[derive(Clone)]
pub struct Step {
    pub t: Stamp,
    /// The final read comes long after the rest, so the timeline does not stretch to it.
    pub is_final: bool,
    label: &'static str,
    text: String,
    role: Role,
    inferred: bool,
}

impl Step {
    pub fn new(t: Stamp, role: Role, label: &'static str, text: String) -> Self {
        Self { t, is_final: false, label, text, role, inferred: false }
    }

    pub fn inferred(self) -> Self {
        Self { inferred: true, ..self }
    }

    pub fn in_final_read(self) -> Self {
        Self { is_final: true, ..self }
    }

    pub fn problem(t: Stamp, text: String) -> Self {
        Self::new(t, Role::Loss, "Problem", text)
    }
}

/// Also returns whether any fault or change is left out.
pub fn of(evidence: &Evidence, loss_cause: Option<&LossCause>) -> (Vec<Step>, bool) {
    let late =
        LateRequest::among(&evidence.transactions).filter(|_| evidence.cause == Some(Cause::LateRequest));
    let mut steps = client_steps(evidence);
    steps.extend(late.iter().flat_map(LateRequest::steps));
    steps.extend(evidence.transactions.iter().flat_map(Transaction::steps));
    steps.extend(copies(evidence, loss_cause));
    steps.extend(lagging_replicas(evidence));
    let last = steps.iter().filter(|step| !step.is_final).map(|step| step.t).max();
    let until = loss_cause.map(|loss_cause| loss_cause.election.t).or(last).unwrap_or(0);
    let shown = loss_cause
        .and_then(|loss_cause| loss_cause.fault)
        .map(|fault| fault.id)
        .or(late.and_then(|late| late.fault()));
    let (context, left_out) = context(evidence, shown, until);
    steps.extend(context);
    steps.extend(loss_cause.into_iter().flat_map(|loss_cause| loss(evidence, loss_cause)));
    steps.extend(offset_reuse(evidence));
    steps.extend(final_read(evidence));
    (steps, left_out)
}

pub fn html(steps: &[Step], left_out: bool) -> Markup {
    html! {
        div {
            h3 { "What happened" }
            ol.steps { @for step in steps {
                li.(step.role) data-t=(seconds(step.t)) {
                    time { (time(step.t)) }
                    b { (step.label) }
                    span {
                        (step.text)
                        @if step.role == Role::Cause { " " span.tag.cause { "to blame" } }
                        @else if step.inferred { " " span.tag { "inferred" } }
                    }
                }
            } }
            @if left_out { p.key { "Some faults or changes of leader and ISR are left out. The timeline has them." } }
        }
    }
}

fn by(broker: Option<NodeId>) -> String {
    broker.map(|node| format!(" by broker {node}")).unwrap_or_default()
}

/// What the clients saw of the record.
fn client_steps(evidence: &Evidence) -> Vec<Step> {
    let acks = evidence.sent.and_then(|sent| sent.acks);
    let sent = evidence.sent.map(|sent| {
        let acks = acks.map(|acks| format!(" with acks={acks}")).unwrap_or_default();
        Step::new(
            sent.t,
            Role::Record,
            "Sent",
            format!("by producer {} to partition {}{acks}", sent.client, sent.partition),
        )
    });
    let report = evidence.report.as_ref().map(|report| {
        let at = report.offset.map(|offset| format!(" at offset {offset}")).unwrap_or_default();
        let error = report.error.as_deref().unwrap_or("no reason was given").to_owned();
        let (label, text) = match report.outcome {
            Outcome::Ok => ("Acknowledged", format!("{}{at}", by(report.broker)).trim_start().to_owned()),
            Outcome::Unknown if acks == Some(Acks::None) && report.error.is_none() => {
                ("No ack", "the producer expects none under acks=0".to_owned())
            }
            Outcome::Unknown => ("No ack", format!("the outcome is unknown: {error}")),
            Outcome::Failed => ("Failed", error),
        };
        Step::new(report.t, Role::Record, label, text)
    });
    let mut reads = BTreeMap::<_, Vec<_>>::new();
    for read in evidence.observations.iter().filter(|it| Some(it.value) == evidence.value) {
        let Some(consumer) = read.consumer else { continue };
        reads.entry((read.offset, read.broker)).or_default().push((read.t, consumer));
    }
    let mut reads = Vec::from_iter(reads);
    reads.sort_by_key(|(_, consumers)| consumers[0].0);
    let reads = reads.into_iter().take(MAX_READS).map(|((offset, broker), mut consumers)| {
        let t = consumers[0].0;
        consumers.sort_by_key(|(_, consumer)| *consumer);
        let those = |now: bool| {
            Vec::from_iter(consumers.iter().filter(|(at, _)| (time(*at) == time(t)) == now).map(|(_, it)| it))
        };
        let from = broker.map(|node| format!(" from broker {node}")).unwrap_or_default();
        let mut text = format!("by {}{from} at offset {offset}", several("consumer", &those(true)));
        text.extend(
            Some(those(false))
                .filter(|it| !it.is_empty())
                .map(|it| format!(", and later by {}", several("consumer", &it))),
        );
        Step::new(t, Role::Record, "Read", text)
    });
    let served = evidence.served.filter(|_| evidence.read_early).map(|(t, node)| {
        Step::new(
            t,
            Role::Record,
            "Read",
            format!("from broker {node}, by a probe that fetched as a consumer"),
        )
    });
    sent.into_iter().chain(report).chain(reads).chain(served).collect()
}

/// A log end says how long a log is, not what is in it. So a probe counts only if it is from an epoch in which
/// the offset held this record, and the step is marked as inferred.
fn copies(evidence: &Evidence, loss_cause: Option<&LossCause>) -> Vec<Step> {
    let origin =
        written_under(evidence).filter(|(epoch, leader)| !evidence.offset_was_taken(*epoch, *leader));
    let Some((written_in, written_by)) = origin else { return Vec::new() };
    let survives = evidence.survives();
    let is_relevant = |probe: &&Probe| match (probe.epoch, loss_cause) {
        (None, _) => survives || loss_cause.is_some_and(|loss_cause| probe.t < loss_cause.election.t),
        (Some(epoch), Some(loss_cause)) => (written_in..loss_cause.election.state.epoch).contains(&epoch),
        (Some(epoch), None) => epoch == written_in || (survives && epoch > written_in),
    };
    let mut first = BTreeMap::new();
    for probe in evidence.reached.iter().filter(is_relevant).filter(|probe| Some(probe.node) != written_by) {
        first.entry(probe.node).or_insert(probe);
    }
    let copied = first.values().map(|probe| {
        let text = format!("to broker {} by now: its log end was {}", probe.node, probe.offset);
        Step::new(probe.t, Role::Record, "Copied", text).inferred()
    });
    // Worth a step only if no acks=all acknowledgement or read already shows that the record was committed.
    let is_known = evidence.sent.is_some_and(|sent| sent.acks == Some(Acks::All))
        || evidence.observations.iter().any(|it| evidence.is_own(it) && it.consumer.is_some());
    let committed =
        evidence.passed.iter().find(is_relevant).filter(|_| evidence.read_early || !is_known).map(|probe| {
            let text = format!("of broker {} had passed it, at {}", probe.node, probe.offset);
            Step::new(probe.t, Role::Record, "Watermark", text)
        });
    copied.chain(committed).collect()
}

/// The log ends and high watermark that were still at or below the offset after the record was read.
fn lagging_replicas(evidence: &Evidence) -> Vec<Step> {
    let is_short =
        |probe: &&Probe| evidence.read_early && evidence.offset.is_some_and(|offset| probe.offset <= offset);
    let logs = evidence.after_read.log_ends.values().filter(is_short).map(|probe| {
        let text = format!("to broker {}: its log end was still {}", probe.node, probe.offset);
        Step::new(probe.t, Role::Loss, "Not copied", text)
    });
    let watermark = evidence.after_read.high_watermark.iter().filter(is_short).map(|probe| {
        Step::new(
            probe.t,
            Role::Loss,
            "Watermark",
            format!("of broker {} was still {}", probe.node, probe.offset),
        )
    });
    logs.chain(watermark).collect()
}

/// The first other record that a client saw at the offset afterwards.
fn offset_reuse(evidence: &Evidence) -> Option<Step> {
    let own = evidence.observations.iter().position(|it| evidence.is_own(it))?;
    let is_other = |it: &&Observation| Some(it.offset) == evidence.offset && Some(it.value) != evidence.value;
    let other = evidence.observations[own..].iter().find(is_other)?;
    let how = if other.consumer.is_some() { "served" } else { "acknowledged" };
    let text = format!("record {} was {how} at offset {}{}", other.value, other.offset, by(other.broker));
    Some(Step::new(other.t, Role::Loss, "Offset reused", text))
}

fn final_read(evidence: &Evidence) -> Option<Step> {
    let value = evidence.value?;
    let whole = evidence.finals.iter().filter(|(_, log)| log.extent.is_some());
    let t = whole.clone().map(|(_, log)| log.t).max()?;
    let is_deleted = |log: &FinalLog| {
        log.copies.is_empty()
            && log.extent.as_ref().zip(evidence.offset).is_some_and(|(it, own)| own < it.start)
    };
    let (deleted, whole): (Vec<_>, Vec<_>) = whole.partition(|(_, log)| is_deleted(log));
    let deleted = Vec::from_iter(deleted.into_iter().map(|(node, _)| node));
    let deleted =
        (!deleted.is_empty()).then(|| format!("below the log start on {}", several("broker", &deleted)));
    let mut by_copies = BTreeMap::<_, Vec<_>>::new();
    whole
        .iter()
        .for_each(|(node, FinalLog { copies, .. })| by_copies.entry(copies).or_default().push(**node));
    let places = by_copies.iter().map(|(copies, nodes)| match &copies[..] {
        [] => format!("missing from {}", several("broker", nodes)),
        _ => format!("at {} on {}", several("offset", copies), several("broker", nodes)),
    });
    let is_gone =
        by_copies.keys().any(|copies| evidence.offset.map_or(copies.is_empty(), |it| !copies.contains(&it)));
    let text = format!("record {value} is {}", list(places.chain(deleted)));
    Some(Step::new(t, if is_gone { Role::Loss } else { Role::Record }, "Final read", text).in_final_read())
}
