//! The replicas' logs side by side around an example's offset, before and after.
//!
//! Only the final read lists what a replica holds. Before it, a cell is seen if that broker acknowledged or served
//! the record, and inferred if its log end was above the offset.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use highwater_checker::Cause;
use highwater_history::{NodeId, Offset, Stamp, Value};
use maud::{Markup, html};

use super::blame::{Blame, authorship};
use super::scene::{Probe, Probes};
use super::trail::{FinalLog, Trail};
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

pub fn html(trail: &Trail, blame: Option<&Blame>) -> Markup {
    let Some(offsets) = trail.nearby() else { return Markup::default() };
    let earlier = match blame {
        Some(Blame { election, fault, .. }) => {
            // A power loss empties the log itself, so the last look at it whole comes before the fault.
            let is_unflushed = trail.cause == Some(Cause::UnflushedLeader);
            match fault.filter(|fault| is_unflushed && !fault.probes.log_ends.is_empty()) {
                Some(fault) => earlier(trail, &offsets, "Before the power loss", &fault.probes, election.t),
                None => earlier(trail, &offsets, "Before the election", &election.probes, election.t),
            }
        }
        None => {
            let until = trail.after_read.log_ends.values().map(|probe| probe.t).min().unwrap_or(0);
            earlier(trail, &offsets, "Just after it was read", &trail.after_read, until)
        }
    };
    let columns: Vec<_> =
        trail.finals.iter().map(|(node, log)| final_column(trail, *node, log, &offsets)).collect();
    let last = table(trail, &offsets, "In the final read", "after every fault was healed", &columns);
    html! {
        @if !(earlier.0.is_empty() && last.0.is_empty()) { div {
            h3 { "The replicas’ logs" }
            div.logs { (earlier) (last) }
            p.key {
                "Each cell is a record’s number. " span.cell.inferred { "≈ #7" } " is inferred from a log end above "
                "that offset; any other was acknowledged, served or read there. " span.cell.absent { "–" }
                " is past the log end, and " span.cell.unknown { "?" } " is not in the history."
            }
        } }
    }
}

/// The logs as `probes` and the sightings before `until` show them.
fn earlier(
    trail: &Trail,
    offsets: &RangeInclusive<Offset>,
    title: &str,
    probes: &Probes,
    until: Stamp,
) -> Markup {
    let sent = trail.sent.map_or(0, |sent| sent.t);
    // A deposed leader can acknowledge the record after the election.
    let own = trail.sightings.iter().find(|it| trail.is_own(it));
    let (until, author) = (own.map_or(until, |own| own.t.max(until)), own.and_then(|own| own.broker));
    // A log that is still in an earlier epoch may hold other records at these offsets.
    let written_in = authorship(trail).map(|(epoch, _)| epoch);
    let was_taken = authorship(trail).is_some_and(|(epoch, leader)| trail.offset_was_taken(epoch, leader));
    let can_hold = |value| !(was_taken && Some(value) == trail.value);
    let in_step = |end: &Probe| end.epoch.is_none() || end.epoch >= written_in;
    let cell = |node: NodeId, offset: Offset| {
        let seen = || trail.sightings.iter().filter(|it| it.offset == offset && it.t <= until);
        let held = seen().find(|it| trail.is_own(it)).or(seen().rfind(|it| it.broker == author));
        let held = held.or(seen().next_back()).map(|it| it.value);
        let mut by_node = seen().filter(|it| it.broker == Some(node));
        let own_word = by_node.clone().find(|it| Some(it.value) == held).or(by_node.next_back());
        match (own_word, probes.log_ends.get(&node), held) {
            (Some(sighting), ..) => Cell::Seen(sighting.value),
            // A log can have grown since an answer from before the send.
            (_, Some(end), _) if end.t < sent && end.offset <= offset => Cell::Unknown,
            (_, Some(end), _) if end.offset <= offset => Cell::Absent,
            (_, Some(end), Some(value))
                if can_hold(value) && in_step(end) && (end.t > sent || Some(offset) < trail.offset) =>
            {
                Cell::Inferred(value)
            }
            _ => Cell::Unknown,
        }
    };
    let nodes: BTreeSet<_> = probes.log_ends.keys().chain(trail.finals.keys()).copied().collect();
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
    table(trail, offsets, title, watermark.as_deref().unwrap_or("no high watermark was seen"), &columns)
}

fn final_column(trail: &Trail, node: NodeId, log: &FinalLog, offsets: &RangeInclusive<Offset>) -> Column {
    let cell = |offset| match (log.records.get(&offset), &log.extent) {
        (Some((value, _)), _) => Cell::Seen(*value),
        (None, Some(extent)) if offset >= extent.end => Cell::Absent,
        (None, _) => trail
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
    trail: &Trail,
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
                tr class=[(Some(offset) == trail.offset).then_some("here")] {
                    th scope="row" { (offset) }
                    @for column in columns { (cell_html(&column.cells[row], offset, trail)) }
                }
            }
        } }
    }
}

fn cell_html(cell: &Cell, offset: Offset, trail: &Trail) -> Markup {
    let is_own = |value| trail.value == Some(value);
    let replaces_own = |value| trail.value.is_some() && !is_own(value) && trail.offset == Some(offset);
    html! {
        @match *cell {
            Cell::Seen(value) => td.cell.own[is_own(value)].usurper[replaces_own(value)] { "#" (value) },
            Cell::Inferred(value) => td.cell.inferred.own[is_own(value)].usurper[replaces_own(value)] { "≈ #" (value) },
            Cell::Marker(verb) => td.cell { (verb) },
            Cell::Absent => td.cell.absent { "–" },
            Cell::Unknown => td.cell.unknown { "?" },
        }
    }
}
