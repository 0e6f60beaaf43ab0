//! The settings that the workload's clients start from.
//!
//! A library's defaults wait for minutes. These follow the cluster's timeouts, so that a client is back at work
//! before the next fault. They are written under librdkafka's names, and translated for a driver.

mod java;

use std::time::Duration;

use anyhow::{Result, bail};
use highwater_history::librdkafka::{main_name, parse_bool, without_topic_prefix};
use highwater_history::{Acks, ClientId, Extra, NodeId};
use highwater_interfaces::{ClientSettings, ClusterPlan, Timeouts, client_name};

use crate::groups::Group;
use crate::probes::share_group;
use crate::{Workload, WorkloadPlan};

/// Settings that Highwater must control to record a true history, with what to do instead.
const RESERVED: &[(&str, &str)] = &[
    ("acks", "use --acks"),
    ("bootstrap.servers", "the target decides it"),
    ("metadata.broker.list", "the target decides it"),
    ("delivery.report.only.error", "every delivery report goes into the history"),
    ("transactional.id", "the txn and exactly-once workloads choose their own"),
    ("client.id", "it tells the clients apart"),
    ("group.id", "each workload names its own groups"),
];

/// Settings that are set or read here under their main name. The user's value must win under any name.
const ALIASED: &[&str] = &[
    "compression.type",
    "linger.ms",
    "max.in.flight.requests.per.connection",
    "message.timeout.ms",
    "queuing.strategy",
    "request.timeout.ms",
];

/// A client that was slow to find a new leader would add its own wait to each outage that is measured.
const LONGEST_REFRESH: Duration = Duration::from_millis(2_500);

/// Refuses the user's settings if the workload cannot honour them.
pub fn check_client_settings(
    WorkloadPlan { workload, acks, client_config: user, .. }: &WorkloadPlan,
) -> Result<()> {
    for key in user.keys() {
        let name = main_name(without_topic_prefix(key));
        if let Some((_, advice)) = RESERVED.iter().find(|(reserved, _)| *reserved == name) {
            bail!("the client setting {key} cannot be changed: {advice}");
        }
    }
    if *workload != Workload::Log && acks.iter().any(|acks| *acks != Acks::All) {
        bail!(
            "the {workload} workload needs acks=all; drop --acks, or write one all for each producer, as in --acks all,all"
        );
    }
    if !workload.coordinators().is_empty() && !workload.has_service() {
        for (key, own) in [
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "earliest"),
            ("isolation.level", "read_committed"),
        ] {
            let given = user.get(key).or(user.get(&format!("topic.{key}")));
            if given.is_some_and(|value| !value.eq_ignore_ascii_case(own)) {
                bail!(
                    "the {workload} workload needs {key}={own}, or its checks would accuse a correct broker"
                );
            }
        }
    }
    if is_idempotent(user) && acks.iter().any(|acks| *acks != Acks::All) {
        bail!("enable.idempotence=true needs acks=all on every producer: add --acks all");
    }
    Ok(())
}

pub fn is_idempotent(settings: &ClientSettings) -> bool {
    is_on(settings, "enable.idempotence")
}

pub fn is_on(settings: &ClientSettings, key: &str) -> bool {
    settings.get(key).is_some_and(|value| parse_bool(value) == Some(true))
}

/// How long a producer tries to deliver a record.
pub fn delivery_timeout(timeouts: Timeouts) -> Duration {
    request_timeout(timeouts) + timeouts.session_timeout * 2
}

/// Longer than a leader takes to drop a follower, so that a timeout follows a change that the history shows.
pub fn request_timeout(timeouts: Timeouts) -> Duration {
    timeouts.replica_lag * 2
}

fn socket_timeout(timeouts: Timeouts) -> Duration {
    request_timeout(timeouts) + Duration::from_secs(1)
}

/// Long enough for a request to time out and be sent again.
pub fn transaction_timeout(timeouts: Timeouts) -> Duration {
    socket_timeout(timeouts) * 2 + timeouts.session_timeout * 4
}

pub fn transactional_id(plan: &WorkloadPlan, slot: impl std::fmt::Display) -> String {
    format!("{}-{slot}", plan.name)
}

