//! The requests of a transactional producer, under the first transaction protocol.

use std::time::Duration;

use highwater_history::Offset;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use highwater_wire::protocol::messages::txn_offset_commit_request::*;
use highwater_wire::protocol::messages::*;

use crate::error::first_ok;
use crate::{AdminClient, Error, Result, check, millis, text};

/// A transactional id, with the producer id and epoch that its coordinator gave.
#[derive(Clone, Copy)]
pub struct TxnIdentity<'a> {
    id: &'a str,
    producer_id: i64,
    epoch: i16,
}

impl<'a> TxnIdentity<'a> {
    /// Ending its transaction changes nothing, and shows whether the coordinator works and allows this id.
    pub fn never_started(id: &'a str) -> Self {
        Self { id, producer_id: i64::MAX, epoch: 0 }
    }
}

impl AdminClient<'_> {
    pub async fn init_producer(self, id: &str, transaction_timeout: Duration) -> Result<TxnIdentity<'_>> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(id)))
            .with_transaction_timeout_ms(millis(transaction_timeout));
        let answer = self.send(0..=4, request).await?;
        check(ApiKey::InitProducerId, answer.error_code)?;
        Ok(TxnIdentity { id, producer_id: answer.producer_id.0, epoch: answer.producer_epoch })
    }

    pub async fn add_to_transaction(self, producer: TxnIdentity<'_>, topic: &str, index: i32) -> Result<()> {
        let topic = AddPartitionsToTxnTopic::default().with_name(text(topic)).with_partitions(vec![index]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(producer.id))
            .with_v3_and_below_producer_id(producer.producer_id.into())
            .with_v3_and_below_producer_epoch(producer.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let topics = self.send(0..=3, request).await?.results_by_topic_v3_and_below;
        let answers = topics.iter().flat_map(|topic| &topic.results_by_partition);
        first_ok(ApiKey::AddPartitionsToTxn, answers, |it| it.partition_error_code).map(drop)
    }

    pub async fn add_group_to_transaction(self, producer: TxnIdentity<'_>, group: &str) -> Result<()> {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(producer.id))
            .with_producer_id(producer.producer_id.into())
            .with_producer_epoch(producer.epoch)
            .with_group_id(text(group));
        check(ApiKey::AddOffsetsToTxn, self.send(0..=3, request).await?.error_code)
    }

    /// For a group without members. Each entry is a topic of its own, a partition, an offset and its metadata. Returns
    /// the errors of the entries that were refused.
    pub async fn commit_offsets_in_transaction(
        self,
        producer: TxnIdentity<'_>,
        group: &str,
        offsets: &[(&str, i32, Offset, &str)],
    ) -> Result<Vec<Error>> {
        let topics = offsets.iter().map(|(topic, index, offset, metadata)| {
            let partition = TxnOffsetCommitRequestPartition::default()
                .with_partition_index(*index)
                .with_committed_offset(*offset)
                .with_committed_metadata(Some(text(metadata)));
            TxnOffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition])
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(producer.id))
            .with_producer_id(producer.producer_id.into())
            .with_producer_epoch(producer.epoch)
            .with_group_id(text(group))
            .with_topics(topics.collect());
        let answers = self.send(0..=3, request).await?.topics.into_iter().flat_map(|topic| topic.partitions);
        Ok(answers.filter_map(|it| check(ApiKey::TxnOffsetCommit, it.error_code).err()).collect())
    }

    /// Writes this producer's first batch to the partition, and returns its offset.
    pub async fn produce_in_transaction(
        self,
        producer: TxnIdentity<'_>,
        topic: &str,
        index: i32,
        batch: BatchBuilder,
    ) -> Result<Offset> {
        let batch = batch.producer(producer.producer_id, producer.epoch, 0).transactional().finish();
        let request = ProduceRequest::default()
            .with_transactional_id(Some(text(producer.id)))
            .with_acks(-1)
            .with_timeout_ms(millis(self.timeout));
        self.send_batch(request, topic, index, batch.into_bytes()).await
    }

    pub async fn end_transaction(self, producer: TxnIdentity<'_>, commit: bool) -> Result<()> {
        let request = EndTxnRequest::default()
            .with_transactional_id(text(producer.id))
            .with_producer_id(producer.producer_id.into())
            .with_producer_epoch(producer.epoch)
            .with_committed(commit);
        check(ApiKey::EndTxn, self.send(0..=3, request).await?.error_code)
    }
}
