//! Why a consumer may start again at the beginning of a log.

use std::collections::BTreeSet;

use highwater_history::{ClientId, Epoch, Partition};

use super::Judge;
use super::ruling::{Allowed, Outcome, Ruling};
use crate::anomalies::{Anomaly, Jump, Subject, first_skipped};
use crate::cluster::leadership::SEARCH_LIMIT;
use crate::facts::RunFacts;
use crate::facts::clients::Restart;
use crate::facts::records::RecordId;
use crate::findings::time;
use crate::{Blame, Cause, Kind};

const REPEATED_LOOKUP: &str = "It restarted from the beginning of the log after a leader change, although no broker \
    had rejected its offset. librdkafka does this if an election happens while it is looking up the log start offset.";
const OFFSET_RESET: &str = "A former leader can still believe that it leads, and reject the group's offset as out of \
    range. Under auto.offset.reset=earliest the member then starts over. auto.offset.reset=error prevents this.";

/// The elections that have already been used to explain a consumer's rewind. Each can explain one.
#[derive(Default)]
pub struct UsedLookups(BTreeSet<(ClientId, Partition, Epoch)>);

/// If the leader changes while librdkafka looks up a log's start offset, it asks the new leader. When the first request
/// ends, it asks once more and seeks there, however far it has read by then (`rd_kafka_toppar_handle_Offset`).
pub fn repeated_lookup<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Jump(jump @ &Jump { client, partition, to, at, last_moved, .. }) = anomaly.subject else {
        return None;
    };
    let (facts, clients) = (judge.facts, &judge.facts.clients);
    let is_at_start = || first_skipped(facts, client, partition, 0..to.offset).is_none();
    let was_refused = !clients.resets(client, partition, last_moved, at).is_empty();
    if !facts.has_built_in_client() || !jump.goes_back() || was_refused || !is_at_start() {
        return None;
    }
    // The lookup was in flight from when the consumer was opened or reset until it was next given a record.
    let opened_at = clients.opened_at.get(&client).copied().unwrap_or(0);
    let asked = clients.resets(client, partition, 0, last_moved).last().copied().unwrap_or(opened_at);
    let elections = facts.cluster.leadership(partition).terms_between((0, Epoch::MAX), last_moved);
    let mut overtaking = (elections.iter().rev().take(SEARCH_LIMIT))
        .take_while(|term| facts.cluster.disturbances.recovery_after(term.seen_at) > asked);
    overtaking.find(|term| judge.lookups.0.insert((client, partition, *term.epochs.start())))?;
    Some(Ruling::new(Allowed::Always, Blame::Client, REPEATED_LOOKUP).because(Cause::RepeatedLookup).into())
}

/// A member reread this input's partition from its start, while a former leader of it was out of the ISR.
pub fn reset_by_former_leader<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Output { input, outputs, .. } = anomaly.subject else { return None };
    let (facts, partition) =
        (judge.facts, anomaly.partition.filter(|_| anomaly.kind == Kind::DuplicateOutput)?);
    let mut restarts = restarts_between(facts, input, outputs).iter().rev().take(SEARCH_LIMIT);
    let (at, broker) = restarts.find_map(|Restart { refused_after, at, .. }| {
        Some((time(*at), facts.cluster.leadership(partition).former_leader_out_of_isr(*refused_after, *at)?))
    })?;
    let why = format!(
        "At {at} a member read partition {partition} from its start, after broker {broker} had lost the leadership and \
         left the ISR. {OFFSET_RESET}"
    );
    Some(Ruling::new(Allowed::UnderKafka, Blame::Broker, why).because(Cause::OffsetReset).into())
}

/// The times that a member started over between the sends of this input's first and last outputs.
pub fn restarts_between<'a>(facts: &'a RunFacts, input: RecordId, outputs: &[RecordId]) -> &'a [Restart] {
    let all = facts.clients.restarts.get(&facts.records[input].partition).map_or(&[][..], Vec::as_slice);
    let before = |output: Option<&RecordId>| {
        output.map_or(0, |id| all.partition_point(|it| it.at < facts.records[*id].sent_at))
    };
    &all[before(outputs.first())..before(outputs.last())]
}