pub fn producer(plan: &WorkloadPlan, timeouts: Timeouts, client: ClientId, slot: usize) -> ClientSettings {
    let user = &plan.client_config;
    let idempotent =
        is_idempotent(user) || (plan.workload != Workload::Log && !user.contains_key("enable.idempotence"));
    // With a short request timeout, it resends what the leader already has whenever a follower stalls.
    let times_out_early = plan.workload == Workload::Idempotent && slot == 0;
    let mut own = vec![
        ("acks", plan.acks[slot].to_string()),
        ("enable.idempotence", idempotent.to_string()),
        ("linger.ms", "5".to_owned()),
        // Java's default. A broker takes a connection's requests one by one, so librdkafka's million would
        // leave a backlog of tiny requests long after each fault.
        ("max.in.flight.requests.per.connection", "5".to_owned()),
        // An idempotent producer that gives up on a record starts a new epoch, and can then write duplicates.
        ("message.timeout.ms", millis(if idempotent { Duration::ZERO } else { delivery_timeout(timeouts) })),
        (
            "request.timeout.ms",
            millis(if times_out_early { timeouts.replica_lag / 8 } else { request_timeout(timeouts) }),
        ),
    ];
    if gives_up(plan, slot) {
        let limit = timeouts.session_timeout / 2;
        own.extend([("message.timeout.ms", millis(limit)), ("request.timeout.ms", millis(limit / 2))]);
    }
    assemble(plan, timeouts, client, &own)
}

/// Whether the producer in this slot gives up on a record before the cluster can have replaced a leader.
pub fn gives_up(plan: &WorkloadPlan, slot: usize) -> bool {
    plan.has(Extra::GivingUp) && slot + 1 == plan.acks.len()
}

/// A transactional producer whose transactions soon time out.
pub fn overdue(plan: &WorkloadPlan, timeouts: Timeouts, client: ClientId) -> ClientSettings {
    // librdkafka takes no shorter one, and no other timeout that is longer.
    let timeout = (timeouts.session_timeout / 2).max(Duration::from_secs(1));
    let own = [
        ("acks", "all".to_owned()),
        ("transactional.id", transactional_id(plan, "overdue")),
        ("linger.ms", "5".to_owned()),
        ("transaction.timeout.ms", millis(timeout)),
        ("message.timeout.ms", millis(timeout)),
        ("socket.timeout.ms", millis(timeout)),
        ("request.timeout.ms", millis(timeout / 2)),
    ];
    assemble(plan, timeouts, client, &own)
}

pub fn transactional(
    plan: &WorkloadPlan,
    timeouts: Timeouts,
    client: ClientId,
    slot: usize,
) -> ClientSettings {
    let own = [
        ("acks", "all".to_owned()),
        ("transactional.id", transactional_id(plan, slot)),
        ("linger.ms", "5".to_owned()),
        ("transaction.timeout.ms", millis(transaction_timeout(timeouts))),
        ("message.timeout.ms", millis(transaction_timeout(timeouts))),
        ("request.timeout.ms", millis(request_timeout(timeouts))),
    ];
    assemble(plan, timeouts, client, &own)
}

/// With a broker, it fetches from that one wherever it is an in-sync follower.
pub fn consumer(
    plan: &WorkloadPlan,
    timeouts: Timeouts,
    client: ClientId,
    near: Option<NodeId>,
) -> ClientSettings {
    // librdkafka wants a group even for assigned partitions. It is never joined.
    let mut own = fetching(plan, timeouts, client_name(client));
    own.retain(|(key, _)| *key != "group.id" || !plan.is_driven);
    own.extend(near.map(|broker| ("client.rack", ClusterPlan::rack_of(broker))));
    assemble(plan, timeouts, client, &own)
}

pub fn member(plan: &WorkloadPlan, timeouts: Timeouts, client: ClientId, group: Group) -> ClientSettings {
    let mut own = fetching(plan, timeouts, group.name(plan));
    own.push(("max.poll.interval.ms", millis(transaction_timeout(timeouts) * 2)));
    let Some(strategy) = group.strategy else {
        own.push(("group.protocol", "consumer".to_owned()));
        let mut settings = assemble(plan, timeouts, client, &own);
        // Under KIP-848 the broker decides these, and librdkafka refuses them.
        settings.retain(|key, _| {
            !matches!(
                &**key,
                "session.timeout.ms" | "heartbeat.interval.ms" | "partition.assignment.strategy"
            )
        });
        return settings;
    };
    own.extend([
        ("partition.assignment.strategy", strategy.to_owned()),
        ("session.timeout.ms", millis(timeouts.session_timeout * 2)),
        ("heartbeat.interval.ms", millis(timeouts.session_timeout / 5)),
    ]);
    assemble(plan, timeouts, client, &own)
}

