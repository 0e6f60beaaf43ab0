//! The `share` workload: members of one share group accept most records, and release some to get them again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use highwater_history::{ClientId, Event, Offset, Partition};
use highwater_interfaces::{Consumed, ConsumerReport, Sharer, View};

use crate::crew::Crew;
use crate::probes::share_group;
use crate::readers::record_reports;
use crate::{client_settings, payload};

const RELEASE_ODDS: u32 = 10;

#[derive(Default)]
pub struct Sharers {
    /// The offsets that some member has asked to accept.
    accepted: RefCell<BTreeMap<Partition, BTreeSet<Offset>>>,
}

impl Sharers {
    /// Keeps one seat filled. A member leaves after a while, unless the run is ending.
    pub async fn come_and_go(&self, crew: &Crew<'_>) -> Result<()> {
        let clock = &crew.world.clock;
        loop {
            let client = crew.new_client();
            let settings = client_settings::sharer(crew.plan, crew.pace, client);
            let mut sharer = crew.world.clients.sharer(&crew.topics, &settings)?;
            crew.record(Event::Sharer { client });
            let leaves_at = clock.now() + crew.sessions(6, 14);
            while clock.now() < leaves_at || crew.is_winding_down.get() {
                self.take_turn(crew, client, &mut *sharer).await;
            }
            crew.record(Event::Closed { client, crashed: false });
            clock.within(crew.pace.session_timeout * 4, sharer.leave()).await;
        }
    }

    async fn take_turn(&self, crew: &Crew<'_>, client: ClientId, sharer: &mut dyn Sharer) {
        let reports = sharer.poll(crew.pace.session_timeout / 5).await;
        let (shared, others): (Vec<_>, _) =
            reports.into_iter().partition(|report| matches!(report, ConsumerReport::Shared { .. }));
        record_reports(crew, client, others, |_, _, _| ());
        if shared.is_empty() {
            return;
        }
        let (mut records, mut released) = (Vec::new(), Vec::new());
        for report in shared {
            let ConsumerReport::Shared { record: Consumed { partition, offset, payload, .. }, delivery } =
                report
            else {
                continue;
            };
            match payload::read(&payload, crew.plan) {
                Some(Ok(value)) => records.push((partition, offset, value, delivery)),
                Some(Err(problem)) => {
                    crew.record(Event::Corrupt { partition, offset: Some(offset), broker: None, problem })
                }
                None => {}
            }
            // Only once, so that it stays far from the limit on deliveries.
            if delivery == 1 && crew.one_in(RELEASE_ODDS) {
                released.push((partition, offset));
            } else {
                self.accepted.borrow_mut().entry(partition).or_default().insert(offset);
            }
        }
        crew.record(Event::Shared { client, records });
        crew.record(Event::ShareAck { client, released: released.clone() });
        let error = sharer.acknowledge(released).await.err();
        crew.record(Event::ShareAcked { client, error });
    }

    /// Waits, though not for ever, until every record has been accepted, and then for any to come again.
    pub async fn drain(&self, crew: &Crew<'_>) {
        let (world, since) = (crew.world, crew.world.journal.stamp());
        let is_done = |view: &View| {
            view.partitions.iter().all(|(partition, known)| {
                let accepted = self.accepted.borrow().get(partition).map_or(0, BTreeSet::len);
                known.high_watermark_since(since).is_some_and(|end| accepted as Offset >= end)
            })
        };
        world.until(crew.pace.patience, is_done).await;
        world.clock.sleep(crew.pace.session_timeout).await;
        share_group::ask_for_starts(world, crew.plan).await;
    }
}
