//! The broker: replicas of partitions, and the clients of the controller and of other brokers.
//!
//! Inputs only change state. [`Broker::advance`] then looks at that state and does whatever has become due.

mod cluster_info;
mod coordinator;
mod delete_records;
mod describe_configs;
mod fetch;
mod fetcher;
mod forwarder;
mod inter_broker_sender;
mod isr_changes;
mod leadership;
mod lifecycle;
mod markers;
mod metadata_fetcher;
mod offsets;
mod partition;
mod produce;
mod replicas;
mod throttle;
mod validate;
mod verification;

use highwater_wire::{Request, Response};

use self::coordinator::Coordinators;
use self::delete_records::DelayedDeletion;
use self::fetch::DelayedFetch;
use self::fetcher::Fetchers;
use self::forwarder::Forwarder;
use self::isr_changes::IsrChanges;
use self::lifecycle::Lifecycle;
use self::markers::Markers;
use self::metadata_fetcher::MetadataFetcher;
use self::produce::DelayedProduce;
use self::replicas::Replicas;
use self::throttle::Quota;
use self::verification::Verifier;
use crate::bug::Bug;
use crate::context::{Caller, Context};
use crate::image::Image;
use crate::link::Failed;
use crate::storage::checkpoint;
use crate::{Action, Files, LinkId, SyncId, Time, api};

pub(crate) struct Broker {
    phase: Phase,
    image: Image,
    replicas: Replicas,
    lifecycle: Lifecycle,
    metadata: MetadataFetcher,
    fetchers: Fetchers,
    isr_changes: IsrChanges,
    forwarder: Forwarder,
    delayed_produces: Vec<DelayedProduce>,
    delayed_fetches: Vec<DelayedFetch>,
    delayed_deletions: Vec<DelayedDeletion>,
    coordinators: Coordinators,
    verifier: Verifier,
    markers: Markers,
    /// For what it sends to throttled followers.
    quota: Quota,
    fetch_max_bytes: usize,
    is_rack_aware: bool,
    /// For the parts that work without a context.
    bug: Option<Bug>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    /// Metadata from before this process registered may name it as a leader, so none of it is acted on.
    Registering,
    /// Replicating and listening. Requests wait until the broker is unfenced.
    Joining,
    Serving,
    FlushingLogs,
    WritingCheckpoint,
    WritingMarker(SyncId),
}

impl Broker {
    pub fn boot(ctx: &mut Context, files: &Files) -> Self {
        let previous_epoch = checkpoint::take_clean_shutdown(ctx, files);
        Self {
            phase: Phase::Registering,
            image: Image::default(),
            replicas: Replicas::recover(ctx, files, previous_epoch.is_some_and(|epoch| epoch >= 0)),
            lifecycle: Lifecycle::new(ctx, previous_epoch),
            metadata: MetadataFetcher::new(ctx),
            fetchers: Fetchers::new(ctx),
            isr_changes: IsrChanges::new(ctx),
            forwarder: Forwarder::new(ctx),
            delayed_produces: Vec::new(),
            delayed_fetches: Vec::new(),
            delayed_deletions: Vec::new(),
            coordinators: Coordinators::new(),
            verifier: Verifier::new(),
            markers: Markers::default(),
            quota: Quota::default(),
            is_rack_aware: ctx.config.word("replica.selector.class").is_some(),
            bug: ctx.config.bug,
            fetch_max_bytes: ctx.config.number("fetch.max.bytes") as usize,
        }
    }

    pub fn is_listening(&self) -> bool {
        matches!(self.phase, Phase::Joining | Phase::Serving)
    }

    pub fn is_serving(&self) -> bool {
        self.phase == Phase::Serving
    }

    pub fn serve(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        listener: &str,
        client_id: &str,
        request: Request,
    ) {
        let image = &self.image;
        let response: Response = match request {
            Request::Produce(_) | Request::TxnOffsetCommit(_) => {
                return self.write_when_verified(ctx, caller, request);
            }
            Request::Fetch(request) => return self.fetch(ctx, caller, request),
            Request::DeleteRecords(request) => return self.delete_records(ctx, caller, request),
            Request::WriteTxnMarkers(request) => return self.write_markers(ctx, caller, client_id, request),
            Request::InitProducerId(request) if request.transactional_id.is_none() => {
                return self.forwarder.init_producer_id(ctx, caller);
            }
            Request::JoinGroup(request) => return self.join_group(ctx, caller, client_id, request),
            Request::SyncGroup(request) => return self.sync_group(ctx, caller, request),
            Request::Heartbeat(request) => return self.heartbeat(ctx, caller, request),
            Request::LeaveGroup(request) => return self.leave_group(ctx, caller, request),
            Request::OffsetCommit(request) => return self.commit_offsets(ctx, caller, request),
            Request::OffsetFetch(request) => return self.fetch_offsets(ctx, caller, request),
            Request::ListGroups(request) => return self.list_groups(ctx, caller, request),
            Request::DescribeGroups(request) => return self.describe_groups(ctx, caller, request),
            Request::DeleteGroups(request) => return self.delete_groups(ctx, caller, request),
            Request::InitProducerId(request) => return self.init_transactions(ctx, caller, request),
            Request::AddPartitionsToTxn(request) => return self.add_partitions(ctx, caller, request),
            Request::AddOffsetsToTxn(request) => return self.add_offsets(ctx, caller, request),
            Request::EndTxn(request) => return self.end_transaction(ctx, caller, request),
            Request::CreateTopics(_)
            | Request::DeleteTopics(_)
            | Request::CreatePartitions(_)
            | Request::IncrementalAlterConfigs(_)
            | Request::AlterPartitionReassignments(_)
            | Request::ListPartitionReassignments(_)
            | Request::UnregisterBroker(_)
            | Request::ElectLeaders(_) => return self.forwarder.forward(ctx, caller, request),
            Request::ListOffsets(request) => self.list_offsets(&request, caller.version).into(),
            Request::OffsetForLeaderEpoch(request) => self.offsets_for_epochs(&request).into(),
            Request::Metadata(request) => {
                self.describe_metadata(ctx, listener, request, caller.version).into()
            }
            Request::DescribeCluster(request) => self.describe_cluster(ctx, listener, &request).into(),
            Request::DescribeTopicPartitions(request) => self.describe_partitions(listener, &request).into(),
            Request::DescribeConfigs(request) => describe_configs::describe(ctx, image, &request).into(),
            Request::FindCoordinator(request) => {
                self.find_coordinator(ctx, listener, request, caller.version).into()
            }
            other => return api::refuse(ctx, caller, &other),
        };
        ctx.respond(caller, response);
    }

