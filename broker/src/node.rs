use highwater_wire::Request;

use crate::broker::Broker;
use crate::context::{Caller, Context, TEMPORARY_SUFFIX};
use crate::controller::Controller;
use crate::link::Failed;
use crate::{Action, DiskOp, Files, Inbound, Input, NodeConfig, Time, api};

/// One broker or controller. After `boot` and after each `handle`, call `poll_action` until it gives `None`,
/// then arrange an [`Input::Tick`] for `next_deadline`. To kill the node, drop it.
pub struct Node {
    ctx: Context,
    role: Role,
}

enum Role {
    Broker(Box<Broker>),
    Controller(Box<Controller>),
}

impl Node {
    /// `seed` must differ on each boot: the incarnation id and topic ids come from it.
    pub fn boot(config: NodeConfig, mut files: Files, now: Time, seed: u64) -> Self {
        let mut ctx = Context::new(config, now, seed);
        for (path, _) in files.extract_if(.., |path, _| path.ends_with(TEMPORARY_SUFFIX)) {
            ctx.disk(DiskOp::Remove { path: path.into() });
        }
        let role = if ctx.config.is_controller {
            Role::Controller(Box::new(Controller::boot(&mut ctx, &files)))
        } else {
            Role::Broker(Box::new(Broker::boot(&mut ctx, &files)))
        };
        let mut node = Self { ctx, role };
        node.advance();
        node
    }

    pub fn handle(&mut self, now: Time, input: Input) {
        let ctx = &mut self.ctx;
        if ctx.has_exited() {
            return;
        }
        ctx.now = ctx.now.max(now);
        match (input, &mut self.role) {
            (Input::Request(inbound), Role::Broker(broker)) if !broker.is_listening() => {
                ctx.act(Action::Close(inbound.connection));
            }
            (Input::Request(inbound), _) => ctx.admit(inbound),
            (Input::Closed(connection), _) => ctx.forget(connection),
            (Input::Response { link, response }, Role::Broker(broker)) => broker.deliver(link, Ok(response)),
            (Input::LinkFailed(link), Role::Broker(broker)) => broker.deliver(link, Err(Failed)),
            (Input::Synced(id), Role::Broker(broker)) => broker.on_synced(ctx, id),
            (Input::Synced(id), Role::Controller(controller)) => controller.on_synced(ctx, id),
            (Input::ClockShifted(millis), _) => ctx.clock_shift_ms = millis,
            (Input::Shutdown, Role::Broker(broker)) => broker.shut_down(ctx),
            (Input::Shutdown, Role::Controller(controller)) => controller.shut_down(ctx),
            (Input::Tick | Input::Response { .. } | Input::LinkFailed(_), _) => {}
        }
        self.advance();
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.ctx.poll_action()
    }

    /// Always later than the last `now`. `None` once the node has exited.
    pub fn next_deadline(&self) -> Option<Time> {
        match &self.role {
            _ if self.ctx.has_exited() => None,
            Role::Broker(broker) => broker.next_deadline(self.ctx.now),
            Role::Controller(controller) => controller.next_deadline(),
        }
    }

    /// Does everything that the last input made possible. An answer can let in the next request, so repeat.
    fn advance(&mut self) {
        self.serve_requests();
        loop {
            match &mut self.role {
                Role::Broker(broker) => broker.advance(&mut self.ctx),
                Role::Controller(controller) => controller.advance(&mut self.ctx),
            }
            if !self.serve_requests() {
                break;
            }
        }
    }

    fn serve_requests(&mut self) -> bool {
        let serving = match &self.role {
            Role::Broker(broker) => broker.is_serving(),
            Role::Controller(controller) => controller.is_serving(),
        };
        let mut served = false;
        while serving && let Some(inbound) = self.ctx.next_request() {
            self.dispatch(inbound);
            served = true;
        }
        served
    }

    fn dispatch(&mut self, inbound: Inbound) {
        let Inbound { connection, listener, client_id, correlation_id, version, request } = inbound;
        let (ctx, caller) = (&mut self.ctx, Caller { connection, correlation_id, version });
        let is_controller = ctx.config.is_controller;
        let is_supported = api::supports(is_controller, request.api_key(), version);
        match (*request, &mut self.role) {
            (Request::ApiVersions(_), _) => {
                let caller = Caller { version: if is_supported { version } else { 0 }, ..caller };
                ctx.respond(caller, api::versions(is_controller, is_supported));
            }
            (request, _) if !is_supported => api::refuse(ctx, caller, &request),
            (request, Role::Broker(broker)) => broker.serve(ctx, caller, &listener, &client_id, request),
            (request, Role::Controller(controller)) => controller.serve(ctx, caller, request),
        }
    }
}
