//! The broker's side of registration, heartbeats and controlled shutdown.

use highwater_wire::protocol::messages::broker_registration_request::Listener;
use highwater_wire::protocol::messages::{BrokerHeartbeatRequest, BrokerRegistrationRequest};
use highwater_wire::{Response, ResponseError, Uuid};

use crate::context::Context;
use crate::image::Image;
use crate::link::Link;
use crate::{Time, api};

const REGISTRATION_VERSION: i16 = 4;
const HEARTBEAT_VERSION: i16 = 1;
const MAX_RETRY_DELAY: Time = Time::from_millis(25);

pub(super) struct Lifecycle {
    pub link: Link,
    incarnation: Uuid,
    /// The epoch that ended in a clean shutdown, or -1.
    previous_epoch: i64,
    epoch: Option<i64>,
    interval: Time,
    next_contact: Time,
    reported_offset: i64,
    /// When to give up on the first registration.
    registration_deadline: Option<Time>,
    last_refusal: Option<ResponseError>,
    /// When to stop even if the controller has not agreed.
    shutdown_deadline: Option<Time>,
}

impl Lifecycle {
    pub fn new(ctx: &mut Context, previous_epoch: Option<i64>) -> Self {
        Self {
            link: Link::to_controller(ctx, ctx.config.id.to_string(), super::controller_timeout(ctx)),
            incarnation: ctx.random_uuid(),
            previous_epoch: previous_epoch.unwrap_or(-1),
            epoch: None,
            interval: ctx.config.millis("broker.heartbeat.interval.ms"),
            next_contact: ctx.now,
            reported_offset: -1,
            registration_deadline: Some(
                ctx.after(ctx.config.millis("initial.broker.registration.timeout.ms")),
            ),
            last_refusal: None,
            shutdown_deadline: None,
        }
    }

    /// The broker epoch, or -1 while there is none.
    pub fn epoch(&self) -> i64 {
        self.epoch.unwrap_or(-1)
    }

    pub fn sees_own_registration(&self, ctx: &Context, image: &Image) -> bool {
        image.brokers.get(&ctx.config.id).is_some_and(|own| Some(own.epoch) == self.epoch)
    }

    /// Starts to shut down. It waits at most one session for the controller, which ends the session by then anyway.
    pub fn leave(&mut self, ctx: &Context, has_work_to_hand_over: bool) {
        let is_controlled = has_work_to_hand_over && ctx.config.flag("controlled.shutdown.enable");
        let max_wait =
            if is_controlled { ctx.config.millis("broker.session.timeout.ms") } else { Time::ZERO };
        self.shutdown_deadline.get_or_insert(ctx.after(max_wait));
        self.next_contact = ctx.now;
    }

    pub fn has_left(&self, now: Time) -> bool {
        self.shutdown_deadline.is_some_and(|shutdown_deadline| shutdown_deadline <= now)
    }

    pub fn deadline(&self, now: Time) -> Option<Time> {
        let contact = self.link.deadline(now).unwrap_or(self.next_contact);
        [Some(contact), self.registration_deadline, self.shutdown_deadline].into_iter().flatten().min()
    }

    pub fn advance(&mut self, ctx: &mut Context, image: &Image, metadata_offset: i64) {
        match self.link.poll(ctx) {
            Some(Ok(response)) => self.on_response(ctx, response),
            Some(Err(_)) => self.next_contact = ctx.now,
            None => {}
        }
        if self.registration_deadline.is_some_and(|deadline| deadline <= ctx.now) {
            let reason =
                "could not register with the controller within initial.broker.registration.timeout.ms";
            return ctx.fail(reason);
        }
        if !self.link.is_ready(ctx.now) || self.has_left(ctx.now) {
            return;
        }
        // A fenced broker has no work, so it asks to be unfenced as soon as its metadata offset has advanced.
        let is_eager = || metadata_offset > self.reported_offset && self.is_fenced(ctx, image);
        if ctx.now >= self.next_contact || is_eager() {
            match self.epoch {
                Some(epoch) => self.send_heartbeat(ctx, epoch, metadata_offset),
                None => self.send_registration(ctx),
            }
        }
    }

    fn is_fenced(&self, ctx: &Context, image: &Image) -> bool {
        self.sees_own_registration(ctx, image) && image.brokers[&ctx.config.id].fenced
    }

    fn on_response(&mut self, ctx: &mut Context, response: Response) {
        match response {
            Response::BrokerRegistration(answer) => match ResponseError::try_from_code(answer.error_code) {
                None => {
                    (self.epoch, self.registration_deadline, self.last_refusal) =
                        (Some(answer.broker_epoch), None, None);
                    (self.previous_epoch, self.next_contact) = (-1, ctx.now);
                    ctx.log(format!("registered with broker epoch {}", answer.broker_epoch));
                }
                Some(error) if self.last_refusal.replace(error) != Some(error) => {
                    ctx.log(format!("registration refused, will retry: {error}"));
                }
                Some(_) => {}
            },
            // A delayed registration from an earlier process has displaced this one.
            Response::BrokerHeartbeat(answer)
                if answer.error_code == ResponseError::StaleBrokerEpoch.code() =>
            {
                self.epoch = None;
            }
            Response::BrokerHeartbeat(answer) if answer.should_shut_down => {
                self.shutdown_deadline = Some(ctx.now)
            }
            _ => {}
        }
    }

    fn send_registration(&mut self, ctx: &mut Context) {
        let listeners = ctx.config.advertised.iter().map(|listener| {
            let named = Listener::default().with_name(listener.name.clone());
            named.with_host(listener.address.host.clone()).with_port(listener.address.port)
        });
        let request = BrokerRegistrationRequest::default()
            .with_broker_id(ctx.config.id.into())
            .with_cluster_id(api::CLUSTER_ID)
            .with_incarnation_id(self.incarnation)
            .with_listeners(listeners.collect())
            .with_rack(ctx.config.word("broker.rack").map(|rack| rack.to_owned().into()))
            .with_previous_broker_epoch(self.previous_epoch);
        self.link.send_to_controller(ctx, REGISTRATION_VERSION, request);
        self.next_contact = ctx.after(self.interval.min(MAX_RETRY_DELAY));
    }

    fn send_heartbeat(&mut self, ctx: &mut Context, epoch: i64, metadata_offset: i64) {
        let is_leaving = self.shutdown_deadline.is_some();
        let request = BrokerHeartbeatRequest::default()
            .with_broker_id(ctx.config.id.into())
            .with_broker_epoch(epoch)
            .with_current_metadata_offset(metadata_offset)
            .with_want_shut_down(is_leaving);
        self.link.send_to_controller(ctx, HEARTBEAT_VERSION, request);
        self.reported_offset = metadata_offset;
        self.next_contact =
            ctx.after(if is_leaving { self.interval.min(MAX_RETRY_DELAY) } else { self.interval });
    }
}
