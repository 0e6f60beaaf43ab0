//! Moving a partition's replicas, and retiring a broker.

use anyhow::Result;
use highwater_interfaces::Cluster;
use highwater_wire::protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use highwater_wire::protocol::messages::*;

use super::MIN_ISR_2;
use crate::lab::{Lab, topic_name};
use crate::probe::{ALL, batch};
use crate::transcript::error_name;

const TOPIC: &str = "moved";

/// With no replicas, it cancels.
fn request(topic: &'static str, replicas: Option<&[i32]>) -> AlterPartitionReassignmentsRequest {
    let replicas = replicas.map(|ids| ids.iter().copied().map(BrokerId).collect());
    let partitions = vec![ReassignablePartition::default().with_replicas(replicas)];
    let topic = ReassignableTopic::default().with_name(topic_name(topic)).with_partitions(partitions);
    AlterPartitionReassignmentsRequest::default().with_topics(vec![topic])
}

async fn order(lab: &Lab, label: &str, request: AlterPartitionReassignmentsRequest) {
    lab.note_answer(label, lab.ask(2, 1, request).await, |answer| {
        answer
            .responses
            .iter()
            .flat_map(|topic| &topic.partitions)
            .map(|it| error_name(it.error_code))
            .collect()
    });
}

async fn list(lab: &Lab, label: &str) {
    let answer = lab.ask(2, 0, ListPartitionReassignmentsRequest::default().with_topics(None)).await;
    lab.note_answer(label, answer, |answer| {
        let listed = answer.topics.iter().flat_map(|topic| &topic.partitions).map(|it| {
            let lists = [&it.replicas, &it.adding_replicas, &it.removing_replicas];
            let [all, adding, removing] = lists.map(|ids| Vec::from_iter(ids.iter().map(|id| id.0)));
            format!(" {all:?} adding {adding:?} removing {removing:?}")
        });
        error_name(answer.error_code) + &listed.collect::<String>()
    });
}

pub async fn run(lab: &Lab) -> Result<()> {
    lab.begin("reassignment");
    let topic = lab.create(TOPIC, &[1, 2], MIN_ISR_2).await?;
    topic.write(ALL, "a").await?;
    for (label, request) in [
        ("to no broker", request(TOPIC, Some(&[]))),
        ("to one broker twice", request(TOPIC, Some(&[1, 1]))),
        ("to an unknown broker", request(TOPIC, Some(&[1, 9]))),
        ("of an unknown topic", request("unknown", Some(&[1]))),
        ("to a forbidden size", request(TOPIC, Some(&[1])).with_allow_replication_factor_change(false)),
        ("cancel none", request(TOPIC, None)),
        ("to the same brokers", request(TOPIC, Some(&[1, 2]))),
        ("to another order", request(TOPIC, Some(&[2, 1]))),
    ] {
        order(lab, label, request).await;
    }

    let hold = lab.hold(1, 3)?;
    for (label, replicas) in [
        ("start", Some(&[3, 2][..])),
        ("cancel", None),
        ("start again", Some(&[3, 2])),
        ("replace", Some(&[1, 3])),
        ("replace with the earlier replicas", Some(&[1, 2])),
        ("move the leader away", Some(&[3, 2])),
    ] {
        order(lab, label, request(TOPIC, replicas)).await;
    }
    list(lab, "listed while broker 3 is held").await;
    lab.cluster.traffic().unblock(hold)?;
    lab.until_leader(topic, 3).await?;
    list(lab, "listed afterwards").await;
    lab.note_state("after the move", topic).await?;
    topic.until_high_watermark(&[2, 3], 1).await?;
    topic.on(3).survey("new leader").await;
    topic.produce("write to the removed leader", 1, batch("refused")).await;

    for (label, replicas) in [("to more brokers", &[3, 2, 1][..]), ("to fewer brokers", &[3, 1])] {
        order(lab, label, request(TOPIC, Some(replicas))).await;
        lab.until_isr(topic, replicas).await?;
    }
    lab.note_history(topic).await
}

/// This ends the script, since the cluster is left without broker 3.
pub async fn retire_broker_3(lab: &Lab) -> Result<()> {
    lab.begin("retirement");
    let topic = lab.create("retired", &[3, 1], MIN_ISR_2).await?.on(1);
    lab.cluster.kill(3).await?;
    lab.informed.borrow_mut().remove(&3);
    for label in ["unregister", "unregister again"] {
        let answer = lab.ask(1, 0, UnregisterBrokerRequest::default().with_broker_id(3.into())).await;
        lab.note_answer(label, answer, |it| error_name(it.error_code));
    }
    lab.until_leader(topic, 1).await?;
    lab.note_state("afterwards", topic).await?;
    order(lab, "move to the retired broker", request(topic.topic, Some(&[3]))).await;
    Ok(())
}
