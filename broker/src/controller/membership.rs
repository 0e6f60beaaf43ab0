//! Registration, heartbeats, sessions and fencing.

use highwater_wire::ResponseError;
use highwater_wire::kraft::{BrokerRegistration, Endpoint, MetadataRecord};
use highwater_wire::protocol::messages::{
    AllocateProducerIdsRequest, AllocateProducerIdsResponse, BrokerHeartbeatRequest, BrokerHeartbeatResponse,
    BrokerRegistrationRequest, BrokerRegistrationResponse, UnregisterBrokerResponse,
};

use super::Controller;
use crate::bug::Bug;
use crate::context::Context;
use crate::{Time, api};

const PRODUCER_ID_BLOCK: i32 = 1000;

/// A broker that has sent a heartbeat recently. Sessions are not logged: a new controller restarts every timeout.
pub(super) struct Session {
    pub expires: Time,
    metadata_offset: i64,
    /// In a controlled shutdown, the record that the other brokers must have seen before this one may stop.
    handover_offset: i64,
}

impl Controller {
    pub(super) fn restart_sessions(&mut self, ctx: &Context) {
        let expires = ctx.after(self.session_timeout);
        let unfenced = self.image.brokers.values().filter(|broker| !broker.fenced);
        self.sessions = unfenced
            .map(|broker| (broker.id, Session { expires, metadata_offset: -1, handover_offset: -1 }))
            .collect();
    }

    pub(super) fn fence_expired_sessions(&mut self, ctx: &mut Context) {
        let oldest = |sessions: &std::collections::BTreeMap<i32, Session>| {
            sessions.iter().map(|(id, session)| (session.expires, *id)).min()
        };
        while let Some((_, id)) = oldest(&self.sessions).filter(|(expires, _)| *expires <= ctx.now) {
            self.sessions.remove(&id);
            if !ctx.has_bug(Bug::NeverFences) {
                self.fence(ctx, id);
            }
            self.log.commit(ctx);
        }
    }

    pub(super) fn check_broker_epoch(&self, id: i32, epoch: i64) -> Result<(), ResponseError> {
        let is_current = self.image.brokers.get(&id).is_some_and(|broker| broker.epoch == epoch);
        if is_current { Ok(()) } else { Err(ResponseError::StaleBrokerEpoch) }
    }

    pub(super) fn register(
        &mut self,
        ctx: &Context,
        request: &BrokerRegistrationRequest,
    ) -> BrokerRegistrationResponse {
        let id = request.broker_id.0;
        let refuse =
            |error: ResponseError| BrokerRegistrationResponse::default().with_error_code(error.code());
        let accept = |epoch| BrokerRegistrationResponse::default().with_broker_epoch(epoch);
        let existing = self.image.brokers.get(&id);
        if request.cluster_id != api::CLUSTER_ID {
            return refuse(ResponseError::InconsistentClusterId);
        }
        if id < 0 {
            return refuse(ResponseError::InvalidRegistration);
        }
        if let Some(same) = existing.filter(|broker| broker.incarnation == request.incarnation_id) {
            return accept(same.epoch);
        }
        // A new process must not inherit the old one's place in the ISR: it may have lost data.
        if self.sessions.get(&id).is_some_and(|session| session.expires > ctx.now) {
            return match existing {
                Some(earlier) if ctx.has_bug(Bug::InheritSession) => accept(earlier.epoch),
                _ => refuse(ResponseError::DuplicateBrokerRegistration),
            };
        }
        let was_clean = existing.is_some_and(|broker| broker.epoch == request.previous_broker_epoch);
        self.remove_from_partitions(ctx, id, self.elr_is_enabled() && !was_clean);
        self.sessions.remove(&id);
        let epoch = self.log.next_offset();
        self.write(ctx, MetadataRecord::RegisterBroker(registration(request, epoch)));
        self.log.hold_line(format!("broker {id} registered with epoch {epoch}"));
        accept(epoch)
    }

    /// The broker stays among the replicas of its partitions, and in their ELRs, as in Kafka.
    pub(super) fn unregister(&mut self, ctx: &Context, id: i32) -> UnregisterBrokerResponse {
        let Some(&BrokerRegistration { epoch, .. }) = self.image.brokers.get(&id) else {
            return UnregisterBrokerResponse::default()
                .with_error_code(ResponseError::BrokerIdNotRegistered.code())
                .with_error_message(Some(format!("Broker {id} is not registered.").into()));
        };
        self.remove_from_partitions(ctx, id, false);
        self.sessions.remove(&id);
        self.write(ctx, MetadataRecord::UnregisterBroker { id, epoch });
        self.log.hold_line(format!("unregistered broker {id}"));
        UnregisterBrokerResponse::default()
    }

