//! What a leader knows of its followers, and what follows from it: the high watermark and ISR proposals.

use std::ops::Range;

use highwater_wire::ResponseError;
use highwater_wire::kraft::PartitionState;

use super::partition::Partition;
use crate::bug::Bug;
use crate::context::Context;
use crate::image::Image;
use crate::{Action, Step, Time};

pub(super) struct Leadership {
    pub epoch_start: i64,
    pub proposal: Option<Proposal>,
    followers: Vec<Follower>,
    max_lag: Time,
    /// A new leader's high watermark can be stale, so a follower must reach this too before it joins the ISR.
    join_offset: i64,
}

/// An ISR change that the controller has not confirmed. There is at most one at a time.
pub(super) struct Proposal {
    /// Each member with the broker epoch that the leader knows it by, or -1.
    pub isr: Vec<(i32, i64)>,
    /// The controller may elect this replica as soon as it accepts, so it counts as in sync already.
    pub joining: Option<i32>,
    pub needs_sending: bool,
    /// An attempt went unanswered and may still arrive.
    pub in_doubt: bool,
}

struct Follower {
    id: i32,
    /// -1, like `broker_epoch`, until its first fetch in this leader epoch.
    end_offset: i64,
    broker_epoch: i64,
    start_offset: i64,
    last_caught_up: Option<Time>,
    /// The time of its last fetch, and the leader's log end then.
    last_fetch: Option<(Time, i64)>,
}

impl Follower {
    fn is_caught_up(&self, leader_end: i64, now: Time, max_lag: Time) -> bool {
        self.end_offset == leader_end || self.last_caught_up.is_some_and(|then| now - then <= max_lag)
    }

    /// What an earlier process of the follower fetched says nothing about what it has now.
    fn may_join_isr(&self, image: &Image) -> bool {
        let is_current = |epoch| self.broker_epoch == -1 || self.broker_epoch == epoch;
        image.is_active(self.id) && self.last_fetch.is_some() && is_current(image.brokers[&self.id].epoch)
    }
}

impl Leadership {
    pub fn new(ctx: &Context, state: &PartitionState, epoch_start: i64) -> Self {
        let max_lag = ctx.config.millis("replica.lag.time.max.ms");
        let join_offset = if ctx.has_bug(Bug::JoinOnStaleHw) { 0 } else { epoch_start };
        let mut new = Self { epoch_start, proposal: None, followers: Vec::new(), max_lag, join_offset };
        new.add_followers(ctx, state);
        new
    }

    /// Replicas can be added within a leader epoch, but are removed only by a new one.
    pub fn add_followers(&mut self, ctx: &Context, state: &PartitionState) {
        for &id in state.replicas.iter().filter(|id| **id != state.leader) {
            if self.follower(id).is_none() {
                self.followers.push(Follower {
                    id,
                    end_offset: -1,
                    broker_epoch: -1,
                    start_offset: -1,
                    last_caught_up: state.isr.contains(&id).then_some(ctx.now),
                    last_fetch: None,
                });
            }
        }
    }

    fn follower(&self, id: i32) -> Option<&Follower> {
        self.followers.iter().find(|follower| follower.id == id)
    }

    fn joining(&self) -> Option<i32> {
        self.proposal.as_ref()?.joining
    }

    fn has_proposed_without(&self, id: i32) -> bool {
        self.proposal.as_ref().is_some_and(|proposal| proposal.isr.iter().all(|(member, _)| *member != id))
    }
}

impl Partition {
    /// The confirmed ISR and any replica that is proposed to join it.
    pub fn maximal_isr_size(&self) -> usize {
        self.state.isr.len() + usize::from(self.leadership.as_ref().and_then(Leadership::joining).is_some())
    }

    pub fn raise_high_watermark(&mut self, ctx: &Context, image: &Image) {
        let has_enough = self.state.isr.len() >= self.min_isr() || ctx.has_bug(Bug::HwBelowMinIsr);
        let Some(leadership) = self.leadership.as_ref().filter(|_| has_enough) else { return };
        let is_awaited = |follower: &&Follower| match follower.id {
            _ if ctx.has_bug(Bug::EarlyHw) => false,
            id if ctx.has_bug(Bug::IsrShrinksEarly) && leadership.has_proposed_without(id) => false,
            id if self.state.isr.contains(&id) => true,
            id if leadership.joining() == Some(id) => !ctx.has_bug(Bug::IsrExpandsLate),
            _ => {
                follower.is_caught_up(self.log.end_offset(), ctx.now, leadership.max_lag)
                    && follower.may_join_isr(image)
            }
        };
        let ends = leadership.followers.iter().filter(is_awaited).map(|follower| follower.end_offset);
        self.log.high_watermark = ends.fold(self.log.settled_offset(), i64::min).max(self.log.high_watermark);
    }

