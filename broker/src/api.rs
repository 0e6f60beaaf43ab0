//! Which requests each role takes, and what their answers have in common.

use highwater_wire::protocol::messages::api_versions_response::ApiVersion;
use highwater_wire::protocol::messages::{ApiVersionsResponse, BrokerId, DeleteTopicsRequest, TopicName};
use highwater_wire::{ApiKey, Request, ResponseError, StrBytes, Uuid};

use crate::context::{Caller, Context};

/// There is no format step that could choose one, so every bundled cluster has the same id.
pub(crate) const CLUSTER_ID: StrBytes = StrBytes::from_static_str("aGlnaHdhdGVyLWJyb2tlcg");

fn is_offered(is_controller: bool, api: ApiKey) -> bool {
    use ApiKey::*;
    match api {
        ApiVersions | Fetch | CreateTopics | DeleteTopics | CreatePartitions => true,
        ElectLeaders | IncrementalAlterConfigs | UnregisterBroker => true,
        AlterPartitionReassignments | ListPartitionReassignments => true,
        AlterPartition | BrokerRegistration | BrokerHeartbeat | AllocateProducerIds => is_controller,
        SaslHandshake | SaslAuthenticate | DescribeShareGroupOffsets => false,
        UpdateFeatures | DescribeLogDirs | AlterReplicaLogDirs => false,
        DescribeQuorum | AddRaftVoter | RemoveRaftVoter | FetchSnapshot => false,
        _ => !is_controller,
    }
}

/// Later versions of these belong to transaction protocol 2, which this broker does not implement.
fn newest_version(api: ApiKey, known: i16) -> i16 {
    if matches!(api, ApiKey::EndTxn | ApiKey::TxnOffsetCommit) { 4 } else { known }
}

pub(crate) fn supports(is_controller: bool, api: ApiKey, version: i16) -> bool {
    let mut apis = Request::APIS.iter();
    is_offered(is_controller, api)
        && apis.any(|(key, range)| {
            *key == api && (range.min..=newest_version(api, range.max)).contains(&version)
        })
}

pub(crate) fn versions(is_controller: bool, version_is_supported: bool) -> ApiVersionsResponse {
    let offered = Request::APIS.iter().filter(|(api, _)| is_offered(is_controller, *api));
    let api_keys = offered.map(|(api, range)| {
        // Like Kafka, claim Produce v0: without it, older librdkafka stops compressing.
        let min = if *api == ApiKey::Produce { 0 } else { range.min };
        let max = newest_version(*api, range.max);
        ApiVersion::default().with_api_key(*api as i16).with_min_version(min).with_max_version(max)
    });
    let error = if version_is_supported { 0 } else { ResponseError::UnsupportedVersion.code() };
    ApiVersionsResponse::default().with_error_code(error).with_api_keys(api_keys.collect())
}

/// Kafka closes the connection on a request that the listener does not offer.
pub(crate) fn refuse(ctx: &mut Context, caller: Caller, request: &Request) {
    let reason = format!("{:?} version {} is not offered here", request.api_key(), caller.version);
    ctx.close(caller.connection, reason);
}

/// An error code with the message that goes with it.
#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub error: ResponseError,
    pub message: StrBytes,
}

impl Refusal {
    pub fn new(error: ResponseError, message: impl Into<StrBytes>) -> Self {
        Self { error, message: message.into() }
    }

    pub fn unless(holds: bool, error: ResponseError, message: impl Into<StrBytes>) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(error, message)) }
    }

    pub fn unknown_topic(name: &str) -> Self {
        Self::new(ResponseError::UnknownTopicOrPartition, format!("There is no topic {name}."))
    }
}

/// The error code field for a result.
pub(crate) fn code<T>(result: &Result<T, ResponseError>) -> i16 {
    result.as_ref().err().map_or(0, ResponseError::code)
}

/// The error code and message fields for a result.
pub(crate) fn status<T>(result: &Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    match result {
        Ok(_) => (0, None),
        Err(refusal) => (refusal.error.code(), Some(refusal.message.clone())),
    }
}

pub(crate) fn broker_ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

pub(crate) fn plain_ids(ids: &[BrokerId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}

pub(crate) fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=249).contains(&name.len()) && name.chars().all(is_legal) && name != "." && name != ".." {
        return Ok(());
    }
    let message = "A topic name has 1 to 249 ASCII letters, digits, '.', '_' or '-', and is not '.' or '..'.";
    Err(Refusal::new(ResponseError::InvalidTopicException, message))
}

/// Older versions list names, newer ones a name or an id.
pub(crate) fn topics_to_delete(
    request: &DeleteTopicsRequest,
) -> impl Iterator<Item = (Option<TopicName>, Uuid)> {
    let by_name = request.topic_names.iter().map(|name| (Some(name.clone()), Uuid::nil()));
    by_name.chain(request.topics.iter().map(|topic| (topic.name.clone(), topic.topic_id)))
}
