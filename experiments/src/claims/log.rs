//! A lab's topic of one partition, written and read without a client library.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use highwater_admin::{ConfigResource, Error, Fetch, OffsetQuery};
use highwater_history::{Acks, NodeId, Offset};
use highwater_interfaces::Topics;
use highwater_wire::ResponseError;
use highwater_wire::batch::{Batch, BatchBuilder, Record, batches};

use super::lab::{LEADER, Lab};

pub const ALL: Acks = Acks::All;
/// How long a leader may wait for its followers.
pub const REPLICATION_TIME: Duration = Duration::from_secs(3);

/// The leader's answer to a write: the first offset, or an error code.
type Answer = Result<Offset, ResponseError>;

pub struct Log<'a> {
    pub lab: Lab<'a>,
    pub name: &'static str,
}

impl Log<'_> {
    pub fn topics(&self) -> Topics {
        Topics::new([self.name], 1)
    }

    pub async fn settings(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.lab.client(LEADER).configs(ConfigResource::Topic, self.name).await?.values())
    }

    /// One batch of keys and values.
    pub fn batch(&self, records: &[(Option<&str>, Option<&str>)]) -> Vec<u8> {
        let mut batch = BatchBuilder::new(self.lab.timestamp());
        records.iter().for_each(|(key, value)| batch.push(key.map(str::as_bytes), value.map(str::as_bytes)));
        batch.finish().into_bytes().into()
    }

    pub async fn produce(&self, acks: Acks, records: &[(Option<&str>, Option<&str>)]) -> Result<Answer> {
        self.send(acks, self.batch(records)).await
    }

    /// The leader's answer to an acks=all batch that it cannot append, as its CRC is wrong.
    pub async fn produce_corrupt(&self) -> Result<Answer> {
        let mut batch = self.batch(&[(None, Some("corrupt"))]);
        *batch.last_mut().expect("it has a record") ^= 1;
        self.send(ALL, batch).await
    }

    async fn send(&self, acks: Acks, batch: Vec<u8>) -> Result<Answer> {
        match self.lab.client(LEADER).produce(self.name, 0, batch.into(), acks, REPLICATION_TIME).await {
            Err(Error::Refused { code, .. }) => Ok(Err(code)),
            answer => Ok(Ok(answer?)),
        }
    }

    /// Each record is a batch of its own. Returns how long each took to be acknowledged.
    pub async fn write(&self, acks: Acks, count: usize) -> Result<Vec<Duration>> {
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
        self.lab
            .until("the leader answers", async || self.offset(LEADER, OffsetQuery::HighWatermark).await)
            .await
    }

    pub async fn start(&self) -> Result<Offset> {
        self.offset(LEADER, OffsetQuery::LogStart).await
    }

    pub async fn end_on(&self, node: NodeId) -> Result<Offset> {
        self.offset(node, OffsetQuery::ReplicaLogEnd).await
    }

    pub async fn until_end_on(&self, node: NodeId, end: Offset) -> Result<()> {
        let has_it = async || (self.end_on(node).await? >= end).then_some(()).context("its log is shorter");
        self.lab.until(&format!("broker {node} has {end} records"), has_it).await
    }

    async fn offset(&self, node: NodeId, query: OffsetQuery) -> Result<Offset> {
        Ok(self.lab.client(node).offset(self.name, 0, query).await?)
    }

    pub async fn isr(&self) -> Result<Vec<NodeId>> {
        let topic = self.lab.client(LEADER).metadata(Some(&[self.name])).await?.topics.pop();
        let partition =
            topic.and_then(|mut it| it.partitions.pop()).context("the broker does not know the topic")?;
        ensure!(partition.leader_id == LEADER, "broker {LEADER} does not lead");
        let mut isr: Vec<_> = partition.isr_nodes.iter().map(|id| id.0).collect();
        isr.sort();
        Ok(isr)
    }

    pub async fn until_isr(&self, expected: &[NodeId]) -> Result<()> {
        let is_so = async || {
            let isr = self.isr().await?;
            (isr == expected).then_some(()).with_context(|| format!("it is {isr:?}"))
        };
        self.lab.until(&format!("the ISR is {expected:?}"), is_so).await
    }

    /// What a consumer is given from there, in one answer.
    pub async fn fetch(&self, from: Offset) -> Result<Vec<Batch>> {
        let (records, _) = self.lab.client(LEADER).fetch(Fetch::new(self.name, 0, from)).await?;
        Ok(batches(records).collect::<Result<_, _>>()?)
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
