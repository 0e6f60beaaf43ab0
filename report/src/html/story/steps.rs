//! Tells a trail as numbered steps in time.

use std::collections::BTreeMap;

use highwater_checker::Cause;
use highwater_history::{Acks, NodeId, Outcome, Stamp, named_enum};
use maud::{Markup, html};

use super::blame::{Blame, authorship};
use super::cluster_steps::{circumstances, loss};
use super::late_request::LateRequest;
use super::scene::Probe;
use super::trail::{FinalLog, Sighting, Trail};
use super::transaction::Transaction;
use crate::html::words::{list, seconds, several, time};

const MAX_READS: usize = 4;

named_enum! {
    /// What a step is to the story. The name is its CSS class.
    pub enum Role as "role" {
        Record = "record",
        Circumstance = "circumstance",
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

    pub fn trouble(t: Stamp, text: String) -> Self {
        Self::new(t, Role::Loss, "Seen", text)
    }
}

/// Also returns whether any fault or change is left out.
pub fn of(trail: &Trail, blame: Option<&Blame>) -> (Vec<Step>, bool) {
    let late = LateRequest::among(&trail.transactions).filter(|_| trail.cause == Some(Cause::LateRequest));
    let mut steps = journey(trail);
    steps.extend(late.iter().flat_map(LateRequest::steps));
    steps.extend(trail.transactions.iter().flat_map(Transaction::steps));
    steps.extend(copies(trail, blame));
    steps.extend(shortfalls(trail));
    let last = steps.iter().filter(|step| !step.is_final).map(|step| step.t).max();
    let until = blame.map(|blame| blame.election.t).or(last).unwrap_or(0);
    let told =
        blame.and_then(|blame| blame.fault).map(|fault| fault.id).or(late.and_then(|late| late.fault()));
    let (circumstances, left_out) = circumstances(trail, told, until);
    steps.extend(circumstances);
    steps.extend(blame.into_iter().flat_map(|blame| loss(trail, blame)));
    steps.extend(successor(trail));
    steps.extend(final_read(trail));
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
fn journey(trail: &Trail) -> Vec<Step> {
    let acks = trail.sent.and_then(|sent| sent.acks);
    let sent = trail.sent.map(|sent| {
        let acks = acks.map(|acks| format!(" with acks={acks}")).unwrap_or_default();
        Step::new(
            sent.t,
            Role::Record,
            "Sent",
            format!("by producer {} to partition {}{acks}", sent.client, sent.partition),
        )
    });
    let report = trail.report.as_ref().map(|report| {
        let at = report.offset.map(|offset| format!(" at offset {offset}")).unwrap_or_default();
        let error = report.error.as_deref().unwrap_or("no reason was given").to_owned();
        let (label, text) = match report.outcome {
            Outcome::Ok => ("Acknowledged", format!("{}{at}", by(report.broker)).trim_start().to_owned()),
            Outcome::Unknown if acks == Some(Acks::None) && report.error.is_none() => {
                ("Let go", "by the producer, which expects no answer under acks=0".to_owned())
            }
            Outcome::Unknown => ("No outcome", error),
            Outcome::Failed => ("Failed", error),
        };
        Step::new(report.t, Role::Record, label, text)
    });
    let mut reads = BTreeMap::<_, Vec<_>>::new();
    for read in trail.sightings.iter().filter(|it| Some(it.value) == trail.value) {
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
    let served = trail.served.filter(|_| trail.read_early).map(|(t, node)| {
        Step::new(t, Role::Record, "Read", format!("from broker {node}, by a probe that asked as a consumer"))
    });
    sent.into_iter().chain(report).chain(reads).chain(served).collect()
}

/// A log end says how long a log is, not what is in it. So only answers from the epochs in which the offset
/// was this record's are told, and as inferences.
fn copies(trail: &Trail, blame: Option<&Blame>) -> Vec<Step> {
    let authorship = authorship(trail).filter(|(epoch, leader)| !trail.offset_was_taken(*epoch, *leader));
    let Some((written_in, author)) = authorship else { return Vec::new() };
    let survives = trail.survives();
    let counts = |probe: &&Probe| match (probe.epoch, blame) {
        (None, _) => survives || blame.is_some_and(|blame| probe.t < blame.election.t),
        (Some(epoch), Some(blame)) => (written_in..blame.election.state.epoch).contains(&epoch),
        (Some(epoch), None) => epoch == written_in || (survives && epoch > written_in),
    };
    let mut first = BTreeMap::new();
    for probe in trail.reached.iter().filter(counts).filter(|probe| Some(probe.node) != author) {
        first.entry(probe.node).or_insert(probe);
    }
    let copied = first.values().map(|probe| {
        let text = format!("to broker {} by now: its log end was {}", probe.node, probe.offset);
        Step::new(probe.t, Role::Record, "Copied", text).inferred()
    });
    // It is news only where no client's word has already shown the record committed.
    let is_known = trail.sent.is_some_and(|sent| sent.acks == Some(Acks::All))
        || trail.sightings.iter().any(|it| trail.is_own(it) && it.consumer.is_some());
    let committed = trail.passed.iter().find(counts).filter(|_| trail.read_early || !is_known).map(|probe| {
        let text = format!("of broker {} had passed it, at {}", probe.node, probe.offset);
        Step::new(probe.t, Role::Record, "Watermark", text)
    });
    copied.chain(committed).collect()
}

/// The answers that came after the read, and still did not reach the record.
fn shortfalls(trail: &Trail) -> Vec<Step> {
    let is_short =
        |probe: &&Probe| trail.read_early && trail.offset.is_some_and(|offset| probe.offset <= offset);
    let logs = trail.after_read.log_ends.values().filter(is_short).map(|probe| {
        let text = format!("to broker {}: its log end was still {}", probe.node, probe.offset);
        Step::new(probe.t, Role::Loss, "Not copied", text)
    });
    let watermark = trail.after_read.high_watermark.iter().filter(is_short).map(|probe| {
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
fn successor(trail: &Trail) -> Option<Step> {
    let own = trail.sightings.iter().position(|it| trail.is_own(it))?;
    let is_other = |it: &&Sighting| Some(it.offset) == trail.offset && Some(it.value) != trail.value;
    let other = trail.sightings[own..].iter().find(is_other)?;
    let how = if other.consumer.is_some() { "served" } else { "acknowledged" };
    let text = format!("record {} was {how} at offset {}{}", other.value, other.offset, by(other.broker));
    Some(Step::new(other.t, Role::Loss, "Offset reused", text))
}

fn final_read(trail: &Trail) -> Option<Step> {
    let value = trail.value?;
    let whole = trail.finals.iter().filter(|(_, log)| log.extent.is_some());
    let t = whole.clone().map(|(_, log)| log.t).max()?;
    let is_deleted = |log: &FinalLog| {
        log.copies.is_empty() && log.extent.as_ref().zip(trail.offset).is_some_and(|(it, own)| own < it.start)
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
        by_copies.keys().any(|copies| trail.offset.map_or(copies.is_empty(), |it| !copies.contains(&it)));
    let text = format!("record {value} is {}", list(places.chain(deleted)));
    Some(Step::new(t, if is_gone { Role::Loss } else { Role::Record }, "Final read", text).in_final_read())
}
