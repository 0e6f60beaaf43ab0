//! A follower's fetching: one long poll per leader, for all the partitions that it leads.

use std::collections::BTreeMap;

use highwater_wire::ResponseError;
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic, ReplicaState};
use highwater_wire::protocol::messages::fetch_response::PartitionData;
use highwater_wire::protocol::messages::{FetchRequest, FetchResponse};

use super::partition::Partition;
use super::replicas::Replicas;
use super::throttle::Quota;
use crate::bug::Bug;
use crate::context::Context;
use crate::image::{Image, PartitionKey};
use crate::link::Link;
use crate::timer::Backoff;
use crate::{Address, Time};

pub(super) const FETCH_VERSION: i16 = 17;

pub(super) struct Fetchers {
    by_leader: BTreeMap<i32, Fetcher>,
    settings: Settings,
    quota: Quota,
}

struct Settings {
    wait: Time,
    timeout: Time,
    max_backoff: Time,
    min_bytes: i32,
    partition_max_bytes: i32,
    max_bytes: i32,
}

struct Fetcher {
    link: Link,
    address: Option<Address>,
    /// Each with its leader epoch. A change here cancels the fetch in flight, so no answer is ever stale.
    partitions: Vec<(PartitionKey, i32)>,
    /// Rotates the partitions, because only the first with data may exceed the size limits.
    turn: usize,
    /// While every partition is backing off or throttled, when the first may be tried again.
    idle_until: Option<Time>,
}

impl Fetchers {
    pub fn new(ctx: &Context) -> Self {
        let config = &ctx.config;
        let wait = config.millis("replica.fetch.wait.max.ms");
        // A fetch that is overdue by the lag limit is better sent again, whatever the socket's timeout.
        let overdue = wait.saturating_add(config.millis("replica.lag.time.max.ms"));
        let timeout = config.millis("replica.socket.timeout.ms").min(overdue);
        let settings = Settings {
            wait: wait.min(timeout / 2),
            timeout,
            max_backoff: config.millis("replica.fetch.backoff.ms"),
            min_bytes: config.number("replica.fetch.min.bytes") as i32,
            partition_max_bytes: config.number("replica.fetch.max.bytes") as i32,
            max_bytes: config.number("replica.fetch.response.max.bytes") as i32,
        };
        Self { by_leader: BTreeMap::new(), settings, quota: Quota::default() }
    }

    pub fn links(&mut self) -> impl Iterator<Item = &mut Link> {
        self.by_leader.values_mut().map(|fetcher| &mut fetcher.link)
    }

    pub fn deadline(&self, now: Time) -> Option<Time> {
        self.by_leader.values().filter_map(|fetcher| fetcher.link.deadline(now).or(fetcher.idle_until)).min()
    }

    pub fn reconcile(&mut self, ctx: &mut Context, image: &Image, replicas: &Replicas) {
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for (key, partition) in replicas.partitions.iter() {
            if let Some(leader) = partition.followed_leader() {
                wanted.entry(leader).or_default().push((*key, partition.state.leader_epoch));
            }
        }
        for (_, mut unused) in self.by_leader.extract_if(.., |leader, _| !wanted.contains_key(leader)) {
            unused.link.disconnect(ctx);
        }
        for (leader, partitions) in wanted {
            let fetcher =
                self.by_leader.entry(leader).or_insert_with(|| Fetcher::new(ctx, leader, &self.settings));
            fetcher.address = image.address(leader, &ctx.config.inter_broker_listener);
            if fetcher.partitions != partitions {
                fetcher.partitions = partitions;
                fetcher.link.reset(ctx);
            }
        }
    }

    pub fn advance(&mut self, ctx: &mut Context, replicas: &mut Replicas, broker_epoch: i64) {
        for fetcher in self.by_leader.values_mut() {
            fetcher.idle_until = None;
            if let Some(Ok(response)) = fetcher.link.poll::<FetchResponse>(ctx) {
                self.quota.record(ctx.now, replicas.throttled_bytes(&response, ctx.config.id));
                fetcher.on_response(ctx, replicas, response, &self.settings);
            }
            if fetcher.link.is_ready(ctx.now) {
                fetcher.send(ctx, replicas, broker_epoch, &self.settings, &self.quota);
            }
        }
    }
}

impl Fetcher {
    fn new(ctx: &Context, leader: i32, settings: &Settings) -> Self {
        let (listener, client_id) =
            (ctx.config.inter_broker_listener.clone(), format!("broker-{}-fetcher-0", ctx.config.id));
        let link = Link::new(leader, listener, client_id, settings.timeout, settings.max_backoff);
        Self { link, address: None, partitions: Vec::new(), turn: 0, idle_until: None }
    }

