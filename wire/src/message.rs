//! One enum for requests and one for responses, over the APIs that Highwater speaks.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, Message, VersionRange};

use crate::{Error, bounded};

/// Ties a request struct to its response struct, for clients that are generic over the API.
pub trait Call: Into<Request> {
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
    ($($api:ident: $request:ident, $response:ident;)*) => {
        message_enum!(Request { $($api: $request,)* });
        message_enum!(Response { $($api: $response,)* });

        impl Request {
            /// Every API in the enum, with the versions that can be encoded and decoded.
            pub const APIS: &[(ApiKey, VersionRange)] = &[$((ApiKey::$api, $request::VERSIONS),)*];
        }

        $(
            impl Call for $request {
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
    Produce: ProduceRequest, ProduceResponse;
    Fetch: FetchRequest, FetchResponse;
    ListOffsets: ListOffsetsRequest, ListOffsetsResponse;
    Metadata: MetadataRequest, MetadataResponse;
    FindCoordinator: FindCoordinatorRequest, FindCoordinatorResponse;
    ApiVersions: ApiVersionsRequest, ApiVersionsResponse;
    CreateTopics: CreateTopicsRequest, CreateTopicsResponse;
    DeleteTopics: DeleteTopicsRequest, DeleteTopicsResponse;
    InitProducerId: InitProducerIdRequest, InitProducerIdResponse;
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse;
    DescribeConfigs: DescribeConfigsRequest, DescribeConfigsResponse;
    CreatePartitions: CreatePartitionsRequest, CreatePartitionsResponse;
    ElectLeaders: ElectLeadersRequest, ElectLeadersResponse;
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse;
    ListPartitionReassignments: ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse;
    AlterPartition: AlterPartitionRequest, AlterPartitionResponse;
    DescribeCluster: DescribeClusterRequest, DescribeClusterResponse;
    BrokerRegistration: BrokerRegistrationRequest, BrokerRegistrationResponse;
    BrokerHeartbeat: BrokerHeartbeatRequest, BrokerHeartbeatResponse;
    AllocateProducerIds: AllocateProducerIdsRequest, AllocateProducerIdsResponse;
    DescribeTopicPartitions: DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse;
    DeleteRecords: DeleteRecordsRequest, DeleteRecordsResponse;
    OffsetCommit: OffsetCommitRequest, OffsetCommitResponse;
    OffsetFetch: OffsetFetchRequest, OffsetFetchResponse;
    JoinGroup: JoinGroupRequest, JoinGroupResponse;
    SyncGroup: SyncGroupRequest, SyncGroupResponse;
    Heartbeat: HeartbeatRequest, HeartbeatResponse;
    LeaveGroup: LeaveGroupRequest, LeaveGroupResponse;
    ListGroups: ListGroupsRequest, ListGroupsResponse;
    DescribeGroups: DescribeGroupsRequest, DescribeGroupsResponse;
    DeleteGroups: DeleteGroupsRequest, DeleteGroupsResponse;
    AddPartitionsToTxn: AddPartitionsToTxnRequest, AddPartitionsToTxnResponse;
    AddOffsetsToTxn: AddOffsetsToTxnRequest, AddOffsetsToTxnResponse;
    TxnOffsetCommit: TxnOffsetCommitRequest, TxnOffsetCommitResponse;
    EndTxn: EndTxnRequest, EndTxnResponse;
    WriteTxnMarkers: WriteTxnMarkersRequest, WriteTxnMarkersResponse;
    DescribeShareGroupOffsets: DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse;
    SaslHandshake: SaslHandshakeRequest, SaslHandshakeResponse;
    SaslAuthenticate: SaslAuthenticateRequest, SaslAuthenticateResponse;
}
