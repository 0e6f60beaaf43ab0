//! Versions and quotas, against a mock node that encodes what it is sent.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use futures::executor::block_on;
use futures::future::LocalBoxFuture;
use highwater_admin::{AdminClient, Error, Fetch, NewTopic, OffsetQuery};
use highwater_history::{Coordinated, NodeId, Position};
use highwater_interfaces::{Topics, Wire, WireError};
use highwater_wire::protocol::messages::create_topics_response::CreatableTopicResult;
use highwater_wire::protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use highwater_wire::protocol::messages::find_coordinator_response::Coordinator;
use highwater_wire::protocol::messages::list_offsets_response::*;
use highwater_wire::protocol::messages::*;
use highwater_wire::{Request, Response, ResponseError};

/// It offers the same versions of every API. Messages go through their bytes, so they lose what their version lacks.
struct Node {
    offered: RefCell<Option<RangeInclusive<i16>>>,
    responses: RefCell<VecDeque<Response>>,
    received: RefCell<Vec<(i16, Request)>>,
}

impl Node {
    fn new<R: Into<Response>>(offered: RangeInclusive<i16>, responses: impl IntoIterator<Item = R>) -> Self {
        let responses = RefCell::new(responses.into_iter().map(R::into).collect());
        Self { offered: Some(offered).into(), responses, received: RefCell::default() }
    }

    fn client(&self) -> AdminClient<'_> {
        AdminClient::new(self, 1, Duration::from_secs(1))
    }

    fn versions_received(&self) -> Vec<i16> {
        self.received.borrow().iter().map(|(version, _)| *version).collect()
    }
}

impl Wire for Node {
    fn call(
        &self,
        _: NodeId,
        version: i16,
        request: Request,
        _: Duration,
    ) -> LocalBoxFuture<'_, Result<Response, WireError>> {
        let (_, request) = Request::decode(request.encode(version, 0, "").unwrap().slice(4..)).unwrap();
        let frame = self.responses.borrow_mut().pop_front().unwrap().encode(version, 0).unwrap();
        let (_, response) = Response::decode(frame.slice(4..), request.api_key(), version).unwrap();
        self.received.borrow_mut().push((version, request));
        Box::pin(async { Ok(response) })
    }

    fn versions(
        &self,
        _: NodeId,
        _: ApiKey,
        _: Duration,
    ) -> LocalBoxFuture<'_, Result<Option<RangeInclusive<i16>>, WireError>> {
        Box::pin(async { Ok(self.offered.borrow().clone()) })
    }
}

#[test]
fn list_offsets_v4_keeps_the_epoch_and_the_isolation_level_and_an_upgrade_is_followed() {
    let answer = ListOffsetsPartitionResponse::default().with_offset(17).with_leader_epoch(3);
    let topic =
        ListOffsetsTopicResponse::default().with_name(TopicName("t".into())).with_partitions(vec![answer]);
    let node = Node::new(0..=4, vec![ListOffsetsResponse::default().with_topics(vec![topic]); 2]);
    for newest in [4, 99] {
        node.offered.replace(Some(0..=newest));
        let answers =
            block_on(node.client().list_offsets(&Topics::new(["t"], 1), 0..1, OffsetQuery::LastStable));
        assert_eq!(answers, Ok(vec![Ok(Position { partition: 0, offset: 17, epoch: Some(3) })]));
    }
    assert_eq!(node.versions_received(), [4, 7]);
    assert!(matches!(&node.received.borrow()[0].1, Request::ListOffsets(it) if it.isolation_level == 1));
}

#[test]
fn without_a_usable_version_nothing_is_sent_and_both_ranges_are_named() {
    let node = Node::new::<Response>(0..=3, []);
    let offset =
        || block_on(node.client().offset("t", 0, OffsetQuery::HighWatermark)).unwrap_err().to_string();
    assert_eq!(offset(), "Highwater needs ListOffsets v4 to v7, but the broker offers v0 to v3");
    node.offered.replace(Some(8..=10));
    assert!(offset().ends_with("offers v8 to v10"));
    node.offered.replace(None);
    let error = block_on(node.client().committed_offsets("g", "t", vec![0])).unwrap_err();
    assert_eq!(error.to_string(), "Highwater needs OffsetFetch v7, but the broker offers none");
    assert_eq!(node.versions_received(), [0; 0]);
}

#[test]
fn find_coordinator_takes_the_form_of_its_version() {
    let old = Node::new(0..=3, [FindCoordinatorResponse::default().with_node_id(BrokerId(2))]);
    assert_eq!(block_on(old.client().find_coordinator(Coordinated::Transactions, "id")), Ok(2));
    assert!(
        matches!(&old.received.borrow()[0], (3, Request::FindCoordinator(it)) if (&*it.key, it.key_type) == ("id", 1))
    );
    assert!(matches!(
        block_on(old.client().find_coordinator(Coordinated::Shares, "id")),
        Err(Error::Unsupported { .. })
    ));

    let coordinators = vec![Coordinator::default().with_node_id(BrokerId(3))];
    let new = Node::new(0..=4, [FindCoordinatorResponse::default().with_coordinators(coordinators)]);
    assert_eq!(block_on(new.client().find_coordinator(Coordinated::Groups, "id")), Ok(3));
    assert!(
        matches!(&new.received.borrow()[0], (4, Request::FindCoordinator(it)) if it.coordinator_keys[0] == *"id")
    );
}

#[test]
fn a_broker_that_has_only_api_versions_v0_is_still_asked() {
    let node = Node::new(0..=0, [ApiVersionsResponse::default()]);
    assert_eq!(block_on(node.client().has_kip_848()), Ok(false));
}

#[test]
fn a_throttled_fetch_is_sent_again_only_if_it_came_back_empty() {
    let empty = FetchResponse::default().with_throttle_time_ms(500);
    let topic = FetchableTopicResponse::default()
        .with_partitions(vec![PartitionData::default().with_high_watermark(9)]);
    let node = Node::new(4..=11, [empty.clone(), empty.with_responses(vec![topic])]);
    assert_eq!(block_on(node.client().fetch(Fetch::new("t", 0, 0))).unwrap().1, 9);
    assert_eq!(node.versions_received(), [11, 11]);
}

#[test]
fn a_topic_is_created_once_the_quota_allows_it_and_a_quota_that_never_does_is_named() {
    let response = |code| {
        let result = CreatableTopicResult::default().with_error_code(code).with_num_partitions(3);
        CreateTopicsResponse::default().with_topics(vec![result])
    };
    let (throttled, topic) = (response(ResponseError::ThrottlingQuotaExceeded.code()), NewTopic::default());
    let node = Node::new(0..=6, [throttled.clone(), throttled.clone(), response(0)]);
    assert_eq!(block_on(node.client().create_topic(&topic)), Ok([Some(3), None]));

    let node = Node::new(0..=6, vec![throttled; 10]);
    let error = block_on(node.client().create_topic(&topic)).unwrap_err();
    assert_eq!(error.to_string(), "CreateTopics answered with ThrottlingQuotaExceeded");
}
