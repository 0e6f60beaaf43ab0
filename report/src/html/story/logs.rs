//! The replicas' logs side by side around an example's offset, before and after.
//!
//! Only the final read lists what a replica holds. Before it, a cell is seen if that broker acknowledged or served
//! the record, and inferred if its log end was above the offset.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use highwater_checker::Cause;
use highwater_history::{NodeId, Offset, Stamp, Value};
use maud::{Markup, html};

use super::cluster_state::{Probe, Probes};
use super::evidence::{Evidence, FinalLog};
use super::loss_cause::{LossCause, written_under};
use crate::html::words::{time, verb};

enum Cell {
    Seen(Value),
    Inferred(Value),
    Marker(&'static str),
    Absent,
    Unknown,
}

struct Column {
    node: NodeId,
    /// The lines under its heading.
    notes: Markup,
    cells: Vec<Cell>,
}

pub fn html(evidence: &Evidence, loss_cause: Option<&LossCause>) -> Markup {
    let Some(offsets) = evidence.nearby() else { return Markup::default() };
    let earlier = match loss_cause {
        Some(LossCause { election, fault, .. }) => {
            // A power loss empties the log itself, so the last probe of the whole log is the one before the fault.
            let is_unflushed = evidence.cause == Some(Cause::UnflushedLeader);
            match fault.filter(|fault| is_unflushed && !fault.probes.log_ends.is_empty()) {
                Some(fault) => {
                    earlier(evidence, &offsets, "Before the power loss", &fault.probes, election.t)
                }
                None => earlier(evidence, &offsets, "Before the election", &election.probes, election.t),
            }
        }
        None => {
            let until = evidence.after_read.log_ends.values().map(|probe| probe.t).min().unwrap_or(0);
            earlier(evidence, &offsets, "Just after it was read", &evidence.after_read, until)
        }
    };
    let columns: Vec<_> =
        evidence.finals.iter().map(|(node, log)| final_column(evidence, *node, log, &offsets)).collect();
    let last = table(evidence, &offsets, "In the final read", "after every fault was healed", &columns);
    html! {
        @if !(earlier.0.is_empty() && last.0.is_empty()) { div {
            h3 { "The replicas’ logs" }
            div.logs { (earlier) (last) }
            p.key {
                "Each cell is a record’s number. " span.cell.inferred { "≈ #7" }
                " is inferred from a log end above that offset; any other was acknowledged, served or read there. "
                span.cell.absent { "–" } " is past the log end, and "
                span.cell.unknown { "?" } " is not in the history."
            }
        } }
    }
}

/// The logs as `probes` and the observations before `until` show them.
fn earlier(
    evidence: &Evidence,
    offsets: &RangeInclusive<Offset>,
    title: &str,
    probes: &Probes,
    until: Stamp,
) -> Markup {
    let sent = evidence.sent.map_or(0, |sent| sent.t);
    // A former leader can acknowledge the record after the election.
    let own = evidence.observations.iter().find(|it| evidence.is_own(it));
    let (until, written_by) = (own.map_or(until, |own| own.t.max(until)), own.and_then(|own| own.broker));
    // A log that is still in an earlier epoch may hold other records at these offsets.
    let written_in = written_under(evidence).map(|(epoch, _)| epoch);
    let was_taken =
        written_under(evidence).is_some_and(|(epoch, leader)| evidence.offset_was_taken(epoch, leader));
    let can_hold = |value| !(was_taken && Some(value) == evidence.value);
    let is_current = |end: &Probe| end.epoch.is_none() || end.epoch >= written_in;
    let cell = |node: NodeId, offset: Offset| {
        let seen = || evidence.observations.iter().filter(|it| it.offset == offset && it.t <= until);
        let held = seen().find(|it| evidence.is_own(it)).or(seen().rfind(|it| it.broker == written_by));
        let held = held.or(seen().next_back()).map(|it| it.value);
        let mut by_node = seen().filter(|it| it.broker == Some(node));
        let from_node = by_node.clone().find(|it| Some(it.value) == held).or(by_node.next_back());
        match (from_node, probes.log_ends.get(&node), held) {
            (Some(observation), ..) => Cell::Seen(observation.value),
            // A log can have grown since a probe from before the send.
            (_, Some(end), _) if end.t < sent && end.offset <= offset => Cell::Unknown,
            (_, Some(end), _) if end.offset <= offset => Cell::Absent,
            (_, Some(end), Some(value))
                if can_hold(value) && is_current(end) && (end.t > sent || Some(offset) < evidence.offset) =>
            {
                Cell::Inferred(value)
            }
            _ => Cell::Unknown,
        }
    };
    let nodes: BTreeSet<_> = probes.log_ends.keys().chain(evidence.finals.keys()).copied().collect();
    let column = |node: NodeId| Column {
        node,
        notes: match probes.log_ends.get(&node) {
            Some(end) => html! { "end " (end.offset) br; "at " (time(end.t)) },
            None => html! { "no answer" },
        },
        cells: offsets.clone().map(|offset| cell(node, offset)).collect(),
    };
    let columns: Vec<_> = nodes.into_iter().filter(|_| !probes.log_ends.is_empty()).map(column).collect();
    let watermark = probes.high_watermark.map(|it| format!("high watermark {} at {}", it.offset, time(it.t)));
    table(evidence, offsets, title, watermark.as_deref().unwrap_or("no high watermark was seen"), &columns)
}

fn final_column(
    evidence: &Evidence,
    node: NodeId,
    log: &FinalLog,
    offsets: &RangeInclusive<Offset>,
) -> Column {
    let cell = |offset| match (log.records.get(&offset), &log.extent) {
        (Some((value, _)), _) => Cell::Seen(*value),
        (None, Some(extent)) if offset >= extent.end => Cell::Absent,
        (None, _) => evidence
            .markers
            .get(&offset)
            .filter(|_| log.leader)
            .map_or(Cell::Unknown, |it| Cell::Marker(verb(*it))),
    };
    let end = log.extent.as_ref().map_or("read in part".to_owned(), |extent| format!("end {}", extent.end));
    let notes = html! { (end) br; @if log.leader { "leader" } @else { "follower" } };
    Column { node, notes, cells: offsets.clone().map(cell).collect() }
}

fn table(
    evidence: &Evidence,
    offsets: &RangeInclusive<Offset>,
    title: &str,
    note: &str,
    columns: &[Column],
) -> Markup {
    html! {
        @if !columns.is_empty() { table {
            caption { (title) small { (note) } }
            tr {
                th scope="col" { "Offset" }
                @for column in columns { th scope="col" { "Broker " (column.node) small { (column.notes) } } }
            }
            @for (row, offset) in offsets.clone().enumerate() {
                tr class=[(Some(offset) == evidence.offset).then_some("here")] {
                    th scope="row" { (offset) }
                    @for column in columns { (cell_html(&column.cells[row], offset, evidence)) }
                }
            }
        } }
    }
}

fn cell_html(cell: &Cell, offset: Offset, evidence: &Evidence) -> Markup {
    let is_own = |value| evidence.value == Some(value);
    let replaces_own = |value| evidence.value.is_some() && !is_own(value) && evidence.offset == Some(offset);
    html! {
        @match *cell {
            Cell::Seen(value) => td.cell.own[is_own(value)].replaced[replaces_own(value)] { "#" (value) },
            Cell::Inferred(value) => {
                td.cell.inferred.own[is_own(value)].replaced[replaces_own(value)] { "≈ #" (value) }
            },
            Cell::Marker(verb) => td.cell { (verb) },
            Cell::Absent => td.cell.absent { "–" },
            Cell::Unknown => td.cell.unknown { "?" },
        }
    }
}
