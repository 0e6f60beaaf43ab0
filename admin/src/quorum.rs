//! Requests to the controllers about their quorum and its snapshots.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use bytes::{Bytes, BytesMut};
use highwater_history::{Epoch, NodeId, Offset};
use highwater_interfaces::{Listener, World};
use highwater_wire::ResponseError::{DuplicateVoter, VoterNotFound};
use highwater_wire::kraft::METADATA_TOPIC;
use highwater_wire::protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use highwater_wire::protocol::messages::fetch_snapshot_request::*;
use highwater_wire::protocol::messages::*;
use highwater_wire::{ApiKey, Uuid};

use crate::error::{check_with, first_ok, unless};
use crate::{AdminClient, Error, Result, check, millis, text};

const SNAPSHOT_CHUNK_BYTES: i32 = 1 << 20;

impl<'a> AdminClient<'a> {
    /// Like [`Self::of`], but it reaches a combined node as a controller.
    pub fn of_controller(world: &'a World, node: NodeId) -> Self {
        Self { wire: world.wire.to_controllers().unwrap_or(&*world.wire), ..Self::of(world, node) }
    }

    /// Each voter, with the id of the folder in which it keeps the metadata log. Only the active controller answers.
    pub async fn voters(self) -> Result<BTreeMap<NodeId, Uuid>> {
        let topic = TopicData::default().with_topic_name(text(METADATA_TOPIC));
        let topics = vec![topic.with_partitions(vec![PartitionData::default()])];
        // The folders' ids came with v2.
        let response = self.send(2..=2, DescribeQuorumRequest::default().with_topics(topics)).await?;
        check(ApiKey::DescribeQuorum, response.error_code)?;
        let answers = response.topics.into_iter().flat_map(|topic| topic.partitions);
        let answer = first_ok(ApiKey::DescribeQuorum, answers, |it| it.error_code)?;
        Ok(answer.current_voters.iter().map(|it| (it.replica_id.0, it.replica_directory_id)).collect())
    }

    /// Returns once the change is committed, as does [`Self::remove_voter`]. It is no error if an earlier request made it.
    pub async fn add_voter(self, node: NodeId, folder: Uuid, address: SocketAddr) -> Result<()> {
        let listener = add_raft_voter_request::Listener::default()
            .with_name(text(Listener::Controller.name()))
            .with_host(text(&address.ip().to_string()))
            .with_port(address.port());
        let request = AddRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_timeout_ms(millis(self.timeout))
            .with_voter_id(node)
            .with_voter_directory_id(folder)
            .with_listeners(vec![listener]);
        let response = self.send(0..=0, request).await?;
        unless(DuplicateVoter, check_with(ApiKey::AddRaftVoter, response.error_code, response.error_message))
    }

    pub async fn remove_voter(self, node: NodeId, folder: Uuid) -> Result<()> {
        let request = RemoveRaftVoterRequest::default().with_cluster_id(None).with_voter_id(node);
        let response = self.send(0..=0, request.with_voter_directory_id(folder)).await?;
        unless(
            VoterNotFound,
            check_with(ApiKey::RemoveRaftVoter, response.error_code, response.error_message),
        )
    }

    /// The record batches of the metadata snapshot that ends at this offset and epoch.
    pub async fn fetch_snapshot(
        self,
        end_offset: Offset,
        epoch: Epoch,
        quorum_epoch: Epoch,
    ) -> Result<Bytes> {
        let (api, mut whole) = (ApiKey::FetchSnapshot, BytesMut::new());
        loop {
            let partition = PartitionSnapshot::default()
                .with_current_leader_epoch(quorum_epoch)
                .with_snapshot_id(SnapshotId::default().with_end_offset(end_offset).with_epoch(epoch))
                .with_position(whole.len() as i64);
            let topic =
                TopicSnapshot::default().with_name(text(METADATA_TOPIC)).with_partitions(vec![partition]);
            let request = FetchSnapshotRequest::default().with_max_bytes(SNAPSHOT_CHUNK_BYTES);
            let response = self.send(0..=0, request.with_topics(vec![topic])).await?;
            check(api, response.error_code)?;
            let answers = response.topics.into_iter().flat_map(|topic| topic.partitions);
            let answer = first_ok(api, answers, |it| it.error_code)?;
            if answer.unaligned_records.is_empty() {
                return Err(Error::NoResult(api));
            }
            whole.extend(answer.unaligned_records);
            if whole.len() as i64 >= answer.size {
                return Ok(whole.freeze());
            }
        }
    }
}
