//! A lab's topic of one partition, written and read without a client library.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use highwater_history::{NodeId, Offset};
use highwater_interfaces::Topics;
use highwater_wire::ResponseError;
use highwater_wire::batch::{Batch, BatchBuilder, Record, batches};
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use highwater_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use highwater_wire::protocol::messages::{
    BrokerId, FetchRequest, ListOffsetsRequest, MetadataRequest, ProduceRequest, TopicName,
};

use super::lab::{LEADER, Lab, check};

pub const ALL: i16 = -1;
/// How long a leader may wait for its followers.
pub const REPLICATION_TIME: Duration = Duration::from_secs(3);
const FETCH_BYTES: i32 = 4 << 20;
/// Replica ids: a consumer is told the high watermark, and a debugger the end of that replica's log.
const CONSUMER: i32 = -1;
const DEBUGGER: i32 = -2;
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

pub struct Log<'a> {
    pub lab: Lab<'a>,
    pub name: TopicName,
}

impl Log<'_> {
    pub fn topics(&self) -> Topics {
        Topics::new([self.name.as_str()], 1)
    }

    pub fn request(&self, acks: i16, records: &[(Option<&str>, Option<&str>)]) -> ProduceRequest {
        let mut batch = BatchBuilder::new(self.lab.timestamp());
        records.iter().for_each(|(key, value)| batch.push(key.map(str::as_bytes), value.map(str::as_bytes)));
        let partition = PartitionProduceData::default().with_records(Some(batch.finish().into_bytes()));
        let topic =
            TopicProduceData::default().with_name(self.name.clone()).with_partition_data(vec![partition]);
        ProduceRequest::default()
            .with_acks(acks)
            .with_timeout_ms(REPLICATION_TIME.as_millis() as i32)
            .with_topic_data(vec![topic])
    }

    /// One batch of keys and values. The inner error is the broker's answer.
    pub async fn produce(
        &self,
        acks: i16,
        records: &[(Option<&str>, Option<&str>)],
    ) -> Result<Result<Offset, ResponseError>> {
        self.send(self.request(acks, records)).await
    }

    /// The leader's answer to an acks=all batch that it cannot append, as its CRC is wrong.
    pub async fn produce_corrupt(&self) -> Result<Result<Offset, ResponseError>> {
        let mut request = self.request(ALL, &[(None, Some("corrupt"))]);
        let batch = &mut request.topic_data[0].partition_data[0].records;
        let mut bytes = batch.take().unwrap_or_default().to_vec();
        *bytes.last_mut().expect("it has a record") ^= 1;
        *batch = Some(bytes.into());
        self.send(request).await
    }

    async fn send(&self, request: ProduceRequest) -> Result<Result<Offset, ResponseError>> {
        let response = self.lab.ask(LEADER, 7, request).await?;
        let answer = response
            .responses
            .iter()
            .flat_map(|topic| &topic.partition_responses)
            .next()
            .context("no partition in the answer")?;
        Ok(ResponseError::try_from_code(answer.error_code).map_or(Ok(answer.base_offset), Err))
    }

    /// Each record is a batch of its own. Returns how long each took to be acknowledged.
    pub async fn write(&self, acks: i16, count: usize) -> Result<Vec<Duration>> {
        let mut lengths = Vec::new();
        for number in 0..count {
            let (answer, length) =
                self.lab.timed(self.produce(acks, &[(None, Some(&number.to_string()))])).await?;
            answer.context("a write was refused")?;
            lengths.push(length);
        }
        Ok(lengths)
    }

    /// Waits until the leader answers, as after a restart.
    pub async fn high_watermark(&self) -> Result<Offset> {
        self.lab.until("the leader answers", async || self.offset(LEADER, CONSUMER, LATEST).await).await
    }

    pub async fn start(&self) -> Result<Offset> {
        self.offset(LEADER, CONSUMER, EARLIEST).await
    }

    pub async fn end_on(&self, node: NodeId) -> Result<Offset> {
        self.offset(node, DEBUGGER, LATEST).await
    }

    pub async fn until_end_on(&self, node: NodeId, end: Offset) -> Result<()> {
        let has_it = async || (self.end_on(node).await? >= end).then_some(()).context("its log is shorter");
        self.lab.until(&format!("broker {node} has {end} records"), has_it).await
    }

    async fn offset(&self, node: NodeId, asker: i32, timestamp: i64) -> Result<Offset> {
        let partitions = vec![ListOffsetsPartition::default().with_timestamp(timestamp)];
        let topic = ListOffsetsTopic::default().with_name(self.name.clone()).with_partitions(partitions);
        let response = self
            .lab
            .ask(
                node,
                5,
                ListOffsetsRequest::default().with_replica_id(BrokerId(asker)).with_topics(vec![topic]),
            )
            .await?;
        let answer = response
            .topics
            .iter()
            .flat_map(|topic| &topic.partitions)
            .next()
            .context("no partition in the answer")?;
        check(answer.error_code).map(|()| answer.offset)
    }

    pub async fn isr(&self) -> Result<Vec<NodeId>> {
        let response = self.lab.ask(LEADER, 9, MetadataRequest::default().with_topics(None)).await?;
        let topic = response.topics.iter().find(|topic| topic.name.as_ref() == Some(&self.name));
        let partition =
            topic.and_then(|topic| topic.partitions.first()).context("the broker does not know the topic")?;
        ensure!(partition.leader_id == LEADER, "broker {LEADER} does not lead");
        let mut isr: Vec<_> = partition.isr_nodes.iter().map(|id| id.0).collect();
        isr.sort();
        Ok(isr)
    }

    pub async fn until_isr(&self, expected: &[NodeId]) -> Result<()> {
        let is_so = async || {
            self.isr()
                .await
                .and_then(|isr| (isr == expected).then_some(()).with_context(|| format!("it is {isr:?}")))
        };
        self.lab.until(&format!("the ISR is {expected:?}"), is_so).await
    }

    /// What a consumer is given from there, in one answer.
    pub async fn fetch(&self, from: Offset) -> Result<Vec<Batch>> {
        let partitions =
            vec![FetchPartition::default().with_fetch_offset(from).with_partition_max_bytes(FETCH_BYTES)];
        let topic = FetchTopic::default().with_topic(self.name.clone()).with_partitions(partitions);
        let request = FetchRequest::default()
            .with_replica_id(BrokerId(CONSUMER))
            .with_max_bytes(FETCH_BYTES)
            .with_topics(vec![topic]);
        let response = self.lab.ask(LEADER, 11, request).await?;
        let answer = response
            .responses
            .into_iter()
            .flat_map(|topic| topic.partitions)
            .next()
            .context("no partition in the answer")?;
        check(answer.error_code)?;
        Ok(batches(answer.records.unwrap_or_default()).collect::<Result<_, _>>()?)
    }

    /// All that a consumer can read now.
    pub async fn read(&self) -> Result<Vec<Record>> {
        let (mut records, mut from) = (Vec::new(), self.start().await?);
        loop {
            let batches = self.fetch(from).await?;
            let Some(last) = batches.last() else { return Ok(records) };
            from = last.next_offset();
            for batch in batches {
                records.extend(batch.records()?.collect::<Result<Vec<_>, _>>()?);
            }
        }
    }
}
