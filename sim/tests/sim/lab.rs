//! A simulated cluster with one topic, and short ways to drive it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use highwater_history::{Entry, Event, NodeId, Offset, Subtopic, Value};
use highwater_interfaces::{
    Block, BlockId, ClientSettings, ClusterPlan, Consumer, ConsumerReport, Delivery, Journal, Listener,
    Outgoing, Party, Producer, ProducerReport, Topics, WireError, World,
};
use highwater_sim::Simulation;
use highwater_wire::protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use highwater_wire::protocol::messages::{
    BrokerId, CreateTopicsRequest, CreateTopicsResponse, MetadataRequest, MetadataResponse, TopicName,
};

pub const TOPIC: &str = "orders";
pub const CONTROLLER: NodeId = 101;
pub const SECOND: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(60);
/// Most tests run under several seeds, to meet fast and slow networks and disks.
const SEEDS: Range<u64> = 0..6;

pub fn settings(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub fn topics() -> Topics {
    Topics::new([TOPIC], 1)
}

pub fn plan(broker_config: &[(&str, &str)]) -> ClusterPlan {
    ClusterPlan {
        brokers: 3,
        controllers: 1,
        broker_config: settings(broker_config),
        ..ClusterPlan::default()
    }
}

pub struct Lab {
    pub world: World,
    pub history: Rc<RefCell<Vec<Entry>>>,
}

/// Prints the nodes' logs when a test fails.
struct LogsOnFailure<'a>(&'a Simulation, u64);

impl Drop for LogsOnFailure<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0
                .take_logs()
                .iter()
                .for_each(|(node, log)| eprintln!("seed {}, node {node}:\n{log}", self.1));
        }
    }
}

/// Runs `test` on a healthy cluster whose topic has one partition, led by broker 1. Also returns the logs.
pub fn run<T>(
    plan: &ClusterPlan,
    seed: u64,
    test: impl AsyncFnOnce(&Lab) -> T,
) -> (T, Vec<(NodeId, String)>) {
    let sim = Simulation::new(plan, seed).unwrap();
    let _logs = LogsOnFailure(&sim, seed);
    let history = Rc::new(RefCell::new(Vec::new()));
    let sink = history.clone();
    let journal = Rc::new(Journal::new(sim.clock(), Box::new(move |entry| sink.borrow_mut().push(entry))));
    sim.attach(journal.clone());
    journal.record(Event::Subtopic(Subtopic {
        name: TOPIC.to_owned(),
        partitions: 1,
        ..Subtopic::default()
    }));
    let world = World {
        orders: Rc::default(),
        clock: sim.clock(),
        cluster: sim.cluster(),
        wire: sim.wire(),
        clients: sim.clients(),
        journal,
    };
    let lab = Lab { world, history };
    let output = sim.block_on(lab.world.clock.within(5 * MAX_WAIT, async {
        lab.create_topic().await;
        test(&lab).await
    }));
    assert_eq!(lab.world.cluster.take_exits(), []);
    (output.expect("the test never ended"), sim.take_logs())
}

pub fn on_seeds(broker_config: &[(&str, &str)], test: impl AsyncFn(&Lab)) {
    SEEDS.for_each(|seed| drop(run(&plan(broker_config), seed, &test)));
}

impl Lab {
    pub async fn metadata(&self, node: NodeId) -> Result<MetadataResponse, WireError> {
        self.world.wire.ask(node, 9, MetadataRequest::default().with_topics(None), SECOND).await
    }

    /// Waits until `node` reports a leader and an ISR size that satisfy `condition`.
    pub async fn until_partition(&self, node: NodeId, condition: impl Fn(NodeId, usize) -> bool) {
        self.until_metadata(node, |metadata| {
            let mut partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
            partitions.any(|partition| condition(partition.leader_id.0, partition.isr_nodes.len()))
        })
        .await;
    }

    pub async fn restart_brokers(&self) {
        for node in 1..=3 {
            self.world.cluster.start(node).await.unwrap();
        }
        self.until_partition(1, |leader, isr| leader > 0 && isr == 3).await;
    }

    pub fn block(&self, from: Party, to: Party, listener: Listener) -> BlockId {
        self.world.cluster.traffic().block(vec![Block { from, to, listener }]).unwrap()
    }

    /// Stops brokers 2 and 3 from fetching from broker 1.
    pub fn cut_off_followers(&self) -> [BlockId; 2] {
        [2, 3].map(|follower| self.block(Party::Node(1), Party::Node(follower), Listener::Replication))
    }

