//! The controller: the only writer of the metadata log.
//!
//! As in KRaft, a change takes effect in the controller's own image at once, and every answer is held until
//! all that was written before it is durable.

mod configs;
mod election;
mod membership;
mod metadata_log;
mod partitions;
mod reassignments;
mod topics;

use std::collections::BTreeMap;

use highwater_wire::kraft::{BROKER_RESOURCE, ELR_FEATURE, MetadataRecord};
use highwater_wire::{Request, Response};

use self::membership::Session;
use self::metadata_log::MetadataLog;
use crate::config::{MIN_ISR, Properties};
use crate::context::{Caller, Context};
use crate::image::Image;
use crate::timer::Periodic;
use crate::{Action, Files, SyncId, Time, api};

const METADATA_VERSION: &str = "metadata.version";
/// The level of 4.1-IV1.
const METADATA_LEVEL: i16 = 27;

pub(crate) struct Controller {
    image: Image,
    log: MetadataLog,
    sessions: BTreeMap<i32, Session>,
    session_timeout: Time,
    rebalance: Option<Periodic>,
    unclean_elections: Periodic,
    phase: Phase,
}

#[derive(PartialEq)]
enum Phase {
    Starting,
    Serving,
    Stopping,
}

impl Controller {
    pub fn boot(ctx: &mut Context, files: &Files) -> Self {
        let mut image = Image::default();
        let log = MetadataLog::open(ctx, files, &mut image);
        let config = &ctx.config;
        let rebalance_period =
            Time::from_secs(config.number("leader.imbalance.check.interval.seconds") as u64);
        let mut controller = Self {
            image,
            log,
            sessions: BTreeMap::new(),
            session_timeout: config.millis("broker.session.timeout.ms"),
            rebalance: config
                .flag("auto.leader.rebalance.enable")
                .then(|| Periodic::new(ctx.now, rebalance_period)),
            unclean_elections: Periodic::new(ctx.now, config.millis("unclean.leader.election.interval.ms")),
            phase: Phase::Starting,
        };
        controller.write_features(ctx);
        controller
    }

    pub fn is_serving(&self) -> bool {
        self.phase == Phase::Serving
    }

    pub fn serve(&mut self, ctx: &mut Context, caller: Caller, request: Request) {
        let response: Response = match request {
            Request::Fetch(request) => return self.log.fetch(ctx, caller, request),
            Request::BrokerRegistration(request) => self.register(ctx, &request).into(),
            Request::BrokerHeartbeat(request) => self.heartbeat(ctx, &request).into(),
            Request::AllocateProducerIds(request) => self.allocate_producer_ids(ctx, &request).into(),
            Request::AlterPartition(request) => self.alter_partitions(ctx, &request).into(),
            Request::UnregisterBroker(request) => self.unregister(ctx, request.broker_id.0).into(),
            Request::AlterPartitionReassignments(request) => self.alter_reassignments(ctx, request).into(),
            Request::ListPartitionReassignments(request) => self.list_reassignments(&request).into(),
            Request::ElectLeaders(request) => self.elect_leaders(ctx, request).into(),
            Request::CreateTopics(request) => self.create_topics(ctx, &request).into(),
            Request::CreatePartitions(request) => self.create_partitions(ctx, &request).into(),
            Request::DeleteTopics(request) => self.delete_topics(ctx, &request).into(),
            Request::IncrementalAlterConfigs(request) => self.alter_configs(ctx, &request).into(),
            other => return api::refuse(ctx, caller, &other),
        };
        self.log.hold_response(caller, response);
        self.log.commit(ctx);
    }

    pub fn on_synced(&mut self, ctx: &mut Context, id: SyncId) {
        self.log.on_synced(ctx, id);
    }

    pub fn shut_down(&mut self, ctx: &mut Context) {
        ctx.log("shutting down");
        self.phase = Phase::Stopping;
    }

    pub fn advance(&mut self, ctx: &mut Context) {
        if self.phase == Phase::Serving {
            self.fence_expired_sessions(ctx);
            self.run_periodic_elections(ctx);
        }
        self.log.commit(ctx);
        self.log.release(ctx);
        match self.phase {
            Phase::Starting if self.log.is_durable() => {
                self.phase = Phase::Serving;
                self.restart_sessions(ctx);
                ctx.act(Action::Listen);
                ctx.log("serving");
                self.run_periodic_elections(ctx);
                self.log.commit(ctx);
            }
            Phase::Stopping if self.log.is_durable() => ctx.act(Action::Exit(Ok(()))),
            _ => {}
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let sessions = self.sessions.values().map(|session| session.expires);
        let elections = self.rebalance.iter().chain([&self.unclean_elections]).map(Periodic::due);
        sessions.chain(elections).chain(self.log.next_deadline()).min().filter(|_| self.is_serving())
    }

    fn write(&mut self, ctx: &Context, record: MetadataRecord) {
        self.log.stage(ctx, &record);
        self.image.apply(record, &ctx.config);
    }

    fn elr_is_enabled(&self) -> bool {
        self.image.features.get(ELR_FEATURE).is_some_and(|level| *level > 0)
    }

    /// Writes the feature levels that formatting a Kafka cluster would have set.
    fn write_features(&mut self, ctx: &Context) {
        let feature = |name: &str, level| MetadataRecord::FeatureLevel { name: name.to_owned(), level };
        if !self.image.features.contains_key(METADATA_VERSION) {
            self.write(ctx, feature(METADATA_VERSION, METADATA_LEVEL));
        }
        let elr = ctx.config.flag("highwater.elr");
        if elr != self.elr_is_enabled() {
            self.write(ctx, feature(ELR_FEATURE, elr.into()));
        }
        // The ELR is only sound if all nodes agree on the minimum, so Kafka makes it a cluster setting.
        if elr && !self.image.cluster_settings.contains_key(MIN_ISR) {
            let min_isr = self.image.layers(&Properties::new(), &ctx.config).resolve().min_isr;
            let (name, value) = (MIN_ISR.to_owned(), Some(min_isr.to_string()));
            let resource_name = String::new();
            self.write(
                ctx,
                MetadataRecord::Config { resource_type: BROKER_RESOURCE, resource_name, name, value },
            );
        }
    }
}
