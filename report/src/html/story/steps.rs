//! Tells a trail as numbered steps in time.

use std::collections::BTreeMap;

use highwater_history::{Acks, NodeId, Outcome, PartitionState, Stamp};

use super::blame::{Blame, authorship};
use super::scene::{Fault, Probe};
use super::trail::{FinalLog, Sighting, Trail};
use crate::html::page::Text;
use crate::html::words::{discarded, list, seconds, several, time};

/// Of the faults and changes that are not to blame, only the last few are told.
const MAX_CIRCUMSTANCES: usize = 4;
const MAX_READS: usize = 4;

#[derive(Clone)]
pub struct Step {
    pub t: Stamp,
    /// The final read comes long after the rest, so the timeline does not stretch to it.
    pub is_final: bool,
    label: &'static str,
    text: String,
    /// `record`, `circumstance`, `cause` or `loss`.
    role: &'static str,
    inferred: bool,
}

impl Step {
    fn new(t: Stamp, role: &'static str, label: &'static str, text: String) -> Self {
        Self { t, is_final: false, label, text, role, inferred: false }
    }

    fn inferred(self) -> Self {
        Self { inferred: true, ..self }
    }

    pub fn trouble(t: Stamp, text: String) -> Self {
        Self::new(t, "loss", "Seen", text)
    }
}

pub fn of(trail: &Trail, blame: Option<&Blame>) -> Vec<Step> {
    let mut steps = journey(trail);
    steps.extend(copies(trail, blame));
    let until = blame.map(|blame| blame.election.t).or(steps.iter().map(|step| step.t).max());
    steps.extend(until.into_iter().flat_map(|until| circumstances(trail, blame, until)));
    steps.extend(blame.into_iter().flat_map(|blame| loss(trail, blame)));
    steps.extend(successor(trail));
    steps.extend(final_read(trail));
    steps
}

pub fn html(steps: &[Step]) -> String {
    if steps.is_empty() {
        return String::new();
    }
    let item = |Step { t, label, text, role, inferred, .. }: &Step| {
        let note = if *inferred { " <span class=\"tag\">inferred</span>" } else { "" };
        let note = if *role == "cause" { " <span class=\"tag cause\">to blame</span>" } else { note };
        format!(
            "<li class=\"{role}\" data-t=\"{}\"><time>{}</time><b>{label}</b><span>{}{note}</span></li>\n",
            seconds(*t),
            time(*t),
            Text(text)
        )
    };
    format!(
        "<div><h3>What happened</h3><ol class=\"steps\">\n{}</ol></div>\n",
        steps.iter().map(item).collect::<String>()
    )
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
            "record",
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
        Step::new(report.t, "record", label, text)
    });
    let mut reads = BTreeMap::<_, (Stamp, Vec<_>)>::new();
    for read in trail.sightings.iter().filter(|it| Some(it.value) == trail.value) {
        let Some(consumer) = read.consumer else { continue };
        reads.entry((read.offset, read.broker)).or_insert((read.t, Vec::new())).1.push(consumer);
    }
    let reads = reads.into_iter().take(MAX_READS).map(|((offset, broker), (t, consumers))| {
        let from = broker.map(|node| format!(" from broker {node}")).unwrap_or_default();
        Step::new(
            t,
            "record",
            "Read",
            format!("by {}{from} at offset {offset}", several("consumer", &consumers)),
        )
    });
    sent.into_iter().chain(report).chain(reads).collect()
}

/// A log end says how long a log is, not what is in it. So only answers from the epochs in which the offset
/// was this record's are told, and as inferences.
fn copies(trail: &Trail, blame: Option<&Blame>) -> Vec<Step> {
    let Some((written_in, author)) = authorship(trail) else { return Vec::new() };
    let survives = trail.finals.values().any(|log| trail.offset.is_some_and(|it| log.copies.contains(&it)));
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
        let text = format!("to broker {}, whose log end had reached {}", probe.node, probe.offset);
        Step::new(probe.t, "record", "Copied", text).inferred()
    });
    let committed = trail.passed.iter().find(counts).map(|probe| {
        let text = format!("broker {} put the high watermark above it, at {}", probe.node, probe.offset);
        Step::new(probe.t, "record", "Committed", text).inferred()
    });
    copied.chain(committed).collect()
}

fn fault_step(fault: &Fault, role: &'static str) -> Step {
    let bytes = fault.discarded_bytes.iter().fold(0_u64, |sum, bytes| sum.saturating_add(*bytes));
    let bytes =
        if fault.discarded_bytes.is_empty() { String::new() } else { format!(", {}", discarded(bytes)) };
    Step::new(fault.t, role, "Fault", format!("{} {}{bytes}", several("node", &fault.nodes), fault.what))
}

