//! Shards: the partitions of an internal topic that this broker leads, with the coordinator's state for each.
//!
//! A change takes effect as soon as it is in the leader's log, and an answer that depends on it waits until it is
//! committed. A new leader learns the state by reading its whole log.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use highwater_wire::Response;
use highwater_wire::ResponseError::{self, *};
use highwater_wire::batch::{Batch, BatchBuilder, batches};

use super::super::partition::Partition;
use super::super::replicas::Replicas;
use super::shard_of;
use crate::Time;
use crate::context::{Caller, Context};
use crate::image::{Image, PartitionKey};

pub(super) trait State: Sized {
    const TOPIC: &str;

    fn new(ctx: &Context) -> Self;

    /// Takes each batch that was in the log when this broker began to lead, and each marker after that.
    fn replay(&mut self, ctx: &Context, batch: &Batch);

    /// Drops what belongs to topics that no longer exist.
    fn forget_deleted_topics(&mut self, _image: &Image) {}

    /// Handles the timers and state changes that are due.
    fn advance(&mut self, shard_ctx: &mut ShardContext);

    fn deadline(&self) -> Option<Time>;

    /// Answers the requests that still wait with NOT_COORDINATOR.
    fn resign(self, _ctx: &mut Context) {}
}

/// What a shard uses to write to its log and to answer requests.
pub(super) struct ShardContext<'a> {
    pub ctx: &'a mut Context,
    pub image: &'a Image,
    pub partition: &'a mut Partition,
    held: &'a mut Vec<Held>,
}

/// Whether what was written has been committed.
type Outcome = Result<(), ResponseError>;
type Continuation = Box<dyn FnOnce(&mut Context, Outcome)>;

struct Held {
    end_offset: i64,
    expires: Time,
    then: Continuation,
}

impl ShardContext<'_> {
    pub fn batch(&self) -> BatchBuilder {
        BatchBuilder::new(self.ctx.now_ms())
    }

    pub fn write(&mut self, batch: BatchBuilder) -> Result<(), ResponseError> {
        self.partition.append_own(self.ctx, self.image, batch).map_err(|_| CoordinatorNotAvailable)
    }

    /// Answers once all that has been written so far is committed, or it is clear that it may never be.
    pub fn answer_when_committed<R: Into<Response>>(
        &mut self,
        caller: Caller,
        answer: impl FnOnce(Outcome) -> R + 'static,
    ) {
        self.hold(Box::new(move |ctx, outcome| ctx.respond(caller, answer(outcome))));
    }

    fn hold(&mut self, then: Continuation) {
        let expires = self.ctx.after(self.ctx.config.millis("offsets.commit.timeout.ms"));
        self.held.push(Held { end_offset: self.partition.log.end_offset(), expires, then });
    }
}

pub(super) struct Shards<S>(BTreeMap<PartitionKey, Shard<S>>);

struct Shard<S> {
    leader_epoch: i32,
    /// The log below this offset has been scanned for markers.
    scanned: i64,
    state: S,
    held: Vec<Held>,
}

