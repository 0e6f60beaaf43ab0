//! The `group` workload: members that come and go, commit what they have read, and are sent back to read it again.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::future::{Either, select};
use highwater_history::{ClientId, Coordinated, Event, Offset, Partition, Value};
use highwater_interfaces::{ConsumerReport, Member, Offsets};

use crate::crew::Crew;
use crate::readers::{reads_committed, record_reports};
use crate::requests::{commit_offsets, coordinator_candidates};
use crate::{WorkloadPlan, client_settings};

/// How far a reset goes back.
const REPLAYED_RECORDS: Offset = 100;

#[derive(Clone, Copy)]
pub struct Group {
    pub suffix: &'static str,
    /// None for KIP-848, where the broker assigns.
    pub strategy: Option<&'static str>,
}

pub const EAGER: Group = Group { suffix: "-eager", strategy: Some("range") };
const COOPERATIVE: Group = Group { suffix: "-cooperative", strategy: Some("cooperative-sticky") };
const NEXT_GENERATION: Group = Group { suffix: "-kip-848", strategy: None };
pub const REPLAYING: Group = Group { suffix: "-replaying", strategy: Some("range") };
pub const ALL: &[Group] = &[EAGER, COOPERATIVE, NEXT_GENERATION, REPLAYING];

impl Group {
    pub fn name(self, plan: &WorkloadPlan) -> String {
        format!("{}{}", plan.name, self.suffix)
    }
}

/// One for each protocol that the target has.
pub fn lasting_groups(has_kip_848: bool) -> Vec<Group> {
    [EAGER, COOPERATIVE].into_iter().chain(has_kip_848.then_some(NEXT_GENERATION)).collect()
}

pub struct Seat {
    pub client: ClientId,
    pub member: Box<dyn Member>,
    group: Group,
    /// How far it has read each partition that it still has.
    pub positions: Offsets,
}

impl Seat {
    pub fn take(crew: &Crew, group: Group) -> Result<Self> {
        let client = crew.new_client();
        let settings = client_settings::member(crew.plan, crew.pace, client, group);
        let member = crew.world.clients.member(&crew.topics.first_only(), &settings)?;
        crew.record(Event::Consumer {
            client,
            read_committed: reads_committed(&settings),
            group: Some(group.name(crew.plan)),
        });
        Ok(Self { client, member, group, positions: Offsets::new() })
    }

    /// The records of partitions that it still has.
    pub async fn poll(&mut self, crew: &Crew<'_>) -> Vec<(Partition, Value)> {
        let reports = self.member.poll(crew.pace.session_timeout / 5).await;
        let revoked = |report: &ConsumerReport| {
            if let ConsumerReport::Revoked(them) = report { them.clone() } else { Vec::new() }
        };
        let revoked: Vec<_> = reports.iter().flat_map(revoked).collect();
        let mut records = Vec::new();
        record_reports(crew, self.client, reports, |partition, offset, value| {
            self.positions.insert(partition, offset + 1);
            records.push((partition, value));
        });
        self.positions.retain(|partition, _| !revoked.contains(partition));
        records.retain(|(partition, _)| !revoked.contains(partition));
        records
    }

    pub async fn give_up(self, crew: &Crew<'_>, crashed: bool) {
        crew.record(Event::Closed { client: self.client, crashed });
        if !crashed {
            crew.world.clock.within(crew.pace.session_timeout * 4, self.member.leave()).await;
        }
    }

    /// Reads and commits for this long. True if it was told to crash first.
    async fn consume(&mut self, crew: &Crew<'_>, length: Duration) -> bool {
        let clock = &crew.world.clock;
        let work = async {
            let (end, mut committed) = (clock.now() + length, Offsets::new());
            while clock.now() < end {
                let commit_at = clock.now() + crew.pace.session_timeout / 3;
                while clock.now() < commit_at {
                    self.poll(crew).await;
                    clock.sleep(crew.pace.session_timeout / 20).await;
                }
                if !self.positions.is_empty() && self.positions != committed {
                    committed.clone_from(&self.positions);
                    crew.record(commit_event(self.client, self.group.name(crew.plan), &committed, false));
                    let error = self.member.commit(committed.clone()).await.err();
                    crew.record(Event::OffsetCommitted { client: self.client, error });
                }
            }
        };
        matches!(select(crew.mortal().next(), pin!(work)).await, Either::Left(_))
    }
}

/// Keeps one seat of a group filled, with pauses.
pub async fn come_and_go(crew: &Crew<'_>, group: Group) -> Result<()> {
    loop {
        let mut seat = Seat::take(crew, group)?;
        let crashed = seat.consume(crew, crew.sessions(4, 14)).await || crew.one_in(3);
        seat.give_up(crew, crashed).await;
        crew.world.clock.sleep(crew.sessions(0, 2)).await;
    }
}

/// A lone member reads for a while and leaves. The group is then reset, as Kafka's tool would do it.
pub async fn replay(crew: &Crew<'_>) -> Result<()> {
    let (world, operator) = (crew.world, crew.new_client());
    let mut starts: Offsets = crew.topics.partitions_of(0).map(|partition| (partition, 0)).collect();
    loop {
        let mut seat = Seat::take(crew, REPLAYING)?;
        let crashed = seat.consume(crew, crew.sessions(2, 3)).await;
        // Never below an earlier reset, so that a late copy of that one cannot skip anything.
        for (partition, position) in &seat.positions {
            starts.entry(*partition).and_modify(|start| *start = (position - REPLAYED_RECORDS).max(*start));
        }
        seat.give_up(crew, crashed).await;
        'reset: loop {
            for node in coordinator_candidates(world, Coordinated::Groups) {
                crew.record(commit_event(operator, REPLAYING.name(crew.plan), &starts, true));
                let error = commit_offsets(world, node, REPLAYING.name(crew.plan), &starts)
                    .await
                    .err()
                    .map(|error| error.to_string());
                let is_done = error.is_none();
                crew.record(Event::OffsetCommitted { client: operator, error });
                if is_done {
                    break 'reset;
                }
            }
            world.clock.sleep(crew.pace.session_timeout / 2).await;
        }
        world.clock.sleep(crew.sessions(2, 5)).await;
    }
}

fn commit_event(client: ClientId, group: String, offsets: &Offsets, reset: bool) -> Event {
    Event::OffsetCommit { client, group, offsets: Vec::from_iter(offsets.clone()), reset }
}
