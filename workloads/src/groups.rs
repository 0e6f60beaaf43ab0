//! The `group` workload: members that come and go, commit what they have read, and are sent back to read it again.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::future::{Either, select};
use highwater_admin::AdminClient;
use highwater_history::{ClientId, Coordinated, Event, Extra, Offset, Partition, Suspect, Value};
use highwater_interfaces::{ConsumerReport, Member, Offsets, RECREATED_SUFFIX, Topics};

use crate::context::WorkloadContext;
use crate::readers::{reads_committed, record_reports};
use crate::requests::coordinator_candidates;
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
pub const RECREATED: Group = Group { suffix: RECREATED_SUFFIX, strategy: Some("range") };
pub const ALL: &[Group] = &[EAGER, COOPERATIVE, NEXT_GENERATION, REPLAYING];

impl Group {
    pub fn name(self, plan: &WorkloadPlan) -> String {
        format!("{}{}", plan.name, self.suffix)
    }
}

/// One for each protocol that the target has.
pub fn steady_groups(has_kip_848: bool) -> Vec<Group> {
    [EAGER, COOPERATIVE].into_iter().chain(has_kip_848.then_some(NEXT_GENERATION)).collect()
}

pub struct GroupMember {
    pub client: ClientId,
    pub consumer: Box<dyn Member>,
    group: Group,
    /// How far it has read each partition that it still has.
    pub positions: Offsets,
    committed: Offsets,
    /// It has a `group.instance.id`, and has yet to be assigned a partition.
    is_new_static: bool,
    /// A late request of its predecessor has taken its `group.instance.id` back, so it is of no more use.
    pub is_fenced: bool,
}

impl GroupMember {
    /// Under `static-members`, it takes the place of the last member with this `seat`.
    pub fn join(ctx: &WorkloadContext, group: Group, seat: Option<usize>) -> Result<Self> {
        Self::join_as(ctx, ctx.new_client(), group, seat, &ctx.topics.first_only())
    }

    pub fn join_as(
        ctx: &WorkloadContext,
        client: ClientId,
        group: Group,
        seat: Option<usize>,
        topics: &Topics,
    ) -> Result<Self> {
        let mut settings = client_settings::member(ctx.plan, ctx.timeouts, client, group);
        // Under KIP-848, the successor of a static member that crashed is refused until that one's session is over.
        let seat = seat.filter(|_| ctx.plan.has(Extra::StaticMembers) && group.strategy.is_some());
        settings.extend(seat.map(|seat| ("group.instance.id".to_owned(), format!("seat-{seat}"))));
        let consumer = ctx.world.clients.member(topics, &settings)?;
        ctx.record(Event::Consumer {
            client,
            read_committed: reads_committed(&settings),
            group: Some(group.name(ctx.plan)),
        });
        let (positions, committed) = Default::default();
        Ok(Self {
            client,
            consumer,
            group,
            positions,
            committed,
            is_new_static: seat.is_some(),
            is_fenced: false,
        })
    }

    /// The records of partitions that it still has.
    pub async fn poll(&mut self, ctx: &WorkloadContext<'_>) -> Vec<(Partition, Value)> {
        let reports = self.consumer.poll(ctx.timeouts.session_timeout / 5).await;
        let revoked = |report: &ConsumerReport| {
            if let ConsumerReport::Revoked(them) = report { them.clone() } else { Vec::new() }
        };
        let revoked: Vec<_> = reports.iter().flat_map(revoked).collect();
        reports.iter().for_each(|report| self.follow_static_membership(ctx, report));
        let mut records = Vec::new();
        record_reports(ctx, self.client, reports, |partition, offset, value| {
            self.positions.insert(partition, offset + 1);
            records.push((partition, value));
        });
        self.positions.retain(|partition, _| !revoked.contains(partition));
        records.retain(|(partition, _)| !revoked.contains(partition));
        records
    }

    fn follow_static_membership(&mut self, ctx: &WorkloadContext, report: &ConsumerReport) {
        match report {
            ConsumerReport::Assigned(partitions) if self.is_new_static && !partitions.is_empty() => {
                self.is_new_static = false;
                ctx.did(Extra::StaticMembers);
            }
            ConsumerReport::Error(error)
                if ctx.plan.has(Extra::StaticMembers) && self.group.strategy.is_some() =>
            {
                self.is_fenced |= error.to_ascii_lowercase().contains("fenced")
            }
            _ => {}
        }
    }