impl<S: State> Shards<S> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn reconcile(&mut self, ctx: &mut Context, image: &Image, replicas: &Replicas) {
        let topic = image.topic_named(S::TOPIC).map(|(id, _)| id);
        let is_led = |(key, partition): &(&PartitionKey, &Partition)| {
            Some(key.0) == topic && partition.leadership.is_some()
        };
        let led: BTreeMap<_, _> = replicas.partitions.iter().filter(is_led).collect();
        let is_over = |key: &PartitionKey, shard: &mut Shard<S>| {
            led.get(key).is_none_or(|partition| partition.state.leader_epoch != shard.leader_epoch)
        };
        for (_, shard) in self.0.extract_if(.., is_over) {
            shard.held.into_iter().for_each(|held| (held.then)(ctx, Err(NotCoordinator)));
            shard.state.resign(ctx);
        }
        for (key, Partition { log, state: role, .. }) in led {
            let shard = self.0.entry(*key).or_insert_with(|| {
                let (mut state, scanned) = (S::new(ctx), log.end_offset());
                log.batches().for_each(|batch| state.replay(ctx, &batch.copied()));
                ctx.log(format!("{}: coordinating, with the state up to offset {scanned}", log.name));
                Shard { leader_epoch: role.leader_epoch, scanned, state, held: Vec::new() }
            });
            shard.state.forget_deleted_topics(image);
        }
    }

    /// The shard that holds this group or transactional id.
    pub fn open<'a>(
        &'a mut self,
        ctx: &'a mut Context,
        image: &'a Image,
        replicas: &'a mut Replicas,
        id: &str,
    ) -> Result<(&'a mut S, ShardContext<'a>), ResponseError> {
        let key = shard_of(image, S::TOPIC, id).ok_or(NotCoordinator)?;
        let (shard, partition) =
            self.0.get_mut(&key).zip(replicas.partitions.get_mut(&key)).ok_or(NotCoordinator)?;
        Ok(shard.open(ctx, image, partition))
    }

    /// Like [`ShardContext::answer_when_committed`], for a request about several ids, whose shards commit independently.
    /// `answer` gets an outcome for each id. It does not wait for an id whose shard is on another broker.
    pub fn answer_when_all_committed<'a, R: Into<Response>>(
        &mut self,
        ctx: &mut Context,
        image: &Image,
        replicas: &mut Replicas,
        caller: Caller,
        ids: impl ExactSizeIterator<Item = &'a str>,
        answer: impl FnOnce(Vec<Outcome>) -> R + 'static,
    ) {
        let gathered = Rc::new((RefCell::new(vec![Ok(()); ids.len()]), answer));
        for (index, id) in ids.enumerate() {
            let Ok((_, mut shard_ctx)) = self.open(ctx, image, replicas, id) else { continue };
            let gathered = Rc::clone(&gathered);
            shard_ctx.hold(Box::new(move |ctx, outcome| {
                gathered.0.borrow_mut()[index] = outcome;
                answer_if_last(ctx, caller, gathered);
            }));
        }
        answer_if_last(ctx, caller, gathered);
    }

    pub fn states(&mut self) -> impl Iterator<Item = (PartitionKey, &mut S)> {
        self.0.iter_mut().map(|(key, shard)| (*key, &mut shard.state))
    }

    pub fn advance(&mut self, ctx: &mut Context, image: &Image, replicas: &mut Replicas) {
        for (key, shard) in &mut self.0 {
            let Some(partition) = replicas.partitions.get_mut(key) else { continue };
            let (state, mut shard_ctx) = shard.open(ctx, image, partition);
            state.advance(&mut shard_ctx);
            let (committed, now) = (partition.log.high_watermark, ctx.now);
            for held in shard.held.extract_if(.., |held| held.end_offset <= committed || held.expires <= now)
            {
                let outcome =
                    if held.end_offset <= committed { Ok(()) } else { Err(CoordinatorNotAvailable) };
                (held.then)(ctx, outcome);
            }
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        let deadlines =
            |shard: &Shard<S>| shard.held.iter().map(|held| held.expires).chain(shard.state.deadline()).min();
        self.0.values().filter_map(deadlines).min()
    }
}

impl<S: State> Shard<S> {
    fn open<'a>(
        &'a mut self,
        ctx: &'a mut Context,
        image: &'a Image,
        partition: &'a mut Partition,
    ) -> (&'a mut S, ShardContext<'a>) {
        let end = partition.log.end_offset();
        let news = partition.log.read(std::mem::replace(&mut self.scanned, end), end, usize::MAX / 2, true);
        for marker in batches(news.to_bytes()).flatten().filter(Batch::is_control) {
            self.state.replay(ctx, &marker);
        }
        (&mut self.state, ShardContext { ctx, image, partition, held: &mut self.held })
    }
}

fn answer_if_last<R: Into<Response>>(
    ctx: &mut Context,
    caller: Caller,
    gathered: Rc<(RefCell<Vec<Outcome>>, impl FnOnce(Vec<Outcome>) -> R)>,
) {
    if let Some((outcomes, answer)) = Rc::into_inner(gathered) {
        ctx.respond(caller, answer(outcomes.into_inner()));
    }
}