pub fn share_consumer(plan: &WorkloadPlan, timeouts: Timeouts, client: ClientId) -> ClientSettings {
    let own =
        [("group.id", share_group::name(plan)), ("fetch.wait.max.ms", millis(timeouts.session_timeout / 10))];
    assemble(plan, timeouts, client, &own)
}

pub fn auto_commit_interval(timeouts: Timeouts) -> Duration {
    timeouts.session_timeout / 4
}

/// A consumer whose way of committing and of starting without an offset are the user's. Its first process stands for
/// one that has long been running, and so has somewhere to start.
pub fn application(
    plan: &WorkloadPlan,
    timeouts: Timeouts,
    client: ClientId,
    lapses: u32,
    is_first: bool,
) -> ClientSettings {
    let own = [
        ("group.id", format!("{}-consumer-{lapses}", plan.name)),
        ("enable.auto.commit", "false".to_owned()),
        ("auto.commit.interval.ms", millis(auto_commit_interval(timeouts))),
        ("auto.offset.reset", "earliest".to_owned()),
        ("fetch.wait.max.ms", millis(timeouts.session_timeout / 4)),
        ("session.timeout.ms", millis(timeouts.session_timeout * 2)),
        ("heartbeat.interval.ms", millis(timeouts.session_timeout / 5)),
    ];
    let mut settings = assemble(plan, timeouts, client, &own);
    settings.extend(is_first.then(|| ("auto.offset.reset".to_owned(), "earliest".to_owned())));
    settings
}

fn fetching(plan: &WorkloadPlan, timeouts: Timeouts, group: String) -> Vec<(&'static str, String)> {
    let isolation =
        if plan.workload.coordinators().is_empty() { "read_uncommitted" } else { "read_committed" };
    vec![
        ("group.id", group),
        ("enable.auto.commit", "false".to_owned()),
        ("enable.auto.offset.store", "false".to_owned()),
        ("auto.offset.reset", "earliest".to_owned()),
        ("isolation.level", isolation.to_owned()),
        ("check.crcs", "true".to_owned()),
        ("fetch.wait.max.ms", millis(timeouts.session_timeout / 4)),
        ("fetch.error.backoff.ms", "50".to_owned()),
        ("fetch.queue.backoff.ms", "10".to_owned()),
    ]
}

fn assemble(
    plan: &WorkloadPlan,
    timeouts: Timeouts,
    client: ClientId,
    own: &[(&str, String)],
) -> ClientSettings {
    let second = Duration::from_secs(1);
    let common = [
        ("client.id", client_name(client)),
        ("socket.nagle.disable", "true".to_owned()),
        ("socket.timeout.ms", millis(socket_timeout(timeouts))),
        ("socket.connection.setup.timeout.ms", millis(timeouts.session_timeout.max(second))),
        ("reconnect.backoff.ms", "20".to_owned()),
        ("reconnect.backoff.max.ms", millis((timeouts.session_timeout / 4).clamp(second / 10, second))),
        ("retry.backoff.ms", "50".to_owned()),
        ("retry.backoff.max.ms", "200".to_owned()),
        ("topic.metadata.refresh.interval.ms", millis(timeouts.session_timeout.min(LONGEST_REFRESH))),
        ("topic.metadata.refresh.fast.interval.ms", "50".to_owned()),
    ];
    let mut settings: ClientSettings =
        common.iter().chain(own).map(|(key, value)| ((*key).to_owned(), value.clone())).collect();
    if plan.is_driven {
        return java::translate(&settings, &plan.client_config);
    }
    for (key, value) in &plan.client_config {
        let name = main_name(without_topic_prefix(key));
        settings.insert(if ALIASED.contains(&name) { name } else { key }.to_owned(), value.clone());
    }
    settings
}

fn millis(length: Duration) -> String {
    length.as_millis().to_string()
}
