//! Files and requests that nothing sound produces, of the kinds that the fuzzers make.

use highwater_wire::ResponseError::PolicyViolation;
use highwater_wire::protocol::messages::create_topics_request::CreatableTopic;
use highwater_wire::protocol::messages::{CreateTopicsRequest, TopicName};

use crate::admin::grow_request;
use crate::client::SEGMENT;
use crate::cluster::{CONTROLLER, Cluster};

#[test]
fn recovery_drops_a_batch_whose_offsets_do_not_rise() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.kill(2);
    let empty = cluster.builder().at(0, 0).finish();
    assert!(empty.crc_is_valid() && empty.next_offset() == 0);
    cluster.machine(2).disk.files.entry(SEGMENT.to_owned()).or_default().data = empty.bytes().to_vec();
    cluster.boot(2);
    assert!(cluster.machine(2).disk.files[SEGMENT].data.is_empty());
}

#[test]
fn a_controller_with_no_epoch_left_stops_and_says_why() {
    let mut cluster = Cluster::start(&[]);
    cluster.kill(CONTROLLER);
    let files = &mut cluster.machine(CONTROLLER).disk.files;
    let log = files.get_mut("__cluster_metadata-0/00000000000000000000.log").unwrap();
    log.data[12..16].copy_from_slice(&i32::MAX.to_be_bytes());
    cluster.boot(CONTROLLER);
    assert!(matches!(&cluster.machine(CONTROLLER).exit, Some(Err(why)) if why.contains("epoch is damaged")));
}

#[test]
fn the_limit_on_new_partitions_is_for_a_whole_request() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    let topics = ["a", "b"].map(|name| {
        let named = CreatableTopic::default().with_name(TopicName(name.into()));
        named.with_num_partitions(6000).with_replication_factor(1)
    });
    let created =
        cluster.call(CONTROLLER, 5, CreateTopicsRequest::default().with_topics(topics.into())).topics;
    assert_eq!(created.iter().map(|it| it.error_code).collect::<Vec<_>>(), [PolicyViolation.code(); 2]);
    let mut growth = grow_request(6000).with_validate_only(true);
    assert_eq!(cluster.call(CONTROLLER, 2, growth.clone()).results[0].error_code, 0);
    growth.topics.extend_from_within(..);
    assert_eq!(cluster.call(CONTROLLER, 2, growth).results[0].error_code, PolicyViolation.code());
}
