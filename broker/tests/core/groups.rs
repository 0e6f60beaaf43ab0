use highwater_wire::ResponseError::NotCoordinator;
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use highwater_wire::protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use highwater_wire::protocol::messages::*;

use crate::client::topic;
use crate::cluster::Cluster;
use crate::reassignment::reassign_request;

/// A group that broker 1 coordinates, and one that it does not.
fn own_and_foreign_group(cluster: &mut Cluster) -> [GroupId; 2] {
    let request =
        FindCoordinatorRequest::default().with_coordinator_keys(["a", "b", "c"].map(StrBytes::from).into());
    let mut found = Vec::new();
    cluster.until("the groups have coordinators", |cluster| {
        found = cluster.call(1, 4, request.clone()).coordinators;
        found.iter().all(|it| it.error_code == 0)
    });
    [true, false]
        .map(|is_own| GroupId(found.iter().find(|it| (it.node_id.0 == 1) == is_own).unwrap().key.clone()))
}

fn commit_request(group: &GroupId, offset: i64) -> OffsetCommitRequest {
    let partitions = vec![OffsetCommitRequestPartition::default().with_committed_offset(offset)];
    let offsets = OffsetCommitRequestTopic::default().with_name(topic()).with_partitions(partitions);
    OffsetCommitRequest::default().with_group_id(group.clone()).with_topics(vec![offsets])
}

/// None while this broker is not the coordinator.
fn committed(cluster: &mut Cluster, from: i32, group: &GroupId) -> Option<Vec<i64>> {
    let answer =
        cluster.call(from, 7, OffsetFetchRequest::default().with_group_id(group.clone()).with_topics(None));
    let offsets = answer.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.committed_offset);
    (answer.error_code == 0).then(|| offsets.collect())
}

#[test]
fn offsets_move_with_their_partition_and_go_with_their_topic() {
    let settings = [("offsets.topic.num.partitions", "1"), ("offsets.topic.replication.factor", "1")];
    let (mut cluster, group) = (Cluster::with_topic(&settings, &[]), GroupId("g".into()));
    let mut first = -1;
    cluster.until("the group has a coordinator", |cluster| {
        first = cluster.call(1, 2, FindCoordinatorRequest::default().with_key("g".into())).node_id.0;
        first > 0
    });
    assert_eq!(cluster.call(first, 8, commit_request(&group, 7)).topics[0].partitions[0].error_code, 0);
    let move_to = |cluster: &mut Cluster, id| {
        cluster.call(1, 0, reassign_request("__consumer_offsets", Some(&[id])));
        cluster.until("the coordinator moves", |cluster| committed(cluster, id, &group).is_some());
        committed(cluster, id, &group).unwrap()
    };
    let second = first % 3 + 1;
    assert_eq!(move_to(&mut cluster, second), [7]);
    assert_eq!(committed(&mut cluster, first, &group), None);
    cluster.recreate();
    assert_eq!(committed(&mut cluster, second, &group), Some(vec![]));
    assert_eq!(move_to(&mut cluster, first), [0; 0]);
}

#[test]
fn an_answer_about_several_groups_waits_until_each_is_committed() {
    let mut cluster = Cluster::with_topic(&[("offsets.topic.num.partitions", "3")], &[]);
    let [own, foreign] = own_and_foreign_group(&mut cluster);
    let commit = commit_request(&own, 0);
    assert_eq!(cluster.call(1, 8, commit).topics[0].partitions[0].error_code, 0);

    cluster.cut(1, &[2, 3]);
    let names = vec![foreign.clone(), own, foreign];
    let groups =
        names.iter().map(|id| OffsetFetchRequestGroup::default().with_group_id(id.clone())).collect();
    let deletion = cluster.send(1, 2, DeleteGroupsRequest::default().with_groups_names(names));
    cluster.run(10);
    let fetch = cluster.send(1, 8, OffsetFetchRequest::default().with_groups(groups));
    cluster.run(50);
    assert!(!cluster.answers.contains_key(&deletion) && !cluster.answers.contains_key(&fetch));

    cluster.cuts.clear();
    let expected = [NotCoordinator.code(), 0, NotCoordinator.code()];
    let deleted = DeleteGroupsResponse::try_from(cluster.answer(deletion).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(deleted.results.iter().map(|it| it.error_code)), expected);
    let fetched = OffsetFetchResponse::try_from(cluster.answer(fetch).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(fetched.groups.iter().map(|it| it.error_code)), expected);
}
