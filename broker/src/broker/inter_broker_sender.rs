//! Sends requests to other brokers, or to this one: one at a time to each, with a job `J` that says what it is for.

use std::collections::BTreeMap;

use highwater_wire::{Request, Response};

use crate::Time;
use crate::context::Context;
use crate::image::Image;
use crate::link::Link;

pub(super) struct InterBrokerSender<J> {
    /// The suffix of the client id.
    purpose: &'static str,
    by_broker: BTreeMap<i32, (Link, Option<J>)>,
}

impl<J> InterBrokerSender<J> {
    pub fn new(purpose: &'static str) -> Self {
        Self { purpose, by_broker: BTreeMap::new() }
    }

    pub fn links(&mut self) -> impl Iterator<Item = &mut Link> {
        self.by_broker.values_mut().map(|(link, _)| link)
    }

    pub fn deadline(&self, now: Time) -> Option<Time> {
        self.by_broker.values().filter_map(|(link, _)| link.deadline(now)).min()
    }

    pub fn can_send(&self, ctx: &Context, image: &Image, broker: i32) -> bool {
        image.endpoint(broker, &ctx.config.inter_broker_listener).is_some()
            && self.by_broker.get(&broker).is_none_or(|(link, _)| link.is_ready(ctx.now))
    }

    /// Only if [`Self::can_send`].
    pub fn send(
        &mut self,
        ctx: &mut Context,
        image: &Image,
        broker: i32,
        (version, request): (i16, Request),
        job: J,
    ) {
        let config = &ctx.config;
        let Some(address) = image.address(broker, &config.inter_broker_listener) else { return };
        let (link, in_flight) = self.by_broker.entry(broker).or_insert_with(|| {
            let client_id = format!("broker-{}-{}", config.id, self.purpose);
            let (timeout, backoff) = (config.millis("replica.socket.timeout.ms"), Time::from_millis(20));
            (Link::new(broker, config.inter_broker_listener.clone(), client_id, timeout, backoff), None)
        });
        *in_flight = Some(job);
        link.send(ctx, address, version, request);
    }

    /// A finished job, with its broker and the response if one came.
    pub fn poll<R: TryFrom<Response>>(&mut self, ctx: &mut Context) -> Option<(i32, J, Option<R>)> {
        self.by_broker.iter_mut().find_map(|(broker, (link, job))| {
            let answer = link.poll(ctx)?.ok();
            Some((*broker, job.take()?, answer))
        })
    }

    /// Delays the next request to a broker whose answer asks for a retry.
    pub fn pause(&mut self, ctx: &Context, broker: i32) {
        self.by_broker.entry(broker).and_modify(|(link, _)| link.pause(ctx.now));
    }
}
