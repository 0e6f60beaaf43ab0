//! The beliefs that faults under load can settle: first their scenarios, then what is read off the runs.

use anyhow::{Result, ensure};
use highwater_checker::Kind;
use highwater_history::{Acks, FaultKind};
use highwater_nemesis::{Condition, Role};
use highwater_runner::scenario::{Scenario, builtin};
use highwater_settings::{Durability, Producer};

use super::Settled;
use crate::runs::Observed;
use crate::verify::{Hazard, Script, Setup, duplicates, lost};

/// Three replicas, a minimum of two, and acks=all.
fn usual() -> Setup {
    Setup {
        durability: Durability {
            replication_factor: 3,
            min_insync_replicas: 2,
            unclean_election: false,
            flush_messages: None,
            flush_ms: None,
            flush_scheduler_ms: None,
        },
        producer: Producer {
            acks: Acks::All,
            idempotent: false,
            retries: i32::MAX as u64,
            max_in_flight: 5,
            linger_ms: 5,
            batch_size: 16_384,
            compression: "none",
        },
        consumer: Default::default(),
        elr: None,
        ephemeral: false,
        zones: None,
        brokers: None,
        voting_brokers: None,
        caps_min_isr: None,
    }
}

pub fn hazard(base: &Scenario, hazard: Hazard, change: impl Fn(&mut Setup)) -> Vec<Scenario> {
    let mut setup = usual();
    change(&mut setup);
    vec![hazard.scenario(&setup, base).expect("with three replicas and acks, it applies")]
}

fn scripted(base: &Scenario, name: &str, steps: impl FnOnce(&mut Script) -> &mut Script) -> Vec<Scenario> {
    vec![usual().scenario(base, name, &steps(&mut Script::new(&usual())).finish())]
}

pub fn built_in(base: &Scenario, name: &str) -> Vec<Scenario> {
    vec![builtin::find(name).map(|scenario| scenario.overlaid(base)).expect("it is built in")]
}

pub fn lost_ack_with_and_without(base: &Scenario) -> Vec<Scenario> {
    [true, false]
        .map(|idempotent| hazard(base, Hazard::LostAck, |setup| setup.producer.idempotent = idempotent))
        .concat()
}

pub fn one_power_loss(base: &Scenario) -> Vec<Scenario> {
    scripted(base, "leader-power-loss-and-quick-restart", |script| {
        script.fault(FaultKind::PowerLoss, Role::Leader, "leader")
    })
}

/// A kill keeps the page cache, and yet costs a follower its place among the eligible leader replicas.
pub fn one_power_loss_and_kills(base: &Scenario) -> Vec<Scenario> {
    scripted(base, "followers-killed-then-leader-power-loss", |script| {
        script.fault(FaultKind::Kill, Role::Followers, "followers").until(Condition::IsrIsLeader);
        script.fault(FaultKind::PowerLoss, Role::Leader, "leader").until(Condition::Deposed)
    })
}

pub fn rolling_power_loss(base: &Scenario) -> Vec<Scenario> {
    scripted(base, "power-loss-on-each-broker-in-turn", |script| {
        (1..=3).fold(script, |script, node| {
            script.fault(FaultKind::PowerLoss, Role::Node(node), "broker").recover().write()
        })
    })
}

fn losses(runs: &[Observed]) -> (u64, String) {
    let result = &runs[0].result;
    let lost = lost(result, Acks::All) + lost(result, Acks::Leader);
    let topic = &result.topic;
    let mut evidence = format!(
        "Under {}, with min.insync.replicas={}{} and eligible leader replicas {}, {lost} of {} acknowledged records were lost.",
        result.scenario.as_deref().unwrap_or_default(),
        topic.min_insync_replicas,
        topic.flush_messages.map(|count| format!(", flush.messages={count}")).unwrap_or_default(),
        if result.elr { "on" } else { "off" },
        result.counts.acknowledged
    );
    if result.faults.contains_key(&FaultKind::PowerLoss) {
        evidence += &format!(" Power losses took {} unflushed bytes.", result.counts.discarded_bytes);
    }
    (lost, evidence)
}

pub fn nothing_is_lost(runs: &[Observed]) -> Result<Settled> {
    let (lost, evidence) = losses(runs);
    Settled::holds_if(lost == 0, evidence)
}

pub fn something_is_lost(runs: &[Observed]) -> Result<Settled> {
    let (lost, evidence) = losses(runs);
    Settled::holds_if(lost > 0, evidence)
}

pub fn writes_stop(runs: &[Observed]) -> Result<Settled> {
    let answers = runs[0]
        .refusals
        .iter()
        .map(|refusal| refusal.as_ref().map_or("acknowledged".to_owned(), |why| format!("refused ({why})")));
    let stopped = matches!(&runs[0].refusals[..], [None, Some(_), None]);
    Settled::holds_if(
        stopped,
        format!(
            "Before, during and after the loss of one broker of three, writes were: {}.",
            Vec::from_iter(answers).join(", ")
        ),
    )
}

pub fn unreplicated_records_are_read(runs: &[Observed]) -> Result<Settled> {
    let read = runs[0].result.counts.read_under_replicated;
    Settled::holds_if(
        read > 0,
        format!(
            "With min.insync.replicas=2 and the ISR down to the leader, it took 200 or more acks=1 writes. Consumers got {read} records before a follower had them."
        ),
    )
}

pub fn only_idempotence_dedups(runs: &[Observed]) -> Result<Settled> {
    let (with, without) = (duplicates(&runs[0].result), duplicates(&runs[1].result));
    ensure!(without > 0, "the lost answer caused no duplicate even without idempotence");
    Settled::holds_if(
        with == 0,
        format!(
            "One Produce response was dropped. Records stored twice: {with} with idempotence, {without} without."
        ),
    )
}

pub fn nothing_is_torn(runs: &[Observed]) -> Result<Settled> {
    let result = &runs[0].result;
    let torn = result.findings.iter().find(|finding| finding.kind == Kind::TornTransaction);
    let outcome = torn.map_or(
        format!("All {} committed transactions were whole.", result.counts.transactions_committed),
        |torn| torn.explanation.clone(),
    );
    Settled::holds_if(
        torn.is_none(),
        format!(
            "An abort was held until the next transaction was half done, under librdkafka's first transaction protocol. {outcome}"
        ),
    )
}
