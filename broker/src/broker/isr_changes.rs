//! Takes leaders' ISR proposals to the controller, and its answers back.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::protocol::messages::alter_partition_request::{BrokerState, PartitionData, TopicData};
use highwater_wire::protocol::messages::{
    AlterPartitionRequest, AlterPartitionResponse, alter_partition_response,
};

use super::partition::Partition;
use super::replicas::Replicas;
use crate::api;
use crate::context::Context;
use crate::image::{Image, PartitionKey};
use crate::link::Link;
use crate::revised::Revision;

const VERSION: i16 = 3;

pub(super) struct IsrChanges {
    pub link: Link,
    /// The proposals in flight, each with the partition epoch that it builds on.
    sent: Vec<(PartitionKey, i32)>,
    /// When the partitions last had nothing left to send.
    all_sent: Revision,
}

impl IsrChanges {
    pub fn new(ctx: &Context) -> Self {
        Self {
            link: Link::to_controller(ctx, ctx.config.id.to_string(), super::controller_timeout(ctx)),
            sent: Vec::new(),
            all_sent: Revision::default(),
        }
    }

    pub fn advance(&mut self, ctx: &mut Context, image: &Image, replicas: &mut Replicas, broker_epoch: i64) {
        if let Some(outcome) = self.link.poll::<AlterPartitionResponse>(ctx) {
            let response = outcome.unwrap_or_default();
            for (key, partition_epoch) in std::mem::take(&mut self.sent) {
                let partition = replicas.partitions.get_mut(&key);
                let Some(partition) = partition.filter(|it| it.state.partition_epoch == partition_epoch)
                else {
                    continue;
                };
                let topics = response.topics.iter().filter(|topic| topic.topic_id == key.0);
                let answer =
                    topics.flat_map(|topic| &topic.partitions).find(|answer| answer.partition_index == key.1);
                if answer.is_none_or(|answer| answer.error_code != 0) {
                    self.link.pause(ctx.now);
                }
                on_answer(ctx, partition, answer);
                partition.raise_high_watermark(ctx, image);
            }
        }
        if self.all_sent != replicas.partitions.revision() && self.link.is_ready(ctx.now) {
            self.send(ctx, replicas, broker_epoch);
            self.all_sent = replicas.partitions.revision();
        }
    }

    fn send(&mut self, ctx: &mut Context, replicas: &mut Replicas, broker_epoch: i64) {
        let mut topics = Vec::<TopicData>::new();
        for (key, Partition { leadership, state, .. }) in replicas.partitions.iter_mut() {
            let proposal = leadership.as_mut().and_then(|leadership| leadership.proposal.as_mut());
            let Some(proposal) = proposal.filter(|proposal| proposal.needs_sending) else { continue };
            proposal.needs_sending = false;
            let members = proposal.isr.iter().map(|&(id, epoch)| {
                let epoch = if id == ctx.config.id { broker_epoch } else { epoch };
                BrokerState::default().with_broker_id(id.into()).with_broker_epoch(epoch)
            });
            let data = PartitionData::default()
                .with_partition_index(key.1)
                .with_leader_epoch(state.leader_epoch)
                .with_partition_epoch(state.partition_epoch)
                .with_new_isr_with_epochs(members.collect());
            match topics.last_mut() {
                Some(topic) if topic.topic_id == key.0 => topic.partitions.push(data),
                _ => topics.push(TopicData::default().with_topic_id(key.0).with_partitions(vec![data])),
            }
            self.sent.push((*key, state.partition_epoch));
        }
        if !topics.is_empty() {
            let request = AlterPartitionRequest::default().with_broker_id(ctx.config.id.into());
            self.link.send_to_controller(
                ctx,
                VERSION,
                request.with_broker_epoch(broker_epoch).with_topics(topics),
            );
        }
    }
}

fn on_answer(
    ctx: &mut Context,
    partition: &mut Partition,
    answer: Option<&alter_partition_response::PartitionData>,
) {
    let Partition { leadership: Some(leadership), state, log, .. } = partition else { return };
    let Some(proposal) = &mut leadership.proposal else { return };
    let Some(answer) = answer else {
        (proposal.needs_sending, proposal.in_doubt) = (true, true);
        return;
    };
    let Some(error) = ResponseError::try_from_code(answer.error_code) else {
        // A change that ends a reassignment can start a new leader epoch, which only the metadata log brings here.
        if answer.leader_epoch == state.leader_epoch {
            (state.isr, state.partition_epoch) = (api::plain_ids(&answer.isr), answer.partition_epoch);
            leadership.proposal = None;
        }
        return;
    };
    ctx.log(format!("{}: ISR change refused: {error}", log.name));
    match error {
        // The unanswered attempt may still be accepted, and would add a replica that the leader is not waiting for. So
        // keep waiting for that replica, and propose the current ISR, which invalidates the attempt.
        IneligibleReplica if proposal.in_doubt => {
            proposal.isr = state.isr.iter().map(|id| (*id, -1)).collect();
            proposal.needs_sending = true;
        }
        IneligibleReplica => leadership.proposal = None,
        // The controller has a newer state. The proposal stands until the metadata log brings that here.
        FencedLeaderEpoch
        | InvalidUpdateVersion
        | InvalidRequest
        | NewLeaderElected
        | UnknownTopicId
        | UnknownTopicOrPartition => {}
        _ => proposal.needs_sending = true,
    }
}
