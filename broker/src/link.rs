//! A client of another node: one request at a time, with a timeout, reconnecting after any failure.

use highwater_wire::{Request, Response, StrBytes};

use crate::context::Context;
use crate::timer::Backoff;
use crate::{Action, Address, LinkId, Outbound, Time};

/// The request in flight got no answer. It may or may not have been carried out, and it still may be.
pub(crate) struct Failed;

#[derive(Default)]
pub(crate) struct Link {
    node: i32,
    listener: StrBytes,
    client_id: StrBytes,
    timeout: Time,
    max_backoff: Time,
    connection: Option<(LinkId, Address)>,
    /// When the request in flight times out.
    expires: Option<Time>,
    outcome: Option<Result<Box<Response>, Failed>>,
    backoff: Backoff,
}

impl Link {
    pub fn new(node: i32, listener: StrBytes, client_id: String, timeout: Time, max_backoff: Time) -> Self {
        Self { node, listener, client_id: client_id.into(), timeout, max_backoff, ..Self::default() }
    }

    pub fn to_controller(ctx: &Context, client_id: String, timeout: Time) -> Self {
        let config = &ctx.config;
        let backoff = config.millis("controller.quorum.retry.backoff.ms");
        Self::new(config.controller_id, config.controller.name.clone(), client_id, timeout, backoff)
    }

    pub fn is_ready(&self, now: Time) -> bool {
        self.expires.is_none() && self.backoff.until(now).is_none()
    }

    pub fn deadline(&self, now: Time) -> Option<Time> {
        self.expires.or_else(|| self.backoff.until(now))
    }

    pub fn send_to_controller(&mut self, ctx: &mut Context, version: i16, request: impl Into<Request>) {
        self.send(ctx, ctx.config.controller.address.clone(), version, request.into());
    }

    pub fn send(&mut self, ctx: &mut Context, address: Address, version: i16, request: Request) {
        if self.connection.as_ref().is_some_and(|(_, connected)| *connected != address) {
            self.disconnect(ctx);
        }
        let link = self.connection.get_or_insert_with(|| (ctx.new_link(), address.clone())).0;
        self.expires = Some(ctx.after(self.timeout));
        let (node, listener, client_id) = (self.node, self.listener.clone(), self.client_id.clone());
        let request = Box::new(request);
        ctx.act(Action::Send(Outbound { link, node, listener, address, client_id, version, request }));
    }

    pub fn owns(&self, id: LinkId) -> bool {
        self.connection.as_ref().is_some_and(|(own, _)| *own == id)
    }

    /// Keeps what the network reported for the next `poll`.
    pub fn deliver(&mut self, outcome: Result<Box<Response>, Failed>) {
        if outcome.is_err() {
            self.connection = None;
        }
        self.outcome = self.expires.is_some().then_some(outcome);
    }

    /// The outcome of the request in flight, once it is known.
    pub fn poll<R: TryFrom<Response>>(&mut self, ctx: &mut Context) -> Option<Result<R, Failed>> {
        let expired = self.expires? <= ctx.now;
        let outcome = self.outcome.take().or(expired.then_some(Err(Failed)))?;
        let outcome = outcome.and_then(|response| R::try_from(*response).map_err(|_| Failed));
        self.expires = None;
        if outcome.is_ok() {
            self.backoff = Backoff::default();
        } else {
            if !self.backoff.is_failing() {
                ctx.log(format!("client {} cannot reach node {}", self.client_id, self.node));
            }
            self.disconnect(ctx);
            self.backoff.fail(ctx.now, self.max_backoff);
        }
        Some(outcome)
    }

    /// Delays the next request, after an answer that asks for a retry.
    pub fn pause(&mut self, now: Time) {
        self.backoff.fail(now.saturating_add(self.max_backoff), Time::ZERO);
    }

    /// Gives up the request in flight, and any delay.
    pub fn reset(&mut self, ctx: &mut Context) {
        if self.expires.take().is_some() {
            self.disconnect(ctx);
        }
        self.outcome = None;
        self.backoff = Backoff::default();
    }

    pub fn disconnect(&mut self, ctx: &mut Context) {
        if let Some((id, _)) = self.connection.take() {
            ctx.act(Action::Disconnect(id));
        }
    }
}
