//! Follows the controller's log. A broker keeps no copy of it and reads it from the start on each boot.

use highwater_wire::ResponseError;
use highwater_wire::batch::batches;
use highwater_wire::kraft::METADATA_TOPIC_ID;
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic, ReplicaState};
use highwater_wire::protocol::messages::fetch_response::PartitionData;
use highwater_wire::protocol::messages::{FetchRequest, FetchResponse};

use super::fetcher::FETCH_VERSION;
use crate::Time;
use crate::context::Context;
use crate::image::Image;
use crate::link::Link;

/// The length of Kafka's Raft long poll.
const MAX_WAIT: Time = Time::from_millis(500);

pub(super) struct MetadataFetcher {
    pub link: Link,
    wait: Time,
    controller_epoch: i32,
    next_offset: i64,
    last_epoch: i32,
}

impl MetadataFetcher {
    pub fn new(ctx: &Context) -> Self {
        let limits = ["controller.quorum.request.timeout.ms", "controller.quorum.fetch.timeout.ms"];
        let timeout = limits
            .iter()
            .map(|key| ctx.config.millis(key))
            .fold(super::controller_timeout(ctx) * 2, Time::min);
        let link = Link::to_controller(ctx, format!("raft-client-{}", ctx.config.id), timeout);
        Self { link, wait: MAX_WAIT.min(timeout / 2), controller_epoch: 0, next_offset: 0, last_epoch: 0 }
    }

    pub fn last_offset(&self) -> i64 {
        self.next_offset - 1
    }

    /// True if the image has changed.
    pub fn advance(&mut self, ctx: &mut Context, image: &mut Image) -> bool {
        let before = self.next_offset;
        if let Some(Ok(response)) = self.link.poll::<FetchResponse>(ctx) {
            match response.responses.into_iter().flat_map(|topic| topic.partitions).next() {
                Some(answer) => self.on_answer(ctx, image, answer),
                None => self.link.pause(ctx.now),
            }
        }
        if self.link.is_ready(ctx.now) {
            let request = self.request(ctx);
            self.link.send_to_controller(ctx, FETCH_VERSION, request);
        }
        self.next_offset != before
    }

    fn on_answer(&mut self, ctx: &mut Context, image: &mut Image, answer: PartitionData) {
        let error = ResponseError::try_from_code(answer.error_code);
        // Only durable records are ever fetched, so the controller can be behind only if it lost its disk.
        if answer.diverging_epoch.epoch >= 0 || error == Some(ResponseError::UnknownLeaderEpoch) {
            return ctx.fail("the controller has lost metadata that this broker has seen");
        }
        if answer.current_leader.leader_epoch > self.controller_epoch {
            self.controller_epoch = answer.current_leader.leader_epoch;
        } else if error.is_some() {
            self.link.pause(ctx.now);
        }
        for batch in batches(answer.records.unwrap_or_default()) {
            match batch.and_then(|batch| image.replay(&batch, &ctx.config).map(|()| batch)) {
                Ok(batch) => {
                    (self.next_offset, self.last_epoch) = (batch.next_offset(), batch.leader_epoch())
                }
                Err(error) => {
                    return ctx.fail(format!("cannot read the metadata log: {error}"));
                }
            }
        }
    }

    fn request(&self, ctx: &Context) -> FetchRequest {
        let position = FetchPartition::default()
            .with_current_leader_epoch(self.controller_epoch)
            .with_fetch_offset(self.next_offset)
            .with_last_fetched_epoch(self.last_epoch);
        FetchRequest::default()
            .with_replica_state(ReplicaState::default().with_replica_id(ctx.config.id.into()))
            .with_max_wait_ms(self.wait.as_millis() as i32)
            .with_topics(vec![
                FetchTopic::default().with_topic_id(METADATA_TOPIC_ID).with_partitions(vec![position]),
            ])
    }
}
