//! DeleteRecords. The answer waits until every live replica has moved its log start.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::protocol::messages::delete_records_request::DeleteRecordsPartition;
use highwater_wire::protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use highwater_wire::protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::Broker;
use super::coordinator::is_internal;
use crate::context::{Caller, Context};
use crate::{Time, api};

const HIGH_WATERMARK: i64 = -1;

pub(super) struct DelayedDeletion {
    pub expires: Time,
    caller: Caller,
    /// Each low watermark in it is the offset that the replicas must reach.
    response: DeleteRecordsResponse,
}

impl Broker {
    pub(super) fn delete_records(&mut self, ctx: &Context, caller: Caller, request: DeleteRecordsRequest) {
        let topics = request.topics.into_iter().map(|topic| {
            let results = topic.partitions.iter().map(|wanted| {
                let moved = self.move_start(&topic.name, wanted);
                let result =
                    DeleteRecordsPartitionResult::default().with_partition_index(wanted.partition_index);
                result.with_error_code(api::code(&moved)).with_low_watermark(moved.unwrap_or(-1))
            });
            DeleteRecordsTopicResult::default().with_partitions(results.collect()).with_name(topic.name)
        });
        let response = DeleteRecordsResponse::default().with_topics(topics.collect());
        self.delayed_deletions.push(DelayedDeletion {
            expires: ctx.after_ms(request.timeout_ms),
            caller,
            response,
        });
    }

    fn move_start(&mut self, topic: &str, wanted: &DeleteRecordsPartition) -> Result<i64, ResponseError> {
        let partition = self.replicas.led(&self.image, topic, wanted.partition_index)?;
        let high_watermark = partition.log.high_watermark;
        match if wanted.offset == HIGH_WATERMARK { high_watermark } else { wanted.offset } {
            _ if is_internal(topic) => Err(InvalidTopicException),
            _ if !partition.config.deletes => Err(PolicyViolation),
            offset if !(0..=high_watermark).contains(&offset) => Err(OffsetOutOfRange),
            offset => {
                partition.log.raise_start_offset(offset);
                Ok(offset)
            }
        }
    }

    pub(super) fn complete_deletions(&mut self, ctx: &mut Context) {
        for deletion in std::mem::take(&mut self.delayed_deletions) {
            let settled = self.settle_deletion(&deletion.response);
            let mut results = settled.topics.iter().flat_map(|topic| &topic.partitions);
            if deletion.expires > ctx.now && results.any(|result| result.error_code == RequestTimedOut.code())
            {
                self.delayed_deletions.push(deletion);
            } else {
                ctx.respond(deletion.caller, settled);
            }
        }
    }

    /// The response as it would be if the request timed out now.
    fn settle_deletion(&self, wanted: &DeleteRecordsResponse) -> DeleteRecordsResponse {
        let mut response = wanted.clone();
        for topic in &mut response.topics {
            for result in topic.partitions.iter_mut().filter(|result| result.error_code == 0) {
                let reached = self.reached_low_watermark(&topic.name, result);
                (result.error_code, result.low_watermark) = (api::code(&reached), reached.unwrap_or(-1));
            }
        }
        response
    }

    fn reached_low_watermark(
        &self,
        topic: &str,
        wanted: &DeleteRecordsPartitionResult,
    ) -> Result<i64, ResponseError> {
        let partition = self.replicas.named(&self.image, topic, wanted.partition_index)?;
        partition.check_access(-1, true)?;
        let low_watermark = partition.low_watermark(&self.image);
        if low_watermark >= wanted.low_watermark { Ok(low_watermark) } else { Err(RequestTimedOut) }
    }
}