    pub fn producer(&self, own: &[(&str, &str)]) -> Writer {
        let (producer, reports) = self.world.clients.producer(&topics(), &client_settings(own)).unwrap();
        Writer { producer, reports, errors: Vec::new() }
    }

    pub fn consumer(&self, own: &[(&str, &str)]) -> Reader {
        Reader(self.world.clients.consumer(&topics(), &client_settings(own)).unwrap())
    }

    pub async fn until_metadata(&self, node: NodeId, condition: impl Fn(&MetadataResponse) -> bool) {
        let deadline = self.world.clock.now() + MAX_WAIT;
        while !self.metadata(node).await.is_ok_and(|metadata| condition(&metadata)) {
            assert!(self.world.clock.now() < deadline, "broker {node} never reported the awaited state");
            self.world.clock.sleep(SECOND / 50).await;
        }
    }

    pub async fn create_topic(&self) {
        self.until_metadata(1, |metadata| metadata.brokers.len() == 3).await;
        let replicas =
            CreatableReplicaAssignment::default().with_broker_ids([1, 2, 3].map(BrokerId).to_vec());
        let topic = CreatableTopic::default()
            .with_name(TopicName(TOPIC.into()))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(vec![replicas]);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let response: CreateTopicsResponse = self.world.wire.ask(1, 4, request, 5 * SECOND).await.unwrap();
        assert_eq!(response.topics[0].error_code, 0);
        for node in 1..=3 {
            self.until_partition(node, |leader, isr| (leader, isr) == (1, 3)).await;
        }
        self.world.cluster.make_durable().await.unwrap();
    }
}

pub fn client_settings(own: &[(&str, &str)]) -> ClientSettings {
    let quick = [
        ("reconnect.backoff.max.ms", "200"),
        ("socket.timeout.ms", "1000"),
        ("socket.connection.setup.timeout.ms", "1000"),
        ("topic.metadata.refresh.interval.ms", "500"),
    ];
    settings(&[&quick, own].concat())
}

pub struct Writer {
    pub producer: Box<dyn Producer>,
    pub reports: UnboundedReceiver<ProducerReport>,
    pub errors: Vec<String>,
}

impl Writer {
    pub fn send(&self, values: Range<Value>) {
        values.for_each(|value| self.try_send(0, value, &value.to_be_bytes()).unwrap());
    }

    pub fn try_send(&self, partition: i32, value: Value, payload: &[u8]) -> Result<(), String> {
        self.producer.send(Outgoing { partition, value, key: None, payload, tombstone: false })
    }

    pub async fn deliveries(&mut self, count: usize) -> Vec<Delivery> {
        let mut deliveries = Vec::new();
        while deliveries.len() < count {
            match self.reports.next().await.unwrap() {
                ProducerReport::Delivery(delivery) => deliveries.push(delivery),
                ProducerReport::Error(error) => self.errors.push(error),
                ProducerReport::Fatal(error) => panic!("{error}"),
                ProducerReport::Settings(_) => {}
            }
        }
        deliveries
    }

    /// Sends these values and demands that each is acknowledged.
    pub async fn write(&mut self, values: Range<Value>) -> Vec<Delivery> {
        self.send(values.clone());
        let deliveries = self.deliveries(values.count()).await;
        assert!(deliveries.iter().all(|delivery| delivery.error.is_none()), "{deliveries:?}");
        deliveries
    }
}

pub struct Reader(pub Consumer);

impl Reader {
    pub async fn read(&mut self, count: usize) -> Vec<(Offset, Value)> {
        let mut records = Vec::new();
        while records.len() < count {
            match self.0.reports.next().await.unwrap() {
                ConsumerReport::Record(record) => {
                    records
                        .push((record.offset, Value::from_be_bytes(record.payload[..].try_into().unwrap())));
                }
                ConsumerReport::Error(_)
                | ConsumerReport::Reset { .. }
                | ConsumerReport::Assigned(_)
                | ConsumerReport::Revoked(_) => {}
                ConsumerReport::Corrupt { problem, .. } => panic!("{problem}"),
                ConsumerReport::Shared { .. } => panic!("the simulator has no share groups"),
            }
        }
        records
    }
}

/// These values at consecutive offsets.
pub fn at(first: Offset, values: Range<Value>) -> Vec<(Offset, Value)> {
    (first..).zip(values).collect()
}
