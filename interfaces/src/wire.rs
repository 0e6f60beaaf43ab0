use std::ops::RangeInclusive;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use highwater_history::NodeId;
use highwater_wire::{ApiKey, Request, Response};

/// The kinds of traffic that nodes accept, each on a listener of its own so that it can be cut alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Listener {
    /// On brokers, for clients.
    Client,
    /// On brokers, for other brokers.
    Replication,
    /// On controllers.
    Controller,
}

impl Listener {
    /// Its name in a node's settings.
    #[inline]
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "CLIENT",
            Self::Replication => "REPLICATION",
            Self::Controller => "CONTROLLER",
        }
    }
}

/// Single Kafka requests to one chosen node, with no retry and no routing.
pub trait Wire {
    /// Calls a broker on its client listener, or a controller on its own. Calls do not wait for each other.
    /// If the node has asked for a pause because of a quota, the call waits first, and `timeout` starts after that.
    fn call(
        &self,
        node: NodeId,
        version: i16,
        request: Request,
        timeout: Duration,
    ) -> LocalBoxFuture<'_, Result<Response, WireError>>;

    /// The wire to the controller listeners, if this one reaches combined nodes only as brokers.
    fn to_controllers(&self) -> Option<&dyn Wire> {
        None
    }

    /// The versions of an API that the node offers now, if any. By default they are all that Highwater can encode, as
    /// in the simulator, which thus sends no message to find out.
    fn versions(
        &self,
        _node: NodeId,
        api: ApiKey,
        _timeout: Duration,
    ) -> LocalBoxFuture<'_, Result<Option<RangeInclusive<i16>>, WireError>> {
        let known = Request::APIS.iter().find(|(known, _)| *known == api);
        Box::pin(async move { Ok(known.map(|(_, versions)| versions.min..=versions.max)) })
    }
}

impl dyn Wire + '_ {
    /// [`Wire::call`] with the types of one API.
    pub async fn ask<A: TryFrom<Response>>(
        &self,
        node: NodeId,
        version: i16,
        request: impl Into<Request>,
        timeout: Duration,
    ) -> Result<A, WireError> {
        let response = self.call(node, version, request.into(), timeout).await?;
        A::try_from(response).map_err(|_| WireError::Malformed("the response is of another API".to_owned()))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WireError {
    #[error("no answer in time")]
    TimedOut,
    /// Refused, reset or closed.
    #[error("connection failed: {0}")]
    Disconnected(String),
    #[error("malformed message: {0}")]
    Malformed(String),
    /// The request was not sent, since the pause that the node has asked for is too long to wait out.
    #[error("a quota on the broker blocks Highwater's requests for another {} s", .0.as_secs())]
    Throttled(Duration),
}