    pub(super) fn heartbeat(
        &mut self,
        ctx: &Context,
        request: &BrokerHeartbeatRequest,
    ) -> BrokerHeartbeatResponse {
        let (id, epoch) = (request.broker_id.0, request.broker_epoch);
        if let Err(error) = self.check_broker_epoch(id, epoch) {
            return BrokerHeartbeatResponse::default().with_error_code(error.code());
        }
        // A broker's epoch is the offset of its registration.
        let is_caught_up = request.current_metadata_offset >= epoch;
        let mut handover_offset = self.sessions.get(&id).map_or(-1, |session| session.handover_offset);
        let is_active = self.image.is_active(id);
        let mut should_shut_down = false;
        if request.want_shut_down
            && is_active
            && self.image.partitions().any(|(.., state)| state.leader == id)
        {
            let record = MetadataRecord::BrokerRegistrationChange {
                id,
                epoch,
                fenced: None,
                in_controlled_shutdown: true,
            };
            self.write(ctx, record);
            self.remove_from_partitions(ctx, id, false);
            handover_offset = self.log.next_offset() - 1;
        } else if request.want_shut_down {
            let mut others = self.sessions.iter().filter(|(other, _)| self.image.is_active(**other));
            should_shut_down = others.all(|(_, other)| other.metadata_offset >= handover_offset);
        } else if !request.want_fence && is_caught_up {
            self.unfence(ctx, id);
        }
        if should_shut_down || request.want_fence {
            self.fence(ctx, id);
        }
        let (expires, metadata_offset) = (ctx.after(self.session_timeout), request.current_metadata_offset);
        self.sessions.insert(id, Session { expires, metadata_offset, handover_offset });
        BrokerHeartbeatResponse::default()
            .with_is_caught_up(is_caught_up)
            .with_is_fenced(self.image.brokers[&id].fenced)
            .with_should_shut_down(should_shut_down)
    }

    pub(super) fn allocate_producer_ids(
        &mut self,
        ctx: &Context,
        request: &AllocateProducerIdsRequest,
    ) -> AllocateProducerIdsResponse {
        let (broker_id, broker_epoch) = (request.broker_id.0, request.broker_epoch);
        if let Err(error) = self.check_broker_epoch(broker_id, broker_epoch) {
            return AllocateProducerIdsResponse::default().with_error_code(error.code());
        }
        let first = self.image.next_producer_id;
        let next_producer_id = first + i64::from(PRODUCER_ID_BLOCK);
        self.write(ctx, MetadataRecord::ProducerIds { broker_id, broker_epoch, next_producer_id });
        AllocateProducerIdsResponse::default()
            .with_producer_id_start(first.into())
            .with_producer_id_len(PRODUCER_ID_BLOCK)
    }

    fn fence(&mut self, ctx: &Context, id: i32) {
        if !self.image.brokers[&id].fenced {
            self.remove_from_partitions(ctx, id, false);
            self.set_fenced(ctx, id, true);
        }
    }

    fn unfence(&mut self, ctx: &Context, id: i32) {
        if self.image.brokers[&id].fenced {
            self.set_fenced(ctx, id, false);
            self.elect_for_offline_partitions(ctx);
        }
    }

    fn set_fenced(&mut self, ctx: &Context, id: i32, fenced: bool) {
        let (epoch, in_controlled_shutdown) = (self.image.brokers[&id].epoch, false);
        self.write(
            ctx,
            MetadataRecord::BrokerRegistrationChange {
                id,
                epoch,
                fenced: Some(fenced),
                in_controlled_shutdown,
            },
        );
        self.log.hold_line(format!("{} broker {id}", if fenced { "fenced" } else { "unfenced" }));
    }
}

fn registration(request: &BrokerRegistrationRequest, epoch: i64) -> BrokerRegistration {
    let endpoints = request.listeners.iter().map(|listener| Endpoint {
        name: listener.name.to_string(),
        host: listener.host.to_string(),
        port: listener.port,
        security_protocol: listener.security_protocol,
    });
    BrokerRegistration {
        id: request.broker_id.0,
        incarnation: request.incarnation_id,
        epoch,
        endpoints: endpoints.collect(),
        rack: request.rack.as_ref().map(ToString::to_string),
        fenced: true,
        in_controlled_shutdown: false,
    }
}
