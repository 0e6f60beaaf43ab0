//! Finds out whether a partition takes writes, when a step asks. A client library cannot tell: it hides a refusal
//! behind retries, and may itself be stuck on a former leader.

use std::time::Duration;

use highwater_history::{Acks, ClientId, Event, NodeId, Partition};
use highwater_wire::batch::BatchBuilder;

use crate::crew::Crew;
use crate::payload;
use crate::raw_write::{Trouble, open_writer, produce, sent_event};
use crate::requests::leader_of;

/// Lets the workload's own producers get records in between.
const PAUSE: Duration = Duration::from_millis(10);
const NO_TIMESTAMP: i64 = -1;

pub async fn obey_orders(crew: &Crew<'_>) {
    let journal = &crew.world.journal;
    loop {
        journal.until(|view| view.writes_ordered.is_some()).await;
        let Some(order @ (_, partition, count)) = journal.view().writes_ordered else { continue };
        // A step that timed out may have been followed by another.
        let is_current = || journal.view().writes_ordered == Some(order) && !crew.is_winding_down.get();
        let refusal = write(crew, partition, count, &is_current).await;
        if is_current() {
            crew.record(Event::WritesTried { partition, refusal: refusal.map(str::to_owned) });
        } else if crew.is_winding_down.get() {
            return;
        }
    }
}

/// Returns why the partition takes no writes, if so.
async fn write(
    crew: &Crew<'_>,
    partition: Partition,
    mut count: u64,
    go_on: &dyn Fn() -> bool,
) -> Option<&'static str> {
    let acks = if crew.plan.acks.contains(&Acks::All) { Acks::All } else { Acks::Leader };
    let (mut client, mut refusal) = (None, None);
    while count > 0 && refusal.is_none() && go_on() {
        let Some(leader) = leader_of(crew.world, partition) else {
            refusal = Some("no leader");
            break;
        };
        let writer = *client.get_or_insert_with(|| open_writer(crew, acks));
        match write_one(crew, writer, acks, partition, leader).await {
            Ok(()) => count -= 1,
            Err(trouble) => {
                refusal = matches!(trouble, Trouble::TooFewReplicas).then_some("too few in-sync replicas");
                crew.record(Event::Closed { client: writer, crashed: false });
                client = None;
            }
        }
        crew.world.clock.sleep(PAUSE).await;
    }
    client.into_iter().for_each(|client| crew.record(Event::Closed { client, crashed: false }));
    refusal
}

async fn write_one(
    crew: &Crew<'_>,
    client: ClientId,
    acks: Acks,
    partition: Partition,
    leader: NodeId,
) -> Result<(), Trouble> {
    let (value, mut bytes) = (crew.new_value(), Vec::new());
    payload::encode(&mut bytes, crew.label(), partition, value, crew.plan.record_size as usize);
    crew.record(Event::send(client, partition, value));
    let mut batch = BatchBuilder::new(NO_TIMESTAMP);
    batch.push(None, Some(&bytes));
    let answer = produce(crew, acks, (partition, leader), batch).await;
    crew.record(sent_event(value, leader, answer.as_ref().copied()));
    answer.map(drop)
}
