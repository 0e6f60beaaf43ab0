use highwater_broker::{NodeConfig, check_topic_setting};

use crate::cluster::{CONTROLLER, properties};

#[test]
fn a_bad_node_setting_is_refused_with_its_cause() {
    for (id, key, value, cause) in [
        (1, "num.io.threads", "8", "num.io.threads: the bundled broker does not implement"),
        (1, "flush.messages", "1", "the broker's name for it is log.flush.interval.messages"),
        (1, "broker.session.timeout.ms", "soon", "`soon` is not a whole number"),
        (1, "highwater.elr", "on", "neither true nor false"),
        (1, "highwater.bug", "typo", "choose from read-past-hw"),
        (1, "compression.type", "gzip", "implements only `producer`"),
        (1, "log.dirs", "", "log.dirs: this setting is required"),
        (1, "log.dirs", "a,b", "takes one value"),
        (1, "process.roles", "broker,controller", "either `broker` or `controller`"),
        (1, "listeners", "CLIENT://nowhere", "`nowhere` is not HOST:PORT"),
        (1, "advertised.listeners", "CLIENT://h:1", "REPLICATION is not an advertised listener"),
        (1, "advertised.listeners", "REPLICATION://0.0.0.0:1", "clients cannot connect"),
        (1, "listener.security.protocol.map", "CLIENT:SASL_PLAINTEXT", "is not NAME:PLAINTEXT"),
        (1, "replica.fetch.wait.max.ms", "701", "must not exceed replica.lag.time.max.ms"),
        (1, "controller.quorum.voters", "9@a:1,8@b:1", "exactly one controller"),
        (CONTROLLER, "controller.quorum.voters", "8@b:1", "must name this controller's node.id"),
    ] {
        let error = NodeConfig::from_properties(&properties(id, &[(key, value)])).unwrap_err().to_string();
        assert!(error.contains(cause), "{key}={value} gave: {error}");
    }
}

#[test]
fn a_bad_topic_setting_is_refused_with_its_cause() {
    assert_eq!(check_topic_setting("flush.messages", "1"), Ok(()));
    for (key, value, cause) in [
        ("flush.messages", "0", "from 1 to"),
        ("log.segment.bytes", "2000000", "the topic's name for it is segment.bytes"),
        ("message.timestamp.type", "LogAppendTime", "implements only `CreateTime`"),
        ("preallocate", "true", "does not implement"),
    ] {
        let error = check_topic_setting(key, value).unwrap_err().to_string();
        assert!(error.starts_with(key) && error.contains(cause), "{key}={value} gave: {error}");
    }
}
