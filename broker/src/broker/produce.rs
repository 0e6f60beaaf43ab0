//! Produce. The answer waits in the purgatory for any fsync that is due and, under acks=all, for the ISR.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::Uuid;
use highwater_wire::protocol::messages::produce_request::PartitionProduceData;
use highwater_wire::protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use highwater_wire::protocol::messages::{ProduceRequest, ProduceResponse};

use super::coordinator::is_internal;
use super::partition::Partition;
use super::verification::Verified;
use super::{Broker, validate};
use crate::Time;
use crate::api::Refusal;
use crate::bug::Bug;
use crate::context::{Caller, Context};
use crate::image::PartitionKey;

const ACKS_ALL: i16 = -1;
pub(super) const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;

pub(super) struct DelayedProduce {
    /// Only the wait for replicas times out. Kafka's wait for the disk cannot.
    pub expires: Option<Time>,
    caller: Caller,
    response: ProduceResponse,
    pending: Vec<Pending>,
}

/// What all the batches of one request have in common.
#[derive(Clone, Copy)]
struct ProduceOptions {
    version: i16,
    acks: i16,
    verified: Verified,
}

/// An append whose outcome is still open.
struct Pending {
    /// Its place in the response.
    topic: usize,
    partition: usize,
    end_offset: i64,
}

impl DelayedProduce {
    /// The base offset of each batch that has not failed, if the request waits for replicas.
    fn under_acks_all(&self) -> impl Iterator<Item = (PartitionKey, i64)> {
        self.response.responses.iter().filter(|_| self.expires.is_some()).flat_map(|topic| {
            let answers = topic.partition_responses.iter().filter(|answer| answer.error_code == 0);
            answers.map(|answer| ((topic.topic_id, answer.index), answer.base_offset))
        })
    }
}

impl Broker {
    pub(super) fn produce(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: ProduceRequest,
        verified: Verified,
    ) {
        let options = ProduceOptions { version: caller.version, acks: request.acks, verified };
        let (mut response, mut pending) = (ProduceResponse::default(), Vec::new());
        let mut first_refusal = None;
        for (topic_place, topic) in request.topic_data.into_iter().enumerate() {
            let named = || self.image.topic_named(&topic.name).map_or(Uuid::nil(), |(id, _)| id);
            let id = if caller.version < FIRST_VERSION_WITH_TOPIC_IDS { named() } else { topic.topic_id };
            let answers = topic.partition_data.into_iter().enumerate().map(|(place, data)| {
                let mut answer =
                    PartitionProduceResponse::default().with_index(data.index).with_base_offset(-1);
                match self.append(ctx, options, id, data, &mut answer) {
                    Ok(end_offset) => {
                        pending.push(Pending { topic: topic_place, partition: place, end_offset });
                        answer
                    }
                    Err(Refusal { error, message }) => {
                        // Kafka returns these errors without the log start offset.
                        if matches!(error, MessageTooLarge | RecordListTooLarge | CorruptMessage) {
                            answer.log_start_offset = -1;
                        }
                        first_refusal.get_or_insert(error);
                        answer.with_error_code(error.code()).with_error_message(Some(message))
                    }
                }
            });
            let answered = TopicProduceResponse::default().with_partition_responses(answers.collect());
            response.responses.push(answered.with_name(topic.name).with_topic_id(id));
        }
        match (request.acks, first_refusal) {
            // With no response to carry the error, a closed connection tells the producer to refresh.
            (0, Some(error)) => {
                ctx.close(caller.connection, format!("a Produce with acks=0 failed with {error}"))
            }
            (0, None) => drop(ctx.finish(caller)),
            (acks, _) => {
                let awaits_replicas = acks == ACKS_ALL && !ctx.has_bug(Bug::AckBeforeReplication);
                let expires = awaits_replicas.then(|| ctx.after_ms(request.timeout_ms));
                self.delayed_produces.push(DelayedProduce { expires, caller, response, pending });
            }
        }
    }

