//! What the tests share: plans, started clusters, and a few requests.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use highwater_cluster::{HostListeners, ProcessCluster, ResolvedTarget};
use highwater_history::NodeId;
use highwater_interfaces::{ClusterPlan, WireError};
use highwater_sandbox::Sandbox;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use highwater_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use highwater_wire::protocol::messages::*;
use highwater_wire::{Call, StrBytes};
use tempfile::TempDir;

const TOPIC: TopicName = TopicName(StrBytes::from_static_str("lab"));
const MAX_WAIT: Duration = Duration::from_secs(90);

pub fn plan(settings: &[(&str, &str)]) -> ClusterPlan {
    let broker_config = settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    ClusterPlan { brokers: 3, controllers: 1, broker_config, ..ClusterPlan::default() }
}

pub fn resolved(target: &str, plan: &ClusterPlan) -> Result<ResolvedTarget> {
    ResolvedTarget::new(&target.parse()?, plan, std::env::current_exe()?, &mut |_| ())
}

pub fn resolved_text(text: impl AsRef<[u8]>, plan: &ClusterPlan, dir: &Path) -> Result<ResolvedTarget> {
    std::fs::write(dir.join("target.toml"), text)?;
    resolved(&format!("command:{}/target.toml", dir.display()), plan)
}

pub fn example(name: &str) -> String {
    std::fs::read_to_string(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../examples").join(name)).unwrap()
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, expected: &str) -> String {
    let message = format!("{:#}", result.err().unwrap_or_else(|| panic!("accepted; expected {expected:?}")));
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    message
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + MAX_WAIT;
    while !condition().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

pub struct Lab {
    pub cluster: Rc<ProcessCluster>,
    pub run: TempDir,
}

impl Lab {
    pub async fn start(target: &ResolvedTarget, sandbox: Option<Sandbox>) -> Result<Self> {
        Self::start_with(target, sandbox, None).await
    }

    pub async fn start_with(
        target: &ResolvedTarget,
        sandbox: Option<Sandbox>,
        listeners: Option<HostListeners>,
    ) -> Result<Self> {
        let run = tempfile::Builder::new().prefix("a run ").tempdir()?;
        Ok(Self { cluster: ProcessCluster::start(target, sandbox, run.path(), listeners).await?, run })
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.run.path().join(path)).unwrap()
    }

    async fn ask<R: Call>(&self, node: NodeId, version: i16, request: R) -> Result<R::Response, WireError> {
        self.cluster.wire().ask(node, version, request, Duration::from_secs(2)).await
    }

    pub async fn metadata(&self, node: NodeId) -> Result<MetadataResponse, WireError> {
        self.ask(node, 9, MetadataRequest::default().with_topics(None)).await
    }

    /// One partition on brokers 1, 2 and 3, led by 1.
    pub async fn create_topic(&self) {
        let replicas = CreatableReplicaAssignment::default().with_broker_ids([1, 2, 3].map(BrokerId).into());
        let topic =
            CreatableTopic::default().with_name(TOPIC).with_num_partitions(-1).with_replication_factor(-1);
        let request =
            CreateTopicsRequest::default().with_topics(vec![topic.with_assignments(vec![replicas])]);
        let response: CreateTopicsResponse = self.cluster.wire().ask(1, 4, request, MAX_WAIT).await.unwrap();
        assert_eq!(response.topics[0].error_code, 0);
        self.until_isr(1, &[1, 2, 3]).await;
    }

    /// Writes with acks=all to whichever broker accepts it.
    pub async fn write(&self, brokers: &[NodeId]) {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let mut batch = BatchBuilder::new(now);
        batch.push(None, Some(b"value"));
        let partition = PartitionProduceData::default().with_records(Some(batch.finish().into_bytes()));
        let topic = TopicProduceData::default().with_name(TOPIC).with_partition_data(vec![partition]);
        let request =
            ProduceRequest::default().with_acks(-1).with_timeout_ms(1500).with_topic_data(vec![topic]);
        let mut turns = brokers.iter().cycle();
        until("a write is acknowledged", async || {
            let response = self.ask(*turns.next().unwrap(), 7, request.clone()).await;
            response.is_ok_and(|response| response.responses[0].partition_responses[0].error_code == 0)
        })
        .await;
    }

    pub async fn until_isr(&self, asked: NodeId, expected: &[NodeId]) {
        until(&format!("broker {asked} shows the ISR {expected:?}"), async || {
            let topics = self.metadata(asked).await.map(|response| response.topics).unwrap_or_default();
            let members = topics.iter().flat_map(|topic| &topic.partitions).flat_map(|part| &part.isr_nodes);
            let mut isr: Vec<NodeId> = members.map(|id| id.0).collect();
            isr.sort();
            isr == expected
        })
        .await;
    }
}

/// A failed test keeps its logs.
impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.run.disable_cleanup(true);
            eprintln!("the logs are in {}", self.run.path().display());
        }
    }
}
