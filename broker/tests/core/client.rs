//! Requests about partition 0 of one topic, whose replicas are brokers 1, 2 and 3 in that order.

use bytes::Bytes;
use highwater_broker::ConnectionId;
use highwater_wire::batch::{BatchBuilder, batches};
use highwater_wire::kraft::{METADATA_TOPIC_ID, MetadataRecord, PartitionState};
use highwater_wire::protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::fetch_response::PartitionData;
use highwater_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use highwater_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use highwater_wire::protocol::messages::*;
use highwater_wire::{Call, Request, Response, ResponseError};

use crate::cluster::{BROKERS, CONTROLLER, Cluster};

pub const ALL: i16 = -1;
pub const SEGMENT: &str = "t-0/00000000000000000000.log";

pub type Settings<'a> = &'a [(&'static str, &'static str)];

pub fn topic() -> TopicName {
    TopicName("t".into())
}

pub fn checked<T>(code: i16, value: T) -> Result<T, ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(value), Err)
}

pub fn batch_of(mut builder: BatchBuilder, value: &str) -> Bytes {
    builder.push(None, Some(value.as_bytes()));
    builder.finish().into_bytes()
}

pub fn produce_request(acks: i16, records: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default().with_records(Some(records));
    let topic = TopicProduceData::default().with_name(topic()).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(acks).with_timeout_ms(5000).with_topic_data(vec![topic])
}

pub fn fetch_request(position: FetchPartition) -> FetchRequest {
    let partitions = vec![position.with_partition_max_bytes(i32::MAX)];
    FetchRequest::default()
        .with_topics(vec![FetchTopic::default().with_topic(topic()).with_partitions(partitions)])
}

pub fn metadata_log_request(epoch: i32, offset: i64) -> FetchRequest {
    let mut request = fetch_request(
        FetchPartition::default()
            .with_current_leader_epoch(epoch)
            .with_fetch_offset(offset)
            .with_last_fetched_epoch((offset > 0).into()),
    );
    request.topics[0].topic_id = METADATA_TOPIC_ID;
    request
}

pub fn list_offsets_request(replica_id: i32, timestamp: i64) -> ListOffsetsRequest {
    let partitions = vec![ListOffsetsPartition::default().with_timestamp(timestamp)];
    let topics = vec![ListOffsetsTopic::default().with_name(topic()).with_partitions(partitions)];
    ListOffsetsRequest::default().with_replica_id(replica_id.into()).with_topics(topics)
}

pub fn creatable(settings: Settings) -> CreatableTopic {
    let configs = [("min.insync.replicas", "2")].iter().chain(settings);
    let configs = configs.map(|&(key, value)| {
        CreatableTopicConfig::default().with_name(key.into()).with_value(Some(value.into()))
    });
    CreatableTopic::default()
        .with_name(topic())
        .with_num_partitions(-1)
        .with_replication_factor(-1)
        .with_assignments(vec![
            CreatableReplicaAssignment::default().with_broker_ids(BROKERS.map(BrokerId).into()),
        ])
        .with_configs(configs.collect())
}

pub fn values(records: Option<Bytes>) -> Vec<Bytes> {
    let data = batches(records.unwrap_or_default()).map(Result::unwrap).filter(|batch| !batch.is_control());
    data.flat_map(|batch| batch.records().unwrap()).map(|record| record.unwrap().value.unwrap()).collect()
}

impl Cluster {
    pub fn with_topic(node_settings: Settings, topic_settings: Settings) -> Self {
        let mut cluster = Self::start(node_settings);
        cluster.create(creatable(topic_settings)).unwrap();
        cluster.until_logged(1, "t-0: leader in");
        cluster.until("the logs exist", |cluster| {
            BROKERS.iter().all(|id| cluster.machine(*id).disk.files.contains_key("t-0/partition.metadata"))
        });
        cluster
    }

    pub fn send(&mut self, to: i32, version: i16, request: impl Into<Request>) -> ConnectionId {
        let connection = self.connect(to);
        self.send_on(connection, "CLIENT".into(), version, &request.into());
        connection
    }