    pub async fn close(self, ctx: &WorkloadContext<'_>, crashed: bool) {
        ctx.record(Event::Closed { client: self.client, crashed });
        if !crashed {
            ctx.world.clock.within(ctx.timeouts.session_timeout * 4, self.consumer.leave()).await;
        }
    }

    /// A slow machine can take longer over a join than a member lives, so its leaving could be all that stops its group.
    pub fn is_group_stalled(&self, ctx: &WorkloadContext) -> bool {
        let suspect = Suspect::Group { group: self.group.name(ctx.plan) };
        ctx.world.journal.view().stalls.current.contains_key(&suspect)
    }

    /// Its group has yet to commit, for the first time or after a stall.
    fn is_awaited(&self, ctx: &WorkloadContext) -> bool {
        ctx.world.journal.view().groups[&self.group.name(ctx.plan)].commits == 0 || self.is_group_stalled(ctx)
    }

    /// Reads for a moment, and then commits if it has got further.
    pub async fn read_and_commit(&mut self, ctx: &WorkloadContext<'_>) {
        let clock = &ctx.world.clock;
        let commit_at = clock.now() + ctx.timeouts.session_timeout / 3;
        while clock.now() < commit_at {
            self.poll(ctx).await;
            clock.sleep(ctx.timeouts.session_timeout / 20).await;
        }
        if !self.positions.is_empty() && self.positions != self.committed {
            self.committed.clone_from(&self.positions);
            ctx.record(commit_event(self.client, self.group.name(ctx.plan), &self.committed, false));
            let error = self.consumer.commit(self.committed.clone()).await.err();
            ctx.record(Event::OffsetCommitted { client: self.client, error });
        }
    }

    /// Reads and commits for this long, and then while it is awaited. True if it was told to crash first.
    async fn consume(&mut self, ctx: &WorkloadContext<'_>, length: Duration) -> bool {
        let clock = &ctx.world.clock;
        let work = async {
            let end = clock.now() + length;
            while !self.is_fenced && (clock.now() < end || self.is_awaited(ctx)) {
                self.read_and_commit(ctx).await;
            }
        };
        matches!(select(ctx.crash_signal().next(), pin!(work)).await, Either::Left(_))
    }
}

/// Runs one member of a group after another, with pauses between them.
pub async fn join_and_leave(ctx: &WorkloadContext<'_>, group: Group, seat: usize) -> Result<()> {
    loop {
        let mut member = GroupMember::join(ctx, group, Some(seat))?;
        let crashed = member.consume(ctx, ctx.random_duration(4, 14)).await || ctx.one_in(3);
        member.close(ctx, crashed).await;
        ctx.world.clock.sleep(ctx.random_duration(0, 2)).await;
    }
}

/// A lone member reads for a while and leaves. The group is then reset, as Kafka's tool would do it.
pub async fn replay(ctx: &WorkloadContext<'_>) -> Result<()> {
    let (world, operator, group) = (ctx.world, ctx.new_client(), REPLAYING.name(ctx.plan));
    let mut starts: Offsets = ctx.topics.partitions_of(0).map(|partition| (partition, 0)).collect();
    loop {
        let mut member = GroupMember::join(ctx, REPLAYING, None)?;
        let crashed = member.consume(ctx, ctx.random_duration(2, 3)).await;
        // Never below an earlier reset, so that a late copy of that one cannot skip anything.
        for (partition, position) in &member.positions {
            starts.entry(*partition).and_modify(|start| *start = (position - REPLAYED_RECORDS).max(*start));
        }
        member.close(ctx, crashed).await;
        'reset: loop {
            for node in coordinator_candidates(world, Coordinated::Groups) {
                ctx.record(commit_event(operator, group.clone(), &starts, true));
                let answer = AdminClient::of(world, node).commit_offsets(&group, &ctx.topics, &starts).await;
                let error = answer.err().map(|error| error.to_string());
                let is_done = error.is_none();
                ctx.record(Event::OffsetCommitted { client: operator, error });
                if is_done {
                    break 'reset;
                }
            }
            world.clock.sleep(ctx.timeouts.session_timeout / 2).await;
        }
        world.clock.sleep(ctx.random_duration(2, 5)).await;
    }
}

fn commit_event(client: ClientId, group: String, offsets: &Offsets, reset: bool) -> Event {
    Event::OffsetCommit { client, group, offsets: Vec::from_iter(offsets.clone()), reset }
}