fn circumstances(trail: &Trail, blame: Option<&Blame>, until: Stamp) -> Vec<Step> {
    let is_blamed = |fault: &Fault| blame.and_then(|blame| blame.fault).is_some_and(|it| it.t == fault.t);
    let faults = trail.faults.iter().filter(|fault| fault.t < until && !is_blamed(fault));
    let mut steps: Vec<_> =
        faults.rev().take(MAX_CIRCUMSTANCES).map(|it| fault_step(it, "circumstance")).collect();
    let during = |t: Stamp| trail.sent.is_some_and(|sent| (sent.t..until).contains(&t));
    let changes = trail.changes.windows(2).filter(|pair| during(pair[1].t)).filter_map(|pair| {
        let (before, PartitionState { leader, isr, epoch, .. }) = (&pair[0].state, &pair[1].state);
        let (label, text) = match leader {
            None if before.leader.is_some() => ("Offline", "the partition has no leader".to_owned()),
            Some(node) if *leader != before.leader => {
                ("Elected", format!("broker {node} in leader epoch {epoch}"))
            }
            _ if isr.len() < before.isr.len() => ("ISR shrank", format!("to {}", several("broker", isr))),
            _ if isr.len() > before.isr.len() => ("ISR grew", format!("to {}", several("broker", isr))),
            _ => return None,
        };
        Some(Step::new(pair[1].t, "circumstance", label, text))
    });
    steps.extend(changes.rev().take(MAX_CIRCUMSTANCES));
    steps
}

fn loss(trail: &Trail, Blame { election, before, fault }: &Blame) -> Vec<Step> {
    let (state, leader) = (&election.state, election.state.leader.unwrap_or_default());
    let right = match () {
        () if before.isr == [leader] => "as the last member of the ISR",
        () if before.isr.contains(&leader) => "from the ISR",
        () if before.elr.contains(&leader) => "as an eligible leader replica",
        () if before.last_known_elr.contains(&leader) => "as the last known leader",
        () => "from outside the ISR",
    };
    let elected = format!("broker {leader} {right}, in leader epoch {}", state.epoch);
    let mut steps = vec![Step::new(election.t, "cause", "Elected", elected)];
    steps.extend(fault.map(|fault| fault_step(fault, "cause")));
    // A broker can act on an election before the history learns of it, so its own epoch decides.
    let follows = |probe: &Probe| probe.epoch.map_or(probe.t > election.t, |epoch| epoch >= state.epoch);
    let struck = |probe: &Probe| probe.node == leader && fault.is_some_and(|fault| fault.t < probe.t);
    for node in state.replicas.iter().take(super::scene::MAX_REPLICAS) {
        let fall = trail.falls.iter().find(|(now, _)| now.node == *node && (follows(now) || struck(now)));
        let held_it =
            election.probes.log_ends.get(node).zip(trail.offset).is_some_and(|(end, it)| end.offset > it);
        let cut = trail.truncations.iter().find(|(t, cutter)| held_it && cutter == node && *t > election.t);
        steps.extend(match (fall, cut) {
            (Some((now, was)), _) => {
                let text =
                    format!("by broker {node}: its log end fell from {} to {}", was.offset, now.offset);
                Some(Step::new(now.t, "loss", "Discarded", text))
            }
            (None, Some((t, _))) => Some(
                Step::new(*t, "loss", "Discarded", format!("by broker {node}, which cut its log")).inferred(),
            ),
            (None, None) => None,
        });
    }
    steps
}

/// The first other record that a client saw at the offset afterwards.
fn successor(trail: &Trail) -> Option<Step> {
    let own = trail.sightings.iter().position(|it| trail.is_own(it))?;
    let is_other = |it: &&Sighting| Some(it.offset) == trail.offset && Some(it.value) != trail.value;
    let other = trail.sightings[own..].iter().find(is_other)?;
    let how = if other.consumer.is_some() { "served" } else { "acknowledged" };
    let text = format!("record {} was {how} at offset {}{}", other.value, other.offset, by(other.broker));
    Some(Step::new(other.t, "loss", "Offset reused", text))
}

fn final_read(trail: &Trail) -> Option<Step> {
    let value = trail.value?;
    let whole: Vec<_> = trail.finals.iter().filter(|(_, log)| log.extent.is_some()).collect();
    let t = whole.iter().map(|(_, log)| log.t).max()?;
    let mut by_copies = BTreeMap::<_, Vec<_>>::new();
    whole
        .iter()
        .for_each(|(node, FinalLog { copies, .. })| by_copies.entry(copies).or_default().push(**node));
    let places = by_copies.iter().map(|(copies, nodes)| match &copies[..] {
        [] => format!("not on {}", several("broker", nodes)),
        _ => format!("at {} on {}", several("offset", copies), several("broker", nodes)),
    });
    let is_gone =
        by_copies.keys().any(|copies| trail.offset.map_or(copies.is_empty(), |it| !copies.contains(&it)));
    let text = format!("record {value} is {}", list(places));
    Some(Step { is_final: true, ..Step::new(t, if is_gone { "loss" } else { "record" }, "Final read", text) })
}
