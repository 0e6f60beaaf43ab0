//! Produce, and the batches that it carries.

use anyhow::{Result, ensure};
use bytes::Bytes;
use highwater_interfaces::WireError;
use highwater_wire::ResponseError;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use highwater_wire::protocol::messages::produce_response::PartitionProduceResponse;
use highwater_wire::protocol::messages::{ProduceRequest, TransactionalId};

use super::{Probe, only};
use crate::lab::{topic_name, until};
use crate::transcript::{UNOBSERVED, error_name};

pub const ALL: i16 = -1;
/// Both targets get the same bytes, so no batch carries the present time.
pub const TIMESTAMP: i64 = 1_700_000_000_000;

/// Where a batch's CRC starts.
pub const CRC: usize = 17;

/// One record for each word.
pub fn batch(words: &str) -> Bytes {
    filled(BatchBuilder::new(TIMESTAMP), words)
}

pub fn filled(mut builder: BatchBuilder, words: &str) -> Bytes {
    words.split_whitespace().for_each(|word| builder.push(None, Some(word.as_bytes())));
    builder.finish().into_bytes()
}

impl Probe<'_> {
    async fn send(self, acks: i16, records: Bytes) -> Result<PartitionProduceResponse, WireError> {
        let data = PartitionProduceData::default().with_index(self.partition).with_records(Some(records));
        let topic =
            TopicProduceData::default().with_name(topic_name(self.topic)).with_topic_id(self.topic_id);
        let request = ProduceRequest::default()
            .with_acks(acks)
            .with_timeout_ms(self.timeout_ms)
            .with_transactional_id(self.transactional_id.map(|id| TransactionalId(id.into())));
        let response =
            self.ask(12, request.with_topic_data(vec![topic.with_partition_data(vec![data])])).await?;
        only(response.responses.into_iter().flat_map(|topic| topic.partition_responses))
    }

    pub async fn produce(self, label: &str, acks: i16, records: Bytes) {
        self.lab.note_answer(label, self.send(acks, records).await, |answer| {
            let PartitionProduceResponse { base_offset, log_start_offset, log_append_time_ms, .. } = answer;
            let error = error_name(answer.error_code);
            format!("{error} offset={base_offset} start={log_start_offset} append_time={log_append_time_ms}")
        });
    }

    /// Sets a scene: an answer other than success ends the script.
    pub async fn write(self, acks: i16, words: &str) -> Result<()> {
        let code = self.send(acks, batch(words)).await?.error_code;
        ensure!(code == 0, "cannot write {words:?} to {}: {}", self.topic, error_name(code));
        Ok(())
    }

    /// Sends a write that gets no answer yet, and runs `meanwhile` once the log ends at `log_end`.
    pub async fn while_unanswered(
        self,
        (acks, words): (i16, &str),
        log_end: i64,
        meanwhile: impl Future<Output = Result<()>>,
    ) -> Result<impl Future<Output = String>> {
        let request = batch(words);
        let mut answer = Box::pin(async move {
            self.send(acks, request).await.map_or_else(
                |error| format!("{UNOBSERVED}: {error}"),
                |answer| format!("{} offset={}", error_name(answer.error_code), answer.base_offset),
            )
        });
        let steps = async {
            self.until_log_end(log_end).await?;
            meanwhile.await
        };
        tokio::select! {
            biased;
            early = &mut answer => anyhow::bail!("the write of {words:?} was answered too early: {early}"),
            outcome = steps => outcome?,
        }
        Ok(answer)
    }

    /// Waits until the leader refuses this write for its size. It checks that before the CRC, so nothing is appended.
    pub async fn until_too_large(self, words: &str) -> Result<()> {
        self.until_refused("the write is too large", words, ResponseError::MessageTooLarge).await
    }

    /// Waits until the leader itself counts too few replicas. It checks that before the CRC, so nothing is appended.
    pub async fn until_below_min_isr(self) -> Result<()> {
        self.until_refused("the leader is below its minimum ISR", "probe", ResponseError::NotEnoughReplicas)
            .await
    }

    async fn until_refused(self, what: &str, words: &str, error: ResponseError) -> Result<()> {
        let mut corrupt = batch(words).to_vec();
        corrupt[CRC] ^= 1;
        until(what, async || {
            let answer = self.send(ALL, corrupt.clone().into()).await;
            answer.is_ok_and(|answer| answer.error_code == error.code())
        })
        .await
    }
}
