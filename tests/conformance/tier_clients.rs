//! Other clients against the bundled cluster. Needs kcat, and a Python that has kafka-python.

use std::process::Command;
use std::rc::Rc;

use highwater_cluster::TcpWire;
use highwater_interfaces::Wire;
use highwater_wire::batch::{Batch, Codec, batches};
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::{FetchRequest, FetchResponse};

use crate::held::Held;
use crate::lab::{MAX_WAIT, topic_name};
use crate::programs::{numbered_lines, output_of};

const RECORDS: usize = 5000;

#[test]
#[ignore = "tier: clients"]
fn kcat_round_trips_each_codec() {
    let cluster = Held::start("");
    for (name, codec) in [
        ("none", Codec::None),
        ("gzip", Codec::Gzip),
        ("snappy", Codec::Snappy),
        ("lz4", Codec::Lz4),
        ("zstd", Codec::Zstd),
    ] {
        let kcat = |arguments: &[&str], input: &str| {
            let mut kcat = Command::new("kcat");
            output_of(kcat.args(["-b", &cluster.servers, "-t", name, "-p", "0"]).args(arguments), input)
        };
        let lines = numbered_lines(name, RECORDS);
        // librdkafka leaves a batch plain if it would not shrink, so only full batches may be sent.
        let batching =
            ["-X", "batch.num.messages=500", "-X", "linger.ms=10000", "-X", "enable.idempotence=true"];
        kcat(&[&["-P", "-X", &format!("compression.codec={name}")], &batching[..]].concat(), &lines);
        assert!(
            kcat(&["-C", "-o", "beginning", "-e", "-X", "check.crcs=true"], "") == lines,
            "{name} differs"
        );

        let stored = stored_batches(&cluster, name);
        assert_eq!(stored.iter().map(|batch| batch.record_count() as usize).sum::<usize>(), RECORDS);
        assert!(stored.iter().all(|batch| batch.codec() == Ok(codec)), "a batch is not stored as {name}");
        let size: usize = stored.iter().map(|batch| batch.bytes().len()).sum();
        assert_eq!(size < lines.len(), codec != Codec::None, "{name} takes {size} bytes");
    }
}

#[test]
#[ignore = "tier: clients"]
fn kcat_in_a_group_goes_on_from_its_committed_offsets() {
    let cluster = Held::start("");
    let kcat = |arguments: &str, input: &str| {
        output_of(Command::new("kcat").args(["-b", &cluster.servers]).args(arguments.split(' ')), input)
    };
    let read = |group: &str| kcat(&format!("-X auto.offset.reset=earliest -e -G {group} grouped"), "");
    let [first, second] = ["first", "second"].map(|name| numbered_lines(name, 100));
    for lines in [&first, &second] {
        kcat("-P -t grouped -p 0", lines);
        assert_eq!(&read("readers"), lines);
    }
    assert_eq!(read("others"), first + &second);
}

/// Partition 0 as its leader has it. Version 10 is the last that followers refuse.
fn stored_batches(cluster: &Held, topic: &'static str) -> Vec<Batch> {
    let brokers: Vec<_> = (1..).zip(cluster.servers.split(',').map(|it| it.parse().unwrap())).collect();
    let partitions = vec![FetchPartition::default().with_partition_max_bytes(i32::MAX)];
    let topics = vec![FetchTopic::default().with_topic(topic_name(topic)).with_partitions(partitions)];
    let request = FetchRequest::default().with_topics(topics);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let wire: Rc<dyn Wire> = Rc::new(TcpWire::new(brokers.clone()));
    let answers = brokers.iter().map(|(broker, _)| {
        let response: FetchResponse =
            runtime.block_on(wire.ask(*broker, 10, request.clone(), MAX_WAIT)).unwrap();
        response.responses[0].partitions[0].records.clone().unwrap_or_default()
    });
    answers.flat_map(batches).map(Result::unwrap).collect()
}

fn round_trip_in_python(cluster: &Held, group: Option<&str>, first_offset: usize) {
    let mut python = Command::new(std::env::var_os("HIGHWATER_TEST_PYTHON").unwrap_or("python3".into()));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/round_trip.py")).args(group);
    let lines = numbered_lines("python", 1000);
    let expected: String =
        (first_offset..).zip(lines.lines()).map(|(offset, line)| format!("{offset} {line}\n")).collect();
    assert_eq!(output_of(python.env("KAFKA_BOOTSTRAP_SERVERS", &cluster.servers), &lines), expected);
}

#[test]
#[ignore = "tier: clients"]
fn kafka_python_produces_and_reads_an_assigned_partition() {
    round_trip_in_python(&Held::start(""), None, 0);
}

#[test]
#[ignore = "tier: clients"]
fn kafka_python_in_a_group_goes_on_from_its_committed_offsets() {
    let cluster = Held::start("");
    round_trip_in_python(&cluster, Some("readers"), 0);
    round_trip_in_python(&cluster, Some("readers"), 1000);
}
