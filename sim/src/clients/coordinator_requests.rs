//! A client's requests to its coordinators. It finds them, follows their moves and retries as librdkafka does.

use std::cell::Cell;
use std::time::Duration;

use highwater_history::{Coordinated, NodeId};
use highwater_interfaces::Wire;
use highwater_wire::ResponseError::{self, *};
use highwater_wire::protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use highwater_wire::{Call, StrBytes};

use super::Settings;
use crate::calls::SimWire;
use crate::timeline::Nanos;
use crate::world::Bootstrap;

/// The shortest timeout for FindCoordinator. A broker answers it in milliseconds or not at all.
const MIN_FIND_TIMEOUT: Duration = Duration::from_millis(250);

pub struct CoordinatorRequests {
    pub wire: SimWire,
    pub settings: Settings,
    brokers: Bootstrap,
    turn: Cell<usize>,
    /// The known coordinators, by kind.
    coordinators: [Cell<Option<NodeId>>; 2],
    report_error: Box<dyn Fn(String)>,
}

/// One request, and how long it may take with all its attempts.
pub struct CoordinatorRequest<'a, R> {
    /// None for any broker.
    pub to: Option<(Coordinated, &'a StrBytes)>,
    pub version: i16,
    pub request: R,
    /// How long the broker itself may wait before it answers.
    pub wait: Nanos,
    pub deadline: Nanos,
}

impl CoordinatorRequests {
    pub fn new(
        wire: SimWire,
        brokers: Bootstrap,
        settings: Settings,
        report_error: Box<dyn Fn(String)>,
    ) -> Self {
        Self { wire, settings, brokers, turn: Cell::new(0), coordinators: Default::default(), report_error }
    }

    pub fn now(&self) -> Nanos {
        self.wire.timeline.now()
    }

    /// Returns the first response whose `code` is not retriable, or `RequestTimedOut` if the deadline passes.
    pub async fn run<R: Call + Clone>(
        &self,
        call: CoordinatorRequest<'_, R>,
        code: impl Fn(&R::Response) -> i16,
    ) -> Result<R::Response, ResponseError> {
        let wire: &dyn Wire = &self.wire;
        while self.now() < call.deadline {
            if let Some(node) = self.address(call.to).await {
                let limit =
                    (call.wait + self.settings.socket_timeout).min(call.deadline.saturating_sub(self.now()));
                let limit = Duration::from_nanos(limit);
                let answer = wire.ask(node, call.version, call.request.clone(), limit).await;
                match answer.map(|answer| (ResponseError::try_from_code(code(&answer)), answer)) {
                    Ok((
                        Some(CoordinatorLoadInProgress | ConcurrentTransactions | UnstableOffsetCommit),
                        _,
                    )) => {}
                    Ok((Some(NotCoordinator | CoordinatorNotAvailable), _)) => self.forget(call.to),
                    Ok((_, answer)) => return Ok(answer),
                    Err(error) => {
                        (self.report_error)(format!("broker {node}: {error}"));
                        self.forget(call.to);
                    }
                }
            }
            self.wire.timeline.sleep(self.now() + self.settings.retry_backoff).await;
        }
        Err(RequestTimedOut)
    }

    /// Like [`Self::run`], but turns a timeout or an error code into an error.
    pub async fn complete<R: Call + Clone>(
        &self,
        call: CoordinatorRequest<'_, R>,
        code: impl Fn(&R::Response) -> i16,
    ) -> Result<R::Response, String> {
        let answer = self.run(call, &code).await.map_err(|_| "Local: Timed out")?;
        ResponseError::try_from_code(code(&answer))
            .map_or(Ok(answer), |error| Err(format!("Broker: {error}")))
    }

    fn forget(&self, to: Option<(Coordinated, &StrBytes)>) {
        if let Some((kind, _)) = to {
            self.coordinators[kind as usize].set(None);
        }
    }

    async fn address(&self, to: Option<(Coordinated, &StrBytes)>) -> Option<NodeId> {
        let anyone = || {
            let brokers = self.brokers.borrow();
            brokers[self.turn.replace(self.turn.get() + 1) % brokers.len()]
        };
        let Some((kind, key)) = to else { return Some(anyone()) };
        let known = &self.coordinators[kind as usize];
        if known.get().is_none() {
            let request = FindCoordinatorRequest::default().with_key(key.clone()).with_key_type(kind as i8);
            let limit = MIN_FIND_TIMEOUT.max(Duration::from_nanos(self.settings.socket_timeout / 4));
            let wire: &dyn Wire = &self.wire;
            let answer: FindCoordinatorResponse = wire.ask(anyone(), 2, request, limit).await.ok()?;
            known.set((answer.error_code == 0).then_some(answer.node_id.0));
        }
        known.get()
    }
}

impl Drop for CoordinatorRequests {
    fn drop(&mut self) {
        let world = &mut *self.wire.world.borrow_mut();
        if let Some(client) = self.wire.client {
            world.calls.close_idle(client, &mut world.outside.network);
        }
    }
}

/// The first of several error codes.
pub fn first_code(mut codes: impl Iterator<Item = i16>) -> i16 {
    codes.find(|code| *code != 0).unwrap_or(0)
}