    pub fn deliver(&mut self, id: LinkId, outcome: Result<Box<Response>, Failed>) {
        let controller_links = [
            &mut self.lifecycle.link,
            &mut self.metadata.link,
            &mut self.isr_changes.link,
            &mut self.forwarder.link,
        ];
        let sender = self.verifier.sender.links().chain(self.coordinators.marker_sender.links());
        if let Some(link) =
            self.fetchers.links().chain(controller_links).chain(sender).find(|link| link.owns(id))
        {
            link.deliver(outcome);
        }
    }

    pub fn on_synced(&mut self, ctx: &mut Context, id: SyncId) {
        ctx.on_synced(id);
        self.replicas.on_synced(ctx, &self.image, id);
        if self.phase == Phase::WritingMarker(id) {
            ctx.act(Action::Exit(Ok(())));
        }
    }

    pub fn shut_down(&mut self, ctx: &mut Context) {
        if self.phase < Phase::FlushingLogs {
            ctx.log("shutting down");
            self.lifecycle.leave(ctx, self.is_serving());
        }
    }

    pub fn advance(&mut self, ctx: &mut Context) {
        if self.phase < Phase::FlushingLogs {
            self.follow_controller(ctx);
        }
        if self.is_listening() {
            let epoch = self.lifecycle.epoch();
            self.replicas.run_timers(ctx, &self.image);
            self.isr_changes.advance(ctx, &self.image, &mut self.replicas, epoch);
            self.fetchers.advance(ctx, &mut self.replicas, epoch);
            self.advance_verifications(ctx);
            self.advance_coordinators(ctx);
            self.forwarder.advance(ctx, epoch);
            self.complete_markers(ctx);
            self.complete_deletions(ctx);
            self.complete_produces(ctx);
            self.complete_fetches(ctx);
        }
        self.close_logs(ctx);
    }

    pub fn next_deadline(&self, now: Time) -> Option<Time> {
        if self.phase >= Phase::FlushingLogs {
            return None;
        }
        let membership =
            [self.lifecycle.deadline(now), self.metadata.link.deadline(now)].into_iter().flatten();
        if self.phase == Phase::Registering {
            return membership.min();
        }
        let links = [
            self.isr_changes.link.deadline(now),
            self.forwarder.deadline(now),
            self.fetchers.deadline(now),
            self.verifier.deadline(now),
            self.coordinators.deadline(now),
            self.markers.deadline(),
        ];
        let produces = self.delayed_produces.iter().filter_map(|produce| produce.expires);
        let fetches = self.delayed_fetches.iter().map(|fetch| fetch.expires);
        membership
            .chain(links.into_iter().flatten())
            .chain([self.replicas.deadline()])
            .chain(produces)
            .chain(fetches)
            .chain(self.delayed_deletions.iter().map(|deletion| deletion.expires))
            .min()
    }

    fn has_bug(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    fn follow_controller(&mut self, ctx: &mut Context) {
        let mut has_changed = self.metadata.advance(ctx, &mut self.image);
        self.lifecycle.advance(ctx, &self.image, self.metadata.last_offset());
        if self.phase == Phase::Registering && self.lifecycle.sees_own_registration(ctx, &self.image) {
            self.phase = Phase::Joining;
            ctx.act(Action::Listen);
            has_changed = true;
        }
        if has_changed && self.is_listening() {
            self.replicas.reconcile(ctx, &self.image);
            self.fetchers.reconcile(ctx, &self.image, &self.replicas);
            self.coordinators.reconcile(ctx, &self.image, &self.replicas);
        }
        if self.phase == Phase::Joining && self.image.is_active(ctx.config.id) {
            self.phase = Phase::Serving;
            ctx.log("serving");
        }
        if self.lifecycle.has_left(ctx.now) {
            self.phase = Phase::FlushingLogs;
            self.replicas.flush_all(ctx);
        }
    }

    /// The clean-shutdown marker says that everything is on disk, so it is written last.
    fn close_logs(&mut self, ctx: &mut Context) {
        if self.phase == Phase::FlushingLogs && !self.replicas.is_flushing() {
            self.phase = Phase::WritingCheckpoint;
            self.replicas.write_checkpoints(ctx);
        }
        if self.phase == Phase::WritingCheckpoint && !ctx.is_replacing_files() {
            self.phase = Phase::WritingMarker(checkpoint::write_clean_shutdown(ctx, self.lifecycle.epoch()));
        }
    }
}

/// How long to wait for the controller. Half a session leaves time for a second heartbeat, as in Kafka.
fn controller_timeout(ctx: &Context) -> Time {
    ctx.config.millis("controller.socket.timeout.ms").min(ctx.config.millis("broker.session.timeout.ms") / 2)
}