    fn on_response(
        &mut self,
        ctx: &mut Context,
        replicas: &mut Replicas,
        response: FetchResponse,
        settings: &Settings,
    ) {
        if response.error_code != 0 {
            self.link.pause(ctx.now);
        }
        for topic in response.responses {
            for answer in topic.partitions {
                let key = (topic.topic_id, answer.partition_index);
                let is_ours = self.partitions.binary_search_by_key(&key, |(key, _)| *key).is_ok();
                let Some(partition) = replicas.partitions.get_mut(&key).filter(|_| is_ours) else { continue };
                if apply_answer(ctx, partition, answer) {
                    partition.fetch_backoff = Backoff::default();
                } else {
                    partition.fetch_backoff.fail(ctx.now, settings.max_backoff);
                }
            }
        }
    }

    fn send(
        &mut self,
        ctx: &mut Context,
        replicas: &Replicas,
        broker_epoch: i64,
        settings: &Settings,
        quota: &Quota,
    ) {
        let (earlier, later) = self.partitions.split_at(self.turn % self.partitions.len());
        let partitions = later.iter().chain(earlier).map(|(key, _)| (*key, &replicas.partitions[key]));
        let partitions = partitions.filter(|(_, partition)| !partition.has_given_up);
        // A fetch reports the log ends, so it waits for their fsyncs, as Kafka's fetcher thread does.
        if partitions.clone().any(|(_, partition)| !partition.log.is_settled()) {
            return;
        }
        let waits_until = |partition: &Partition| {
            let throttled =
                partition.throttled_rate(ctx.config.id).and_then(|rate| quota.until(ctx.now, rate));
            partition.fetch_backoff.until(ctx.now).max(throttled)
        };
        let retry = partitions.clone().filter_map(|(_, partition)| waits_until(partition)).min();
        let mut topics = Vec::<FetchTopic>::new();
        for (key, partition) in partitions.filter(|(_, partition)| waits_until(partition).is_none()) {
            if topics.last().is_none_or(|topic| topic.topic_id != key.0) {
                topics.push(FetchTopic::default().with_topic_id(key.0));
            }
            let last = topics.len() - 1;
            topics[last].partitions.push(position(key, partition, settings));
        }
        let Some(address) = self.address.clone().filter(|_| !topics.is_empty()) else {
            self.idle_until = retry;
            return;
        };
        let wait = retry.map_or(settings.wait, |retry| settings.wait.min(retry - ctx.now));
        let replica =
            ReplicaState::default().with_replica_id(ctx.config.id.into()).with_replica_epoch(broker_epoch);
        let request = FetchRequest::default()
            .with_replica_state(replica)
            .with_max_wait_ms(wait.as_micros().div_ceil(1000) as i32)
            .with_min_bytes(settings.min_bytes)
            .with_max_bytes(settings.max_bytes)
            .with_topics(topics);
        self.turn += 1;
        self.link.send(ctx, address, FETCH_VERSION, request.into());
    }
}

fn position(key: PartitionKey, partition: &Partition, settings: &Settings) -> FetchPartition {
    FetchPartition::default()
        .with_partition(key.1)
        .with_current_leader_epoch(partition.state.leader_epoch)
        .with_fetch_offset(partition.log.end_offset())
        .with_last_fetched_epoch(partition.log.last_epoch())
        .with_log_start_offset(partition.log.start_offset())
        .with_partition_max_bytes(settings.partition_max_bytes)
}

/// False if the partition should back off.
fn apply_answer(ctx: &mut Context, partition: &mut Partition, answer: PartitionData) -> bool {
    let (log, leader_start) = (&mut partition.log, answer.log_start_offset);
    let is_out_of_range = answer.error_code == ResponseError::OffsetOutOfRange.code() && leader_start >= 0;
    if is_out_of_range && (log.end_offset() < leader_start || log.is_empty()) {
        log.restart_at(ctx, leader_start);
        return true;
    }
    if answer.error_code != 0 {
        return false;
    }
    // The leader's high watermark says nothing about a log that has diverged, so it is ignored here.
    if answer.diverging_epoch.epoch >= 0 {
        let taken = answer.high_watermark.min(log.settled_offset());
        if ctx.has_bug(Bug::HwBeforeTruncation) && taken > log.high_watermark {
            // The next answer brings the truncation. Consumers can come in between, as they could in Kafka.
            log.high_watermark = taken;
            return true;
        }
        partition.truncate_to_leader(ctx, &answer.diverging_epoch);
        partition.has_given_up = ctx.has_bug(Bug::FetcherGivesUp);
        return true;
    }
    let appended =
        partition.append_from_leader(ctx, answer.records.unwrap_or_default(), answer.high_watermark);
    partition.log.raise_start_offset(leader_start);
    appended.is_ok()
}
