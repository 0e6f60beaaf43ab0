//! The settings that the workload's clients start from.
//!
//! librdkafka's defaults wait for minutes. These follow the cluster's pace, so that a client is back at work
//! before the next fault.

use std::time::Duration;

use anyhow::{Result, bail};
use highwater_history::Acks;
use highwater_interfaces::{ClientSettings, Pace};

/// Settings that would take the history out of the harness's hands, with what to do instead.
const RESERVED: &[(&str, &str)] = &[
    ("acks", "use --acks"),
    ("request.required.acks", "use --acks"),
    ("bootstrap.servers", "the target decides it"),
    ("metadata.broker.list", "the target decides it"),
    ("delivery.report.only.error", "every delivery report goes into the history"),
    ("transactional.id", "the log workload has no transactions"),
];

/// librdkafka takes either name, and the user's must win under both.
const ALIASES: &[(&str, &str)] = &[
    ("queue.buffering.max.ms", "linger.ms"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("topic.delivery.timeout.ms", "message.timeout.ms"),
    ("topic.message.timeout.ms", "message.timeout.ms"),
    ("topic.request.timeout.ms", "request.timeout.ms"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
];

/// Refuses the user's settings if the workload cannot honour them.
pub fn check_client_settings(user: &ClientSettings, acks: &[Acks]) -> Result<()> {
    for key in user.keys() {
        // librdkafka also takes its topic settings with this prefix.
        let plain = key.strip_prefix("topic.").unwrap_or(key);
        if let Some((_, advice)) = RESERVED.iter().find(|(reserved, _)| *reserved == plain) {
            bail!("the client setting {key} cannot be changed: {advice}");
        }
    }
    if is_idempotent(user) && acks.iter().any(|acks| *acks != Acks::All) {
        bail!("enable.idempotence=true needs acks=all on every producer: add --acks all");
    }
    Ok(())
}

pub fn is_idempotent(settings: &ClientSettings) -> bool {
    let is_true = |value: &String| matches!(&*value.to_ascii_lowercase(), "true" | "t" | "1");
    settings.get("enable.idempotence").is_some_and(is_true)
}

/// How long a producer tries to deliver a record.
pub fn delivery_timeout(pace: Pace) -> Duration {
    request_timeout(pace) + pace.session_timeout * 2
}

/// Longer than a leader takes to drop a follower, so that a timeout follows a change that the history shows.
fn request_timeout(pace: Pace) -> Duration {
    pace.replica_lag * 2
}

pub fn producer(pace: Pace, name: String, acks: Acks, user: &ClientSettings) -> ClientSettings {
    let own = [
        ("acks", acks.to_string()),
        ("enable.idempotence", "false".to_owned()),
        ("linger.ms", "5".to_owned()),
        // Java's default. A broker takes a connection's requests one by one, so librdkafka's million would
        // leave a backlog of tiny requests long after each fault.
        ("max.in.flight.requests.per.connection", "5".to_owned()),
        // An idempotent producer that gives up on a record starts a new epoch, and can then write duplicates.
        (
            "message.timeout.ms",
            millis(if is_idempotent(user) { Duration::ZERO } else { delivery_timeout(pace) }),
        ),
        ("request.timeout.ms", millis(request_timeout(pace))),
    ];
    assemble(pace, name, &own, user)
}

pub fn consumer(pace: Pace, name: String, user: &ClientSettings) -> ClientSettings {
    let own = [
        // librdkafka wants a group even for assigned partitions. It is never joined.
        ("group.id", name.clone()),
        ("enable.auto.commit", "false".to_owned()),
        ("enable.auto.offset.store", "false".to_owned()),
        ("auto.offset.reset", "earliest".to_owned()),
        ("isolation.level", "read_uncommitted".to_owned()),
        ("check.crcs", "true".to_owned()),
        ("fetch.wait.max.ms", millis(pace.session_timeout / 4)),
        ("fetch.error.backoff.ms", "50".to_owned()),
        ("fetch.queue.backoff.ms", "10".to_owned()),
    ];
    assemble(pace, name, &own, user)
}

fn assemble(pace: Pace, name: String, own: &[(&str, String)], user: &ClientSettings) -> ClientSettings {
    let second = Duration::from_secs(1);
    let common = [
        ("client.id", name),
        ("socket.nagle.disable", "true".to_owned()),
        ("socket.timeout.ms", millis(request_timeout(pace) + second)),
        ("socket.connection.setup.timeout.ms", millis(pace.session_timeout.max(second))),
        ("reconnect.backoff.ms", "20".to_owned()),
        ("reconnect.backoff.max.ms", millis((pace.session_timeout / 4).max(Duration::from_millis(100)))),
        ("retry.backoff.ms", "50".to_owned()),
        ("retry.backoff.max.ms", "200".to_owned()),
        ("topic.metadata.refresh.interval.ms", millis(pace.session_timeout)),
        ("topic.metadata.refresh.fast.interval.ms", "50".to_owned()),
    ];
    let mut settings: ClientSettings =
        common.iter().chain(own).map(|(key, value)| ((*key).to_owned(), value.clone())).collect();
    for (key, value) in user {
        let key = ALIASES.iter().find(|(alias, _)| alias == key).map_or(&**key, |(_, name)| name);
        settings.insert(key.to_owned(), value.clone());
    }
    settings
}

fn millis(length: Duration) -> String {
    length.as_millis().to_string()
}
