//! Phrases that the timeline and the stories share. All of it is plain text.

use std::fmt::Display;

use highwater_history::{Cut, Event, FaultId, FaultKind, Interception, NodeId, Stamp};

use crate::text::is_invisible;

const MAX_LISTED: usize = 16;
const MAX_QUOTED_CHARACTERS: usize = 160;

/// To a tenth of a millisecond, which is finer than any probe.
pub fn seconds(t: Stamp) -> f64 {
    (t / 100_000) as f64 / 1e4
}

pub fn time(t: Stamp) -> String {
    format!("{:.3}s", t as f64 / 1e9)
}

/// Such as `1, 2 and 3`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let mut words: Vec<_> = items.by_ref().take(MAX_LISTED).map(|item| item.to_string()).collect();
    words.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("{more} more")));
    match words.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
        None => "none".to_owned(),
    }
}

/// Such as `broker 1` or `brokers 2 and 3`.
pub fn several(noun: &str, items: &[impl Display]) -> String {
    match items {
        [] => format!("no {noun}"),
        [item] => format!("{noun} {item}"),
        _ => format!("{noun}s {}", list(items)),
    }
}

/// Shortens text from a history, which can be of any length.
pub fn quoted(text: &str) -> String {
    let mut characters = text.chars();
    let shown = |character| if is_invisible(character) { char::REPLACEMENT_CHARACTER } else { character };
    let start: String = characters.by_ref().take(MAX_QUOTED_CHARACTERS).map(shown).collect();
    if characters.next().is_some() { start + "…" } else { start }
}

/// What a fault did to one node or several, as in "broker 1 lost power".
pub fn befell(kind: FaultKind, cut: Option<Cut>) -> &'static str {
    match cut.filter(|_| kind == FaultKind::Partition) {
        None => kind.phrase(),
        Some(Cut::Isolate) => "cut off from nodes and clients",
        Some(Cut::Peers) => "cut off from other nodes",
        Some(Cut::Inbound) => "cut off from what other nodes send",
        Some(Cut::Outbound) => "cut off from sending to other nodes",
        Some(Cut::Replication) => "cut off from other brokers",
        Some(Cut::Controller) => "cut off from the controller",
        Some(Cut::Clients) => "cut off from clients",
    }
}

/// For a fault that the history does not confirm.
pub fn no_effect(kind: FaultKind) -> String {
    format!("{kind} fault, with no effect seen")
}

/// What a request fault did, as in "EndTxn request held, from client 2".
pub fn intercepted(event: &Event) -> Option<(FaultId, NodeId, String)> {
    let Event::Intercepted { id, node, client, api, response, action } = event else { return None };
    let (message, way) = if *response { ("response", "to") } else { ("request", "from") };
    let fate = match action {
        Interception::Drop => "dropped",
        Interception::Hold => "held",
        Interception::Pass => "let through",
    };
    let client = client.map(|client| format!(", {way} client {client}")).unwrap_or_default();
    Some((*id, *node, format!("{} {message} {fate}{client}", quoted(api))))
}

/// Describes an event that a healthy run does not have, and gives the node concerned.
pub fn problem(event: &Event) -> Option<(Option<NodeId>, String)> {
    Some(match event {
        Event::Exited { node, status, .. } => {
            (Some(*node), format!("Node {node} exited: {}", quoted(status)))
        }
        Event::Logged { node, log, .. } => {
            (Some(*node), format!("Node {node} logged: {}", quoted(log.lines().next().unwrap_or_default())))
        }
        Event::MetadataLost { node, committed, log_end } => (
            Some(*node),
            format!("Controller {node} had committed up to {committed}; its log ends at {log_end}"),
        ),
        Event::Corrupt { partition, broker, problem, .. } => {
            (*broker, format!("Corrupt record in partition {partition}: {}", quoted(problem)))
        }
        Event::ForcedElection { partition } => {
            (None, format!("An election was forced in partition {partition}"))
        }
        Event::NoRecovery { problem } => (None, format!("The cluster did not recover: {}", quoted(problem))),
        Event::StepFailed { step, problem } => (None, quoted(&format!("{step}: {problem}"))),
        Event::HarnessError { error } => (None, format!("Highwater itself failed: {}", quoted(error))),
        Event::Unreachable { node, error, .. } => {
            (Some(*node), format!("Broker {node} stopped answering: {}", quoted(error)))
        }
        Event::AppEnded { killed: false, status } if status != "stopped" => {
            (None, format!("The service exited unexpectedly: {}", quoted(status)))
        }
        Event::ControllerUnreadable => {
            (None, "The metadata log is unreadable, so leaders and ISRs are now polled".to_owned())
        }
        _ => return None,
    })
}

pub fn verb(commit: bool) -> &'static str {
    if commit { "commit" } else { "abort" }
}
