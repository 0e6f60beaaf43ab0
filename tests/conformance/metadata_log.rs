//! A partition's history, as the controller's metadata log records it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use highwater_wire::Uuid;
use highwater_wire::batch::batches;
use highwater_wire::kraft::{METADATA_TOPIC_ID, MetadataRecord, PartitionChange, PartitionState};
use highwater_wire::protocol::messages::FetchRequest;
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::fetch_response::PartitionData;

use crate::lab::{CONTROLLER, Lab};
use crate::transcript::error_name;

const FETCH_BYTES: i32 = 8 << 20;
/// The lone controller is never restarted.
const QUORUM_EPOCH: i32 = 1;

/// Partition 0 of one topic.
#[derive(Default)]
pub struct History {
    pub topic_id: Uuid,
    pub state: PartitionState,
    /// The fields that each record sets, and the state after it.
    pub records: Vec<String>,
}

impl History {
    pub async fn read(lab: &Lab, topic: &str) -> Result<Self> {
        let mut history = Self::default();
        committed_records(lab).await?.into_iter().for_each(|record| history.apply(topic, record));
        ensure!(!history.records.is_empty(), "the metadata log has no topic {topic}");
        Ok(history)
    }

    fn apply(&mut self, topic: &str, record: MetadataRecord) {
        let what = match record {
            MetadataRecord::Topic { name, topic_id } if name == topic => return self.topic_id = topic_id,
            MetadataRecord::Partition { topic_id, partition: 0, state } if topic_id == self.topic_id => {
                self.state = state;
                "creates".to_owned()
            }
            MetadataRecord::PartitionChange { topic_id, partition: 0, change }
                if topic_id == self.topic_id =>
            {
                self.state.apply(&change);
                format!("sets {}", fields_set(&change))
            }
            MetadataRecord::ClearElr { topic: name } if name == topic => {
                self.state.clear_elr();
                "clears the ELR".to_owned()
            }
            _ => return,
        };
        self.records.push(format!("{what}: {}", describe(&self.state)));
    }
}

fn fields_set(change: &PartitionChange) -> String {
    let fields = BTreeMap::from([
        ("adding", change.adding.is_some()),
        ("removing", change.removing.is_some()),
        ("elr", change.elr.is_some()),
        ("isr", change.isr.is_some()),
        ("last_known", change.last_known_elr.is_some()),
        ("leader", change.leader.is_some()),
        ("recovery", change.recovery.is_some()),
        ("replicas", change.replicas.is_some()),
    ]);
    fields.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect::<Vec<_>>().join("+")
}

pub fn describe(state: &PartitionState) -> String {
    let PartitionState { leader, leader_epoch, partition_epoch, isr, elr, last_known_elr, recovery, .. } =
        state;
    let PartitionState { replicas, adding, removing, .. } = state;
    format!(
        "leader={leader} epoch={leader_epoch} isr={isr:?} elr={elr:?} last_known={last_known_elr:?} \
         {recovery:?} partition_epoch={partition_epoch} replicas={replicas:?} adding={adding:?} removing={removing:?}"
    )
}

async fn fetch(lab: &Lab, epoch: i32, offset: i64, last_fetched_epoch: i32) -> Result<PartitionData> {
    let start = FetchPartition::default()
        .with_current_leader_epoch(epoch)
        .with_fetch_offset(offset)
        .with_last_fetched_epoch(last_fetched_epoch)
        .with_partition_max_bytes(FETCH_BYTES);
    let topic = FetchTopic::default().with_topic_id(METADATA_TOPIC_ID).with_partitions(vec![start]);
    let request = FetchRequest::default().with_max_bytes(FETCH_BYTES).with_topics(vec![topic]);
    let response = lab.ask(CONTROLLER, 13, request).await?;
    response.responses.into_iter().flat_map(|topic| topic.partitions).next().context("no partition answered")
}

/// The two logs hold different records, so only the errors are compared.
pub async fn note_refusals(lab: &Lab) -> Result<()> {
    lab.begin("metadata log");
    for (label, epoch, offset, last_fetched_epoch) in [
        ("from the start", QUORUM_EPOCH, 0, 0),
        ("stale epoch", 0, 0, 0),
        ("future epoch", 9, 0, 0),
        ("no epoch", -1, 0, 0),
        ("no last fetched epoch", QUORUM_EPOCH, 0, -1),
        ("future last fetched epoch", QUORUM_EPOCH, 1, 9),
        ("negative offset", QUORUM_EPOCH, -1, 0),
    ] {
        lab.note(label, error_name(fetch(lab, epoch, offset, last_fetched_epoch).await?.error_code));
    }
    Ok(())
}

async fn committed_records(lab: &Lab) -> Result<Vec<MetadataRecord>> {
    let answer = fetch(lab, QUORUM_EPOCH, 0, 0).await?;
    ensure!(answer.error_code == 0, "the controller answered {}", error_name(answer.error_code));
    let mut records = Vec::new();
    for batch in batches(answer.records.unwrap_or_default()) {
        let batch = batch?;
        if !batch.is_control() && batch.last_offset() < answer.high_watermark {
            for record in batch.records()? {
                records.push(MetadataRecord::decode(&record?.value.unwrap_or_default())?);
            }
        }
    }
    Ok(records)
}
