//! One cluster under the script: its faults, the waits that make the script repeatable, and its transcript.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use highwater_cluster::ProcessCluster;
use highwater_history::NodeId;
use highwater_interfaces::{Block, BlockId, Cluster, Listener, Party, WireError};
use highwater_wire::kraft::PartitionState;
use highwater_wire::protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use highwater_wire::protocol::messages::{BrokerId, CreateTopicsRequest, TopicName};
use highwater_wire::{Call, Uuid};

use crate::metadata_log::{self, History};
use crate::probe::Probe;
use crate::transcript::{Transcript, UNOBSERVED, error_name};

pub const CONTROLLER: NodeId = 101;
pub const MAX_WAIT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub type Settings<'a> = &'a [(&'static str, &'static str)];

pub struct Lab {
    pub cluster: Rc<ProcessCluster>,
    pub transcript: RefCell<Transcript>,
    /// The brokers that are up and hear from the controller.
    pub informed: RefCell<BTreeSet<NodeId>>,
}

impl Lab {
    pub fn new(cluster: Rc<ProcessCluster>) -> Self {
        let informed = RefCell::new(cluster.target().brokers.iter().copied().collect());
        Self { cluster, transcript: RefCell::default(), informed }
    }

    pub fn begin(&self, section: &'static str) {
        self.transcript.borrow_mut().begin(section);
    }

    pub fn note(&self, label: &str, observation: impl ToString) {
        self.transcript.borrow_mut().note(label, observation.to_string());
    }

    pub fn note_answer<T>(
        &self,
        label: &str,
        answer: Result<T, WireError>,
        describe: impl FnOnce(T) -> String,
    ) {
        match answer {
            Ok(answer) => self.note(label, describe(answer)),
            Err(WireError::Disconnected(cause)) if cause.contains("closed") => self.note(label, "closed"),
            Err(error) => self.note(label, format!("{UNOBSERVED}: {error}")),
        }
    }

    pub async fn ask<R: Call>(
        &self,
        node: NodeId,
        version: i16,
        request: R,
    ) -> Result<R::Response, WireError> {
        self.cluster.wire().ask(node, version, request, MAX_WAIT).await
    }

    /// Creates a topic of one partition, and returns once its replicas have taken their roles.
    pub async fn create(
        &self,
        name: &'static str,
        replicas: &[NodeId],
        settings: Settings<'_>,
    ) -> Result<Probe<'_>> {
        let topic = creatable(name, settings).with_assignments(vec![assignment(0, replicas)]);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let created = self.ask(replicas[0], 7, request).await?.topics.remove(0);
        ensure!(created.error_code == 0, "cannot create {name}: {}", error_name(created.error_code));
        let probe = Probe::new(self, name, created.topic_id).on(replicas[0]);
        self.until_state(probe, "it exists", |_| true).await?;
        Ok(probe)
    }

    /// For a topic that the script has not created.
    pub fn probe(&self, name: &'static str) -> Probe<'_> {
        Probe::new(self, name, Uuid::from_u128(0xbad))
    }

    /// Waits for the controller to decide, and then for the brokers to act on it.
    pub async fn until_state(
        &self,
        probe: Probe<'_>,
        what: &str,
        holds: impl Fn(&PartitionState) -> bool,
    ) -> Result<()> {
        let informed = self.informed.borrow().clone();
        until(&format!("{}: {what}", probe.topic), async || {
            let Ok(History { state, .. }) = History::read(self, probe.topic).await else { return false };
            let knowing = informed.iter().map(|broker| probe.on(*broker).knows(&state));
            holds(&state) && futures::future::join_all(knowing).await.into_iter().all(|knows| knows)
        })
        .await
    }

    pub async fn until_isr(&self, probe: Probe<'_>, members: &[NodeId]) -> Result<()> {
        let is_reached =
            |state: &PartitionState| BTreeSet::from_iter(&state.isr) == BTreeSet::from_iter(members);
        self.until_state(probe, &format!("the ISR is {members:?}"), is_reached).await
    }

    pub async fn until_leader(&self, probe: Probe<'_>, leader: NodeId) -> Result<()> {
        self.until_state(probe, &format!("the leader is {leader}"), |state| state.leader == leader).await
    }

    /// Notes the partition as the controller has it, and as the probed broker describes it.
    pub async fn note_state(&self, label: &str, probe: Probe<'_>) -> Result<()> {
        self.note(label, metadata_log::describe(&History::read(self, probe.topic).await?.state));
        probe.metadata(&format!("{label}, in Metadata")).await;
        probe.describe(&format!("{label}, in DescribeTopicPartitions")).await;
        Ok(())
    }

    pub async fn note_history(&self, probe: Probe<'_>) -> Result<()> {
        for (index, record) in History::read(self, probe.topic).await?.records.iter().enumerate() {
            self.note(&format!("metadata record {index} of {}", probe.topic), record);
        }
        Ok(())
    }

    /// Holds replication between two brokers, or all traffic between a broker and the controller.
    pub fn hold(&self, broker: NodeId, other: NodeId) -> Result<BlockId> {
        let listener = if other == CONTROLLER { Listener::Controller } else { Listener::Replication };
        let block = |from, to| Block { from: Party::Node(from), to: Party::Node(to), listener };
        self.cluster.traffic().block(vec![block(broker, other), block(other, broker)])
    }
}

pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) -> Result<()> {
    let deadline = Instant::now() + MAX_WAIT;
    while !condition().await {
        ensure!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

pub fn topic_name(name: &'static str) -> TopicName {
    TopicName(name.into())
}

pub fn creatable(name: &'static str, settings: Settings) -> CreatableTopic {
    let configs = settings.iter().map(|&(key, value)| {
        CreatableTopicConfig::default().with_name(key.into()).with_value(Some(value.into()))
    });
    let topic = CreatableTopic::default().with_name(topic_name(name)).with_configs(configs.collect());
    topic.with_num_partitions(-1).with_replication_factor(-1)
}

pub fn assignment(partition: i32, replicas: &[NodeId]) -> CreatableReplicaAssignment {
    let brokers = replicas.iter().copied().map(BrokerId).collect();
    CreatableReplicaAssignment::default().with_partition_index(partition).with_broker_ids(brokers)
}