    /// Fills in the answer's offsets, and returns the offset that follows the batch.
    fn append(
        &mut self,
        ctx: &mut Context,
        ProduceOptions { version, acks, verified }: ProduceOptions,
        topic: Uuid,
        data: PartitionProduceData,
        answer: &mut PartitionProduceResponse,
    ) -> Result<i64, Refusal> {
        let key = (topic, data.index);
        let is_unknown_id =
            version >= FIRST_VERSION_WITH_TOPIC_IDS && !self.image.topics.contains_key(&topic);
        Refusal::unless(!is_unknown_id, UnknownTopicId, "No topic has this id.")?;
        Refusal::unless(
            self.image.partition(key).is_some(),
            UnknownTopicOrPartition,
            "There is no such partition.",
        )?;
        let batch = validate::single_batch(data.records, version)?;
        Refusal::unless((ACKS_ALL..=1).contains(&acks), InvalidRequiredAcks, "acks must be 0, 1 or -1.")?;
        let is_writable = !is_internal(&self.image.topics[&topic].name);
        Refusal::unless(is_writable, InvalidTopicException, "Clients may not write to an internal topic.")?;
        let partition =
            self.replicas.partitions.get_mut(&key).filter(|partition| partition.leadership.is_some());
        let partition =
            partition.ok_or_else(|| Refusal::new(NotLeaderOrFollower, "This broker is not the leader."))?;
        if batch.is_transactional() {
            let unverified =
                |error| Refusal::new(error, "The partition is not in this producer's open transaction.");
            verified.admits(partition, batch.producer_id()).map_err(unverified)?;
        }
        answer.log_start_offset = partition.log.start_offset();
        let has_enough = acks != ACKS_ALL || partition.state.isr.len() >= partition.min_isr();
        Refusal::unless(has_enough, NotEnoughReplicas, "The ISR is smaller than min.insync.replicas.")?;
        let max_timestamp = validate::check_batch(&batch, &partition.config, ctx.now_ms())?;
        let out_of_sequence =
            |error| Refusal::new(error, "The batch does not follow this producer's last one.");
        let offsets = match partition.log.check_sequence(&batch).map_err(out_of_sequence)? {
            Some(original) if !ctx.has_bug(Bug::NoDedup) => {
                answer.log_append_time_ms = original.max_timestamp;
                original.base_offset..original.next_offset
            }
            _ => {
                let batch =
                    batch.stamped(partition.log.end_offset(), partition.state.leader_epoch, max_timestamp);
                partition.log.append(ctx, batch.bytes().clone(), &partition.config);
                partition.raise_high_watermark(ctx, &self.image);
                batch.base_offset()..batch.next_offset()
            }
        };
        answer.base_offset = offsets.start;
        Ok(offsets.end)
    }

    pub(super) fn complete_produces(&mut self, ctx: &mut Context) {
        let mut waiting = std::mem::take(&mut self.delayed_produces);
        let now = ctx.now;
        let mut exposed = Vec::new();
        for done in waiting.extract_if(.., |produce| self.settle(produce, now)) {
            if ctx.has_bug(Bug::CommitExposesTail) {
                exposed.extend(done.under_acks_all().map(|(key, _)| key));
            }
            ctx.respond(done.caller, done.response);
        }
        self.delayed_produces = waiting;
        exposed.into_iter().for_each(|key| self.expose_tail(key));
    }

    /// A planted bug: moves the high watermark up to the next batch that waits under acks=all.
    fn expose_tail(&mut self, key: PartitionKey) {
        let Some(Partition { log, leadership: Some(_), .. }) = self.replicas.partitions.get_mut(&key) else {
            return;
        };
        let waiting = self.delayed_produces.iter().flat_map(DelayedProduce::under_acks_all);
        let starts = waiting.filter_map(|(other, start)| (other == key).then_some(start));
        log.high_watermark = starts.fold(log.settled_offset(), i64::min).max(log.high_watermark);
    }

    /// Fills in the outcomes that are known by now. True once all are.
    fn settle(&self, produce: &mut DelayedProduce, now: Time) -> bool {
        let DelayedProduce { expires, response, pending, .. } = produce;
        pending.retain(|append| {
            let topic = &mut response.responses[append.topic];
            let answer = &mut topic.partition_responses[append.partition];
            let outcome =
                self.is_acknowledged(topic.topic_id, answer.index, append.end_offset, expires.is_some());
            let error = match outcome {
                Ok(true) => return false,
                Ok(false) if expires.is_none_or(|expires| expires > now) => return true,
                Ok(false) => RequestTimedOut,
                Err(error) => error,
            };
            if self.has_bug(Bug::OffsetZeroOnError) {
                answer.base_offset = 0;
            } else {
                answer.error_code = error.code();
            }
            false
        });
        pending.is_empty()
    }

    fn is_acknowledged(
        &self,
        topic: Uuid,
        index: i32,
        end_offset: i64,
        awaits_replicas: bool,
    ) -> Result<bool, ResponseError> {
        let partition = self.replicas.get(&self.image, (topic, index))?;
        if !awaits_replicas {
            return Ok(partition.log.is_settled() || partition.log.settled_offset() >= end_offset);
        }
        if self.has_bug(Bug::AckOnStepDown) && partition.leadership.is_none() {
            return Ok(true);
        }
        partition.check_access(-1, true)?;
        let is_committed = partition.log.high_watermark >= end_offset;
        let has_enough = partition.maximal_isr_size() >= partition.min_isr();
        if is_committed && !has_enough { Err(NotEnoughReplicasAfterAppend) } else { Ok(is_committed) }
    }
}
