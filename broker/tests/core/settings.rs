//! Settings that change while the cluster runs.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::kraft::{BROKER_RESOURCE, TOPIC_RESOURCE};

use crate::admin::{alter_request, describe_request};
use crate::client::{ALL, checked};
use crate::cluster::Cluster;

pub type Resource = (i8, &'static str);

pub const TOPIC: Resource = (TOPIC_RESOURCE, "t");
pub const EVERY_BROKER: Resource = (BROKER_RESOURCE, "");
const BROKER_1: Resource = (BROKER_RESOURCE, "1");
pub const QUICK_RETENTION: [(&str, &str); 2] =
    [("log.initial.task.delay.ms", "0"), ("log.retention.check.interval.ms", "50")];

impl Cluster {
    /// Through broker 1. An empty value deletes the setting.
    pub fn alter(
        &mut self,
        (kind, name): Resource,
        key: &'static str,
        value: &'static str,
    ) -> Result<(), ResponseError> {
        let mut request = alter_request(key, value);
        let resource = &mut request.resources[0];
        (resource.resource_type, resource.resource_name) = (kind, name.into());
        resource.configs[0].config_operation = value.is_empty().into();
        let answer = self.call(1, 1, request);
        self.run(10);
        checked(answer.responses[0].error_code, ())
    }

    /// The value and its source.
    fn described(&mut self, from: i32, (kind, name): Resource, key: &str) -> Option<(String, i8)> {
        let mut request = describe_request();
        (request.resources[0].resource_type, request.resources[0].resource_name) = (kind, name.into());
        let configs = self.call(from, 4, request).results.remove(0).configs;
        configs
            .into_iter()
            .find(|it| it.name == *key)
            .map(|it| (it.value.unwrap().to_string(), it.config_source))
    }
}

#[test]
fn the_most_specific_setting_counts() {
    let mut cluster = Cluster::with_topic(&[("message.max.bytes", "400")], &[]);
    let (key, default) = ("max.message.bytes", "message.max.bytes");
    for (resource, name, value, (limit, source)) in [
        (EVERY_BROKER, default, "300", (300, 3)),
        (BROKER_1, default, "500", (500, 2)),
        (TOPIC, key, "200", (200, 1)),
        (TOPIC, key, "", (500, 2)),
        (BROKER_1, default, "", (300, 3)),
        (EVERY_BROKER, default, "", (400, 4)),
    ] {
        cluster.alter(resource, name, value).unwrap();
        assert_eq!(cluster.described(1, TOPIC, key), Some((limit.to_string(), source)));
        assert_ne!(cluster.described(2, TOPIC, key).unwrap().1, 2);
        assert_eq!(cluster.produce(1, ALL, &"x".repeat(limit - 60)), Err(MessageTooLarge));
        cluster.produce(1, ALL, &"x".repeat(limit - 80)).unwrap();
    }
}

#[test]
fn a_bad_change_is_refused() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    for (resource, key, value, error) in [
        (BROKER_1, "min.insync.replicas", "2", InvalidConfig),
        (EVERY_BROKER, "min.insync.replicas", "", InvalidConfig),
        (EVERY_BROKER, "log.retention.hours", "1", InvalidRequest),
        (EVERY_BROKER, "log.segment.bytes", "1", InvalidRequest),
        ((BROKER_RESOURCE, "2"), "log.roll.ms", "1", InvalidRequest),
        (TOPIC, "leader.replication.throttled.replicas", "0-1", InvalidConfig),
    ] {
        assert_eq!(cluster.alter(resource, key, value), Err(error), "{key}");
    }
    assert_eq!(
        Cluster::start(&[("highwater.elr", "false")]).alter(BROKER_1, "min.insync.replicas", "2"),
        Ok(())
    );
}

#[test]
fn changing_the_default_min_isr_empties_every_elr() {
    let mut cluster = Cluster::with_topic(&[], &[]);
    cluster.cut(1, &[2, 3]);
    cluster.produce(1, 1, "a").unwrap();
    assert_eq!(cluster.until_isr(&[1]).elr, [2, 3]);
    cluster.alter(EVERY_BROKER, "min.insync.replicas", "3").unwrap();
    assert_eq!(cluster.state().elr, [0; 0]);
    assert_eq!(cluster.described(2, EVERY_BROKER, "min.insync.replicas"), Some(("3".to_owned(), 3)));
}

#[test]
fn a_live_log_rolls_and_expires_by_its_new_settings() {
    let mut cluster =
        Cluster::with_topic(&[&QUICK_RETENTION[..], &[("log.retention.minutes", "2")]].concat(), &[]);
    assert_eq!(cluster.described(1, TOPIC, "retention.ms"), Some(("120000".to_owned(), 4)));
    cluster.produce(1, ALL, "a").unwrap();
    cluster.alter(TOPIC, "segment.ms", "5").unwrap();
    cluster.run(1000);
    cluster.produce(1, ALL, "b").unwrap();
    cluster.alter(BROKER_1, "log.retention.ms", "500").unwrap();
    cluster.run(250);
    assert_eq!((cluster.earliest(1), cluster.machine(1).disk.segments().len()), (1, 1));
}

#[test]
fn a_follower_copies_batches_above_lowered_limits() {
    let mut cluster = Cluster::with_spare_broker(&[], &[]);
    cluster.produce(1, ALL, &"x".repeat(1000)).unwrap();
    for key in ["max.message.bytes", "internal.segment.bytes"] {
        cluster.alter(TOPIC, key, "100").unwrap();
    }
    cluster.reassign(&[1, 3]).unwrap();
    cluster.until_isr(&[1, 3]);
    assert_eq!(cluster.log_end(3), 2);
}

#[test]
fn a_throttle_slows_only_the_replica_that_is_catching_up() {
    for (resource, rate, list, replicas) in [
        (BROKER_1, "leader.replication.throttled.rate", "leader.replication.throttled.replicas", "0:1,0:2"),
        (EVERY_BROKER, "follower.replication.throttled.rate", "follower.replication.throttled.replicas", "*"),
    ] {
        let mut cluster = Cluster::with_spare_broker(&[("replica.fetch.max.bytes", "1")], &[]);
        cluster.alter(resource, rate, "1000").unwrap();
        cluster.alter(TOPIC, list, replicas).unwrap();
        let writes = Vec::from_iter((0..10).map(|_| cluster.start_produce(1, ALL, &"x".repeat(930))));
        cluster.run(100);
        assert!(writes.iter().all(|write| cluster.answers.contains_key(write)));
        cluster.reassign(&[1, 3]).unwrap();
        cluster.run(2700);
        assert_eq!(cluster.log_end(3), 4, "{rate}");
        cluster.alter(resource, rate, "").unwrap();
        cluster.run(200);
        assert_eq!(cluster.state().replicas, [1, 3]);
    }
}
