//! A client's requests to its coordinators, which it finds, follows and asks again as librdkafka does.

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

/// The least time that finding a coordinator may take: a broker answers in milliseconds or not at all.
const SHORTEST_SEARCH: Duration = Duration::from_millis(250);

pub struct Errands {
    pub wire: SimWire,
    pub settings: Settings,
    brokers: Vec<NodeId>,
    turn: Cell<usize>,
    /// By kind.
    coordinators: [Cell<Option<NodeId>>; 2],
    report_trouble: Box<dyn Fn(String)>,
}

/// One request, and how long it may take with all its attempts.
pub struct Errand<'a, R> {
    /// None for any broker.
    pub to: Option<(Coordinated, &'a StrBytes)>,
    pub version: i16,
    pub request: R,
    /// What the broker itself may wait before it answers.
    pub wait: Nanos,
    pub deadline: Nanos,
}

impl Errands {
    pub fn new(
        wire: SimWire,
        brokers: Vec<NodeId>,
        settings: Settings,
        report_trouble: Box<dyn Fn(String)>,
    ) -> Self {
        Self { wire, settings, brokers, turn: Cell::new(0), coordinators: Default::default(), report_trouble }
    }

    pub fn now(&self) -> Nanos {
        self.wire.timeline.now()
    }

    /// Gives the first answer whose `code` is not one to retry, or none if the time runs out.
    pub async fn run<R: Call + Clone>(
        &self,
        errand: Errand<'_, R>,
        code: impl Fn(&R::Response) -> i16,
    ) -> Option<R::Response> {
        let wire: &dyn Wire = &self.wire;
        while self.now() < errand.deadline {
            if let Some(node) = self.address(errand.to).await {
                let limit = (errand.wait + self.settings.socket_timeout)
                    .min(errand.deadline.saturating_sub(self.now()));
                let limit = Duration::from_nanos(limit);
                let answer = wire.ask(node, errand.version, errand.request.clone(), limit).await;
                match answer.map(|answer| (ResponseError::try_from_code(code(&answer)), answer)) {
                    Ok((
                        Some(CoordinatorLoadInProgress | ConcurrentTransactions | UnstableOffsetCommit),
                        _,
                    )) => {}
                    Ok((Some(NotCoordinator | CoordinatorNotAvailable), _)) => self.forget(errand.to),
                    Ok((_, answer)) => return Some(answer),
                    Err(error) => {
                        (self.report_trouble)(format!("broker {node}: {error}"));
                        self.forget(errand.to);
                    }
                }
            }
            self.wire.timeline.sleep(self.now() + self.settings.retry_backoff).await;
        }
        None
    }

    /// The same, for an answer that is only a success or a failure.
    pub async fn complete<R: Call + Clone>(
        &self,
        errand: Errand<'_, R>,
        code: impl Fn(&R::Response) -> i16,
    ) -> Result<R::Response, String> {
        let answer = self.run(errand, &code).await.ok_or("Local: Timed out")?;
        ResponseError::try_from_code(code(&answer))
            .map_or(Ok(answer), |error| Err(format!("Broker: {error}")))
    }

    fn forget(&self, to: Option<(Coordinated, &StrBytes)>) {
        if let Some((kind, _)) = to {
            self.coordinators[kind as usize].set(None);
        }
    }

    async fn address(&self, to: Option<(Coordinated, &StrBytes)>) -> Option<NodeId> {
        let anyone = || self.brokers[self.turn.replace(self.turn.get() + 1) % self.brokers.len()];
        let Some((kind, key)) = to else { return Some(anyone()) };
        let known = &self.coordinators[kind as usize];
        if known.get().is_none() {
            let request = FindCoordinatorRequest::default().with_key(key.clone()).with_key_type(kind as i8);
            let limit = SHORTEST_SEARCH.max(Duration::from_nanos(self.settings.socket_timeout / 4));
            let wire: &dyn Wire = &self.wire;
            let answer: FindCoordinatorResponse = wire.ask(anyone(), 2, request, limit).await.ok()?;
            known.set((answer.error_code == 0).then_some(answer.node_id.0));
        }
        known.get()
    }
}

impl Drop for Errands {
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