    /// `None` if the connection is closed instead.
    #[track_caller]
    pub fn answer(&mut self, connection: ConnectionId) -> Option<Response> {
        self.until("the answer comes", |cluster| cluster.answers.contains_key(&connection));
        self.answers[&connection][0].clone()
    }

    #[track_caller]
    pub fn call<C: Call>(&mut self, to: i32, version: i16, request: C) -> C::Response {
        let connection = self.send(to, version, request);
        self.answer(connection).expect("the connection stays open").try_into().unwrap()
    }

    pub fn create(&mut self, topic: CreatableTopic) -> Result<(), ResponseError> {
        checked(
            self.call(1, 5, CreateTopicsRequest::default().with_topics(vec![topic])).topics[0].error_code,
            (),
        )
    }

    pub fn builder(&self) -> BatchBuilder {
        BatchBuilder::new(self.now.as_millis() as i64)
    }

    pub fn start_produce(&mut self, to: i32, acks: i16, value: &str) -> ConnectionId {
        self.send(to, 7, produce_request(acks, batch_of(self.builder(), value)))
    }

    #[track_caller]
    pub fn produced(&mut self, connection: ConnectionId) -> Result<i64, ResponseError> {
        let response =
            ProduceResponse::try_from(self.answer(connection).ok_or(ResponseError::NetworkException)?)
                .unwrap();
        let answer = &response.responses[0].partition_responses[0];
        checked(answer.error_code, answer.base_offset)
    }

    #[track_caller]
    pub fn produce(&mut self, to: i32, acks: i16, value: &str) -> Result<i64, ResponseError> {
        let connection = self.start_produce(to, acks, value);
        self.produced(connection)
    }

    pub fn fetch(&mut self, from: i32, version: i16, request: FetchRequest) -> PartitionData {
        self.call(from, version, request).responses.remove(0).partitions.remove(0)
    }

    /// Everything that a consumer can read there.
    pub fn consume(&mut self, from: i32) -> Vec<Bytes> {
        let answer = self.fetch(from, 11, fetch_request(FetchPartition::default()));
        values(checked(answer.error_code, answer.records).unwrap())
    }

    pub fn latest(&mut self, from: i32, replica_id: i32) -> Result<i64, ResponseError> {
        let answer =
            self.call(from, 5, list_offsets_request(replica_id, -1)).topics.remove(0).partitions.remove(0);
        checked(answer.error_code, answer.offset)
    }

    pub fn high_watermark(&mut self, leader: i32) -> Result<i64, ResponseError> {
        self.latest(leader, -1)
    }

    pub fn log_end(&mut self, replica: i32) -> i64 {
        self.latest(replica, -2).unwrap()
    }

    /// The partition as the controller's disk has it.
    pub fn state(&self) -> PartitionState {
        let file = &self.machines[&CONTROLLER].disk.files["__cluster_metadata-0/00000000000000000000.log"];
        let mut current = PartitionState::default();
        for value in values(Some(file.data[..file.durable].to_vec().into())) {
            match MetadataRecord::decode(&value).unwrap() {
                MetadataRecord::Partition { state, .. } => current = state,
                MetadataRecord::PartitionChange { change, .. } => current.apply(&change),
                MetadataRecord::ClearElr { .. } => current.clear_elr(),
                _ => {}
            }
        }
        current
    }

    /// Also lets the news reach the brokers.
    #[track_caller]
    pub fn until_state(&mut self, holds: impl Fn(&PartitionState) -> bool) -> PartitionState {
        self.until("the partition changes", |cluster| {
            cluster.run(9);
            holds(&cluster.state())
        });
        self.run(10);
        self.state()
    }

    #[track_caller]
    pub fn until_isr(&mut self, members: &[i32]) -> PartitionState {
        self.until_state(|state| {
            state.isr.len() == members.len() && members.iter().all(|id| state.isr.contains(id))
        })
    }

    pub fn has_log(&mut self, id: i32) -> bool {
        self.machine(id).disk.files.keys().any(|path| path.starts_with("t-0"))
    }

    pub fn earliest(&mut self, replica: i32) -> i64 {
        self.call(replica, 5, list_offsets_request(-2, -2)).topics[0].partitions[0].offset
    }

    pub fn restart(&mut self, id: i32) {
        self.boot(id);
        self.until_logged(id, "serving");
    }
}
