//! WriteTxnMarkers: a leader ends a transaction in its partition, and answers once that is committed.

use std::collections::BTreeMap;

use highwater_wire::ResponseError::{self, *};
use highwater_wire::StrBytes;
use highwater_wire::batch::Marker;
use highwater_wire::protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use highwater_wire::protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::Broker;
use crate::context::{Caller, Context};
use crate::{ConnectionId, Time, api};

#[derive(Default)]
pub(super) struct Markers {
    delayed: Vec<DelayedMarkers>,
    /// Each coordinator's newest connection. A marker that arrives on an older one has since been sent again, and could
    /// now end its producer's next transaction.
    connections: BTreeMap<StrBytes, ConnectionId>,
}

struct DelayedMarkers {
    expires: Time,
    caller: Caller,
    response: WriteTxnMarkersResponse,
    /// For each undecided result, in order: the leader epoch, and the log end offset that must be committed.
    awaited: Vec<Option<(i32, i64)>>,
}

impl Markers {
    pub fn deadline(&self) -> Option<Time> {
        self.delayed.iter().map(|markers| markers.expires).min()
    }
}

impl Broker {
    pub(super) fn write_markers(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        sender: &str,
        request: WriteTxnMarkersRequest,
    ) {
        let newest = self.markers.connections.entry(sender.to_owned().into()).or_insert(caller.connection);
        *newest = caller.connection.max(*newest);
        if caller.connection < *newest && sender.starts_with("broker-") {
            return ctx.close(caller.connection, format!("{sender} has given this connection up"));
        }
        let (mut response, mut awaited) = (WriteTxnMarkersResponse::default(), Vec::new());
        for asked in request.markers {
            let marker = Marker {
                producer_id: asked.producer_id.0,
                producer_epoch: asked.producer_epoch,
                commit: asked.transaction_result,
                coordinator_epoch: asked.coordinator_epoch,
            };
            let topics = asked.topics.into_iter().map(|topic| {
                let results = topic.partition_indexes.iter().map(|index| {
                    let appended = self.append_marker(ctx, &topic.name, *index, marker);
                    awaited.push(appended.ok());
                    let result = WritableTxnMarkerPartitionResult::default().with_partition_index(*index);
                    result.with_error_code(api::code(&appended))
                });
                WritableTxnMarkerTopicResult::default()
                    .with_partitions(results.collect())
                    .with_name(topic.name)
            });
            let result = WritableTxnMarkerResult::default().with_producer_id(asked.producer_id);
            response.markers.push(result.with_topics(topics.collect()));
        }
        let expires = ctx.after(ctx.config.millis("replica.socket.timeout.ms") / 2);
        self.markers.delayed.push(DelayedMarkers { expires, caller, response, awaited });
    }

    fn append_marker(
        &mut self,
        ctx: &mut Context,
        topic: &str,
        index: i32,
        marker: Marker,
    ) -> Result<(i32, i64), ResponseError> {
        let partition = self.replicas.led(&self.image, topic, index)?;
        if marker.producer_id < 0 || partition.log.is_fenced(marker.producer_id, marker.producer_epoch) {
            return Err(InvalidProducerEpoch);
        }
        let last = partition.log.transactions.last_marker(marker.producer_id);
        if last.is_some_and(|(_, coordinator_epoch)| marker.coordinator_epoch < coordinator_epoch) {
            return Err(TransactionCoordinatorFenced);
        }
        partition.append_own(ctx, &self.image, marker.batch(ctx.now_ms()))?;
        Ok((partition.state.leader_epoch, partition.log.end_offset()))
    }

    pub(super) fn complete_markers(&mut self, ctx: &mut Context) {
        let mut waiting = std::mem::take(&mut self.markers.delayed);
        let now = ctx.now;
        for done in waiting.extract_if(.., |markers| self.settle_markers(markers, now)) {
            ctx.respond(done.caller, done.response);
        }
        self.markers.delayed = waiting;
    }

    /// Fills in the outcomes that are known by now. True once all are.
    fn settle_markers(&self, markers: &mut DelayedMarkers, now: Time) -> bool {
        let topics = markers.response.markers.iter_mut().flat_map(|marker| &mut marker.topics);
        let results =
            topics.flat_map(|topic| topic.partitions.iter_mut().map(|result| (&topic.name, result)));
        for ((topic, result), awaited) in results.zip(&mut markers.awaited) {
            let Some((leader_epoch, end_offset)) = *awaited else { continue };
            let outcome =
                self.replicas.named(&self.image, topic, result.partition_index).and_then(|partition| {
                    partition.check_access(leader_epoch, true).map_err(|_| NotLeaderOrFollower)?;
                    if partition.log.high_watermark >= end_offset { Ok(()) } else { Err(RequestTimedOut) }
                });
            if outcome != Err(RequestTimedOut) || markers.expires <= now {
                (result.error_code, *awaited) = (api::code(&outcome), None);
            }
        }
        markers.awaited.iter().all(Option::is_none)
    }
}
