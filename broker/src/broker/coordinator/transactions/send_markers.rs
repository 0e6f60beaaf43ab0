//! Once a decision is committed, the coordinator has each partition's leader write a marker, until all have.

use std::collections::BTreeMap;

use highwater_wire::ResponseError::InvalidProducerEpoch;
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use highwater_wire::protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::Phase;
use crate::TopicPartition;
use crate::broker::Broker;
use crate::bug::Bug;
use crate::context::Context;

const VERSION: i16 = 1;

/// A marker that has been sent and not yet confirmed.
pub(in crate::broker) struct SentMarker {
    id: StrBytes,
    /// Distinguishes this decision from later ones of the same transactional id.
    stored_below: i64,
    partition: TopicPartition,
}

impl Broker {
    pub(in crate::broker) fn send_markers(&mut self, ctx: &mut Context) {
        let sender = &mut self.coordinators.marker_sender;
        let mut by_leader = BTreeMap::<i32, (Vec<_>, Vec<_>)>::new();
        for (key, transactions) in self.coordinators.transactions.states() {
            let Some(own) = self.replicas.partitions.get(&key) else { continue };
            for (id, transaction) in
                transactions.by_id.iter_mut().filter(|(_, it)| it.stored_below <= own.log.high_watermark)
            {
                let Phase::Ending { commit } = transaction.phase else { continue };
                if transaction.is_inherited && ctx.has_bug(Bug::MarkersNotResumed) {
                    continue;
                }
                let leader_of = |name: &TopicPartition| {
                    Some(self.image.partition(self.image.key_of(&name.topic, name.partition)?)?.leader)
                };
                // A deleted topic needs no marker.
                transaction.partitions.retain(|name| leader_of(name).is_some());
                for name in &transaction.partitions {
                    let Some(leader) =
                        leader_of(name).filter(|leader| sender.can_send(ctx, &self.image, *leader))
                    else {
                        continue;
                    };
                    let topic = WritableTxnMarkerTopic::default().with_name(name.topic.clone().into());
                    let (markers, sent_markers) = by_leader.entry(leader).or_default();
                    markers.push(
                        WritableTxnMarker::default()
                            .with_producer_id(transaction.producer_id.into())
                            .with_producer_epoch(transaction.epoch)
                            .with_transaction_result(commit)
                            .with_coordinator_epoch(own.state.leader_epoch)
                            .with_topics(vec![topic.with_partition_indexes(vec![name.partition])]),
                    );
                    sent_markers.push(SentMarker {
                        id: id.clone(),
                        stored_below: transaction.stored_below,
                        partition: name.clone(),
                    });
                }
            }
        }
        for (leader, (markers, sent_markers)) in by_leader {
            let request = WriteTxnMarkersRequest::default().with_markers(markers);
            sender.send(ctx, &self.image, leader, (VERSION, request.into()), sent_markers);
        }
    }

    pub(in crate::broker) fn collect_marker_answers(&mut self, ctx: &mut Context) {
        let sender = &mut self.coordinators.marker_sender;
        while let Some((leader, sent_markers, answer)) = sender.poll::<WriteTxnMarkersResponse>(ctx) {
            let topics = answer.iter().flat_map(|answer| &answer.markers).flat_map(|marker| &marker.topics);
            for (sent, result) in sent_markers.iter().zip(topics.flat_map(|topic| &topic.partitions)) {
                // A partition that has seen a later epoch has nothing left to end.
                if ![0, InvalidProducerEpoch.code()].contains(&result.error_code) {
                    sender.pause(ctx, leader);
                    continue;
                }
                let mut states = self.coordinators.transactions.states();
                let transaction = states.find_map(|(_, transactions)| transactions.by_id.get_mut(&sent.id));
                if let Some(transaction) = transaction.filter(|it| it.stored_below == sent.stored_below) {
                    transaction.partitions.remove(&sent.partition);
                }
            }
        }
    }
}
