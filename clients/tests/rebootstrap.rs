//! Each kind of client goes on after a Metadata response that lists no broker.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use highwater_clients::RdKafkaClients;
use highwater_interfaces::{
    ClientSettings, Clients, ConsumerReport, Delivery, Outgoing, ProducerReport, Topics,
};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};
use rdkafka::types::RDKafkaApiKey;
use rdkafka::{ClientConfig, bindings};

const BROKERS: i32 = 3;
const NEW_BROKER: i32 = BROKERS + 1;

/// The rdkafka crate's own mock cluster cannot hide a broker.
struct Cluster {
    mock: *mut bindings::rd_kafka_mock_cluster_t,
    _owner: BaseConsumer,
}

// Each call is safe for the same reason: the mock cluster and its owner live until this is dropped.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Cluster {
    fn start() -> Self {
        let owner: BaseConsumer = ClientConfig::new().create().unwrap();
        let mock = unsafe { bindings::rd_kafka_mock_cluster_new(owner.client().native_ptr(), BROKERS) };
        unsafe {
            bindings::rd_kafka_mock_topic_create(mock, c"orders".as_ptr(), 1, 1);
            // Later versions name the leader in a refusal, and the mock crashes if there is none.
            bindings::rd_kafka_mock_set_apiversion(mock, RDKafkaApiKey::Produce as i16, 0, 9);
            bindings::rd_kafka_mock_set_apiversion(mock, RDKafkaApiKey::Fetch as i16, 0, 11);
        }
        Self { mock, _owner: owner }
    }

    fn clients(&self) -> RdKafkaClients {
        let servers = unsafe { CStr::from_ptr(bindings::rd_kafka_mock_cluster_bootstraps(self.mock)) };
        RdKafkaClients::of_own_cluster(servers.to_str().unwrap().to_owned())
    }

    /// Lists no broker until the only client has gone on asking after such an answer, and then a new one.
    fn fence_and_replace_the_brokers(&self, mut meanwhile: impl FnMut()) {
        unsafe {
            for broker in 1..=BROKERS {
                bindings::rd_kafka_mock_broker_remove_from_metadata(self.mock, broker);
            }
            bindings::rd_kafka_mock_start_request_tracking(self.mock);
        }
        wait_until("the client goes on asking for metadata", || {
            meanwhile();
            self.metadata_requests() >= 10
        });
        unsafe {
            bindings::rd_kafka_mock_broker_add(self.mock, NEW_BROKER);
            bindings::rd_kafka_mock_partition_set_leader(self.mock, c"orders".as_ptr(), 0, NEW_BROKER);
        }
    }

    fn metadata_requests(&self) -> usize {
        let mut count = 0;
        unsafe {
            let requests = bindings::rd_kafka_mock_get_requests(self.mock, &raw mut count);
            let keys = (0..count).map(|it| bindings::rd_kafka_mock_request_api_key(*requests.add(it)));
            let asked = keys.filter(|key| *key == RDKafkaApiKey::Metadata as i16).count();
            bindings::rd_kafka_mock_request_destroy_array(requests, count);
            asked
        }
    }

    /// With a producer of its own, which is gone before this returns.
    fn write(&self) {
        let servers = (self.clients().bootstrap_servers)();
        let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", servers).create().unwrap();
        producer.send(BaseRecord::<(), str>::to("orders").payload("x")).unwrap();
        producer.flush(Duration::from_secs(60)).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // SAFETY: its owner is dropped after this, and nothing else uses it.
        unsafe { bindings::rd_kafka_mock_cluster_destroy(self.mock) };
    }
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn settings(more: &[(&str, &str)]) -> ClientSettings {
    let own = [
        ("topic.metadata.refresh.interval.ms", "100"),
        ("fetch.wait.max.ms", "10"),
        // Otherwise a race among its closing connections often makes librdkafka start again by itself.
        ("metadata.recovery.strategy", "none"),
    ];
    let all = own.iter().chain(more);
    all.map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

fn topics() -> Topics {
    Topics::new(["orders"], 1)
}

#[test]
fn a_producer_writes_again_after_it_was_told_of_no_broker() {
    let cluster = Cluster::start();
    let (producer, mut reports) = cluster.clients().producer(&topics(), &settings(&[])).unwrap();
    let mut write_to = |broker| {
        wait_until("a record is acknowledged", || {
            _ = producer.send(Outgoing {
                partition: 0,
                value: 0,
                key: None,
                payload: b"x",
                tombstone: false,
            });
            std::iter::from_fn(|| reports.try_recv().ok()).any(
                |it| matches!(it, ProducerReport::Delivery(Delivery { broker: by, .. }) if by == Some(broker)),
            )
        });
    };
    write_to(1);
    cluster.fence_and_replace_the_brokers(|| ());
    write_to(NEW_BROKER);
}

fn reads_again(cluster: &Cluster, mut poll: impl FnMut() -> Vec<ConsumerReport>) {
    let has_record_of = |reports: Vec<ConsumerReport>, broker| {
        reports.iter().any(|it| matches!(it, ConsumerReport::Record(it) if it.broker == Some(broker)))
    };
    cluster.write();
    wait_until("a record is read", || has_record_of(poll(), 1));
    cluster.fence_and_replace_the_brokers(|| drop(poll()));
    cluster.write();
    wait_until("a record is read from the new broker", || has_record_of(poll(), NEW_BROKER));
}

#[test]
fn a_consumer_reads_again_after_it_was_told_of_no_broker() {
    let cluster = Cluster::start();
    let mut consumer = cluster.clients().consumer(&topics(), &settings(&[("group.id", "g")])).unwrap();
    reads_again(&cluster, || std::iter::from_fn(|| consumer.reports.try_recv().ok()).collect());
}

#[test]
fn a_member_reads_again_after_it_was_told_of_no_broker() {
    let cluster = Cluster::start();
    let settings =
        settings(&[("group.id", "g"), ("auto.offset.reset", "earliest"), ("session.timeout.ms", "3000")]);
    let mut member = cluster.clients().member(&topics(), &settings).unwrap();
    reads_again(&cluster, || block_on(member.poll(Duration::from_millis(100))));
}
