//! One enum for requests and one for responses, over the APIs that Highwater speaks.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, Message, VersionRange};

use crate::{Error, bounded};

/// Ties a request struct to its response struct, for clients that are generic over the API.
pub trait Call: Into<Request> {
    const API: ApiKey;
    type Response: TryFrom<Response, Error = Response> + Into<Response>;
}

macro_rules! message_enum {
    ($name:ident { $($api:ident: $body:ident,)* }) => {
        #[derive(Debug, Clone, PartialEq)]
        pub enum $name {
            $($api($body),)*
        }

        impl $name {
            pub fn api_key(&self) -> ApiKey {
                match self {
                    $(Self::$api(_) => ApiKey::$api,)*
                }
            }

            pub(crate) fn encode_body(&self, out: &mut BytesMut, version: i16) -> Result<(), Error> {
                match self {
                    $(Self::$api(body) => body.encode(out, version).map_err(Error::malformed),)*
                }
            }

            pub(crate) fn decode_body(api: ApiKey, buf: &mut Bytes, version: i16) -> Result<Self, Error> {
                match api {
                    $(ApiKey::$api => bounded::decode(buf, version).map(Self::$api),)*
                    _ => Err(Error::Unsupported { api_key: api as i16, version }),
                }
            }
        }

        $(
            impl From<$body> for $name {
                fn from(body: $body) -> Self {
                    Self::$api(body)
                }
            }
        )*
    };
}

macro_rules! apis {
    ($($api:ident: $request:ident, $response:ident $(, $throttle:ident)?;)*) => {
        message_enum!(Request { $($api: $request,)* });
        message_enum!(Response { $($api: $response,)* });

        impl Request {
            /// Every API in the enum, with the versions that can be encoded and decoded.
            pub const APIS: &[(ApiKey, VersionRange)] = &[$((ApiKey::$api, $request::VERSIONS),)*];
        }

        impl Response {
            /// For how long a quota keeps the broker from reading this connection (KIP-219).
            pub fn throttle_time(&self) -> Duration {
                let millis = match self {
                    $($(Self::$api(body) => body.$throttle,)?)*
                    _ => 0,
                };
                Duration::from_millis(millis.try_into().unwrap_or(0))
            }
        }

        $(
            impl Call for $request {
                const API: ApiKey = ApiKey::$api;
                type Response = $response;
            }

            /// Hands the response back if it belongs to another API.
            impl TryFrom<Response> for $response {
                type Error = Response;

                fn try_from(response: Response) -> Result<Self, Response> {
                    match response {
                        Response::$api(body) => Ok(body),
                        other => Err(other),
                    }
                }
            }
        )*
    };
}

apis! {
    Produce: ProduceRequest, ProduceResponse, throttle_time_ms;
    Fetch: FetchRequest, FetchResponse, throttle_time_ms;
    ListOffsets: ListOffsetsRequest, ListOffsetsResponse, throttle_time_ms;
    Metadata: MetadataRequest, MetadataResponse, throttle_time_ms;
    FindCoordinator: FindCoordinatorRequest, FindCoordinatorResponse, throttle_time_ms;
    ApiVersions: ApiVersionsRequest, ApiVersionsResponse, throttle_time_ms;
    CreateTopics: CreateTopicsRequest, CreateTopicsResponse, throttle_time_ms;
    DeleteTopics: DeleteTopicsRequest, DeleteTopicsResponse, throttle_time_ms;
    InitProducerId: InitProducerIdRequest, InitProducerIdResponse, throttle_time_ms;
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, throttle_time_ms;
    DescribeConfigs: DescribeConfigsRequest, DescribeConfigsResponse, throttle_time_ms;
    CreatePartitions: CreatePartitionsRequest, CreatePartitionsResponse, throttle_time_ms;
    ElectLeaders: ElectLeadersRequest, ElectLeadersResponse, throttle_time_ms;
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse, throttle_time_ms;
    AlterPartitionReassignments: AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, throttle_time_ms;
    UnregisterBroker: UnregisterBrokerRequest, UnregisterBrokerResponse, throttle_time_ms;
    ListPartitionReassignments: ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, throttle_time_ms;
    AlterPartition: AlterPartitionRequest, AlterPartitionResponse, throttle_time_ms;
    DescribeCluster: DescribeClusterRequest, DescribeClusterResponse, throttle_time_ms;
    BrokerRegistration: BrokerRegistrationRequest, BrokerRegistrationResponse, throttle_time_ms;
    BrokerHeartbeat: BrokerHeartbeatRequest, BrokerHeartbeatResponse, throttle_time_ms;
    AllocateProducerIds: AllocateProducerIdsRequest, AllocateProducerIdsResponse, throttle_time_ms;
    DescribeTopicPartitions: DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, throttle_time_ms;
    DeleteRecords: DeleteRecordsRequest, DeleteRecordsResponse, throttle_time_ms;
    OffsetCommit: OffsetCommitRequest, OffsetCommitResponse, throttle_time_ms;
    OffsetFetch: OffsetFetchRequest, OffsetFetchResponse, throttle_time_ms;
    JoinGroup: JoinGroupRequest, JoinGroupResponse, throttle_time_ms;
    SyncGroup: SyncGroupRequest, SyncGroupResponse, throttle_time_ms;
    Heartbeat: HeartbeatRequest, HeartbeatResponse, throttle_time_ms;
    LeaveGroup: LeaveGroupRequest, LeaveGroupResponse, throttle_time_ms;
    ListGroups: ListGroupsRequest, ListGroupsResponse, throttle_time_ms;
    DescribeGroups: DescribeGroupsRequest, DescribeGroupsResponse, throttle_time_ms;
    DeleteGroups: DeleteGroupsRequest, DeleteGroupsResponse, throttle_time_ms;
    AddPartitionsToTxn: AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, throttle_time_ms;
    AddOffsetsToTxn: AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, throttle_time_ms;
    TxnOffsetCommit: TxnOffsetCommitRequest, TxnOffsetCommitResponse, throttle_time_ms;
    EndTxn: EndTxnRequest, EndTxnResponse, throttle_time_ms;
    WriteTxnMarkers: WriteTxnMarkersRequest, WriteTxnMarkersResponse;
    DescribeShareGroupOffsets: DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse, throttle_time_ms;
    UpdateFeatures: UpdateFeaturesRequest, UpdateFeaturesResponse, throttle_time_ms;
    DescribeLogDirs: DescribeLogDirsRequest, DescribeLogDirsResponse, throttle_time_ms;
    AlterReplicaLogDirs: AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, throttle_time_ms;
    DescribeQuorum: DescribeQuorumRequest, DescribeQuorumResponse;
    AddRaftVoter: AddRaftVoterRequest, AddRaftVoterResponse, throttle_time_ms;
    RemoveRaftVoter: RemoveRaftVoterRequest, RemoveRaftVoterResponse, throttle_time_ms;
    FetchSnapshot: FetchSnapshotRequest, FetchSnapshotResponse, throttle_time_ms;
    SaslHandshake: SaslHandshakeRequest, SaslHandshakeResponse;
    SaslAuthenticate: SaslAuthenticateRequest, SaslAuthenticateResponse;
}