    /// Whether to accept a fetch that claims to come from this replica.
    pub fn check_follower(
        &self,
        image: &Image,
        id: i32,
        broker_epoch: i64,
        leader_epoch: i32,
    ) -> Result<(), ResponseError> {
        let is_outdated =
            broker_epoch != -1 && image.brokers.get(&id).is_some_and(|known| known.epoch > broker_epoch);
        match self.leadership.as_ref().and_then(|leadership| leadership.follower(id)) {
            None if leader_epoch != -1 => Err(ResponseError::UnknownLeaderEpoch),
            Some(_) if !is_outdated => Ok(()),
            _ => Err(ResponseError::NotLeaderOrFollower),
        }
    }

    /// The lowest log start among the replicas that are alive.
    pub fn low_watermark(&self, image: &Image) -> i64 {
        let followers = self.leadership.iter().flat_map(|leadership| &leadership.followers);
        let alive = followers.filter(|follower| image.is_active(follower.id));
        alive.map(|follower| follower.start_offset).fold(self.log.start_offset(), i64::min)
    }

    /// An in-sync follower in a consumer's rack that has this offset, unless the leader is in that rack itself.
    pub fn follower_in_rack(&self, image: &Image, rack: &str, offset: i64) -> Option<i32> {
        let is_near =
            |id: i32| image.brokers.get(&id).is_some_and(|broker| broker.rack.as_deref() == Some(rack));
        let followers = &self.leadership.as_ref().filter(|_| !is_near(self.state.leader))?.followers;
        let suits = |follower: &&Follower| {
            let has_offset = (follower.start_offset..=follower.end_offset).contains(&offset);
            has_offset && is_near(follower.id) && self.state.isr.contains(&follower.id)
        };
        followers.iter().find(suits).map(|follower| follower.id)
    }

    /// A fetch tells the leader that the follower has these offsets.
    pub fn on_follower_fetch(
        &mut self,
        ctx: &mut Context,
        image: &Image,
        id: i32,
        broker_epoch: i64,
        Range { start, end: offset }: Range<i64>,
    ) {
        let leader_end = self.log.end_offset();
        let mut followers = self.leadership.iter_mut().flat_map(|leadership| &mut leadership.followers);
        let Some(follower) = followers.find(|follower| follower.id == id) else { return };
        follower.start_offset = start;
        let this_fetch = (ctx.now, leader_end);
        let reached =
            [Some(this_fetch), follower.last_fetch].into_iter().flatten().find(|(_, end)| offset >= *end);
        follower.last_caught_up = follower.last_caught_up.max(reached.map(|(time, _)| time));
        (follower.end_offset, follower.broker_epoch, follower.last_fetch) =
            (offset, broker_epoch, Some(this_fetch));
        if self.can_expand_isr(image, id) {
            self.propose(ctx, [&self.state.isr[..], &[id]].concat(), Some(id));
        }
        self.raise_high_watermark(ctx, image);
    }

    pub fn can_expand_isr(&self, image: &Image, id: i32) -> bool {
        let Some(leadership) = self.leadership.as_ref().filter(|leadership| leadership.proposal.is_none())
        else {
            return false;
        };
        let required = self.log.high_watermark.max(leadership.join_offset);
        let is_ready = |follower: &Follower| follower.end_offset >= required && follower.may_join_isr(image);
        !self.state.isr.contains(&id) && leadership.follower(id).is_some_and(is_ready)
    }

    pub fn shrink_isr(&mut self, ctx: &mut Context, image: &Image) {
        self.raise_high_watermark(ctx, image);
        let Some(leadership) = self.leadership.as_ref().filter(|leadership| leadership.proposal.is_none())
        else {
            return;
        };
        let keeps_up =
            |follower: &Follower| follower.is_caught_up(self.log.end_offset(), ctx.now, leadership.max_lag);
        let stays = |id: &i32| leadership.follower(*id).is_none_or(keeps_up);
        if !self.state.isr.iter().all(stays) {
            self.propose(ctx, self.state.isr.iter().copied().filter(stays).collect(), None);
        }
    }

    fn propose(&mut self, ctx: &mut Context, isr: Vec<i32>, joining: Option<i32>) {
        let Some(leadership) = &mut self.leadership else { return };
        let with_epoch =
            |id: &i32| (*id, leadership.follower(*id).map_or(-1, |follower| follower.broker_epoch));
        let members = isr.iter().map(with_epoch).collect();
        leadership.proposal = Some(Proposal { isr: members, joining, needs_sending: true, in_doubt: false });
        let name = &self.log.name;
        ctx.log(format!("{name}: proposing to change the ISR from {:?} to {isr:?}", self.state.isr));
        ctx.act(Action::Step(name.clone(), Step::IsrProposed));
    }
}
