//! The one client for the Kafka requests that Highwater itself sends.
//!
//! Each request has a range of usable versions, and is sent in the newest that the node offers. A range begins at the
//! first version with every field that callers rely on, so an older node gives an error and never a misleading answer.
//! It reaches nodes only through a [`Wire`], so it runs the same in the simulator.

mod cluster;
mod configs;
mod error;
mod features;
mod groups;
mod insist;
mod log_dirs;
mod quorum;
mod reassignments;
mod records;
mod transactions;

use std::ops::RangeInclusive;
use std::time::Duration;

use highwater_history::NodeId;
use highwater_interfaces::{Wire, World};
use highwater_wire::{ApiKey, Call, ResponseError, StrBytes};

pub use cluster::{Election, NewTopic};
pub use configs::{ConfigResource, Configs};
pub use error::{Error, Result, check};
pub use features::Feature;
pub use insist::{Unanswered, insist, spared_brokers};
pub use log_dirs::LogDir;
pub use records::{Consumable, Fetch, OffsetQuery};
pub use transactions::TxnIdentity;

type Versions = RangeInclusive<i16>;

/// How often a request is sent while a quota keeps turning it away.
const MAX_THROTTLED_ATTEMPTS: usize = 10;

/// Sends requests to one node.
#[derive(Clone, Copy)]
pub struct AdminClient<'a> {
    wire: &'a dyn Wire,
    node: NodeId,
    timeout: Duration,
}

impl<'a> AdminClient<'a> {
    pub fn new(wire: &'a dyn Wire, node: NodeId, timeout: Duration) -> Self {
        Self { wire, node, timeout }
    }

    /// For a node of a run's cluster. Requests time out after one session timeout.
    pub fn of(world: &'a World, node: NodeId) -> Self {
        Self::new(&*world.wire, node, world.cluster.timeouts().session_timeout)
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Fails if the node lacks a request that every run needs.
    pub async fn check_versions(self) -> Result<()> {
        self.negotiate(ApiKey::Metadata, cluster::METADATA).await?;
        self.negotiate(ApiKey::ListOffsets, records::LIST_OFFSETS).await?;
        self.negotiate(ApiKey::Fetch, records::FETCH).await.map(drop)
    }

    /// The result is never kept, because the node may restart as another release.
    async fn negotiate(self, api: ApiKey, usable: Versions) -> Result<i16> {
        let offered = self.wire.versions(self.node, api, self.timeout).await?;
        let newest = usable.clone().rfind(|version| offered.as_ref().is_some_and(|it| it.contains(version)));
        newest.ok_or(Error::Unsupported { api, usable, offered })
    }

    async fn send<C: Call>(self, usable: Versions, request: C) -> Result<C::Response> {
        let version = self.negotiate(C::API, usable).await?;
        Ok(self.wire.ask(self.node, version, request, self.timeout).await?)
    }

    /// For requests that a broker does not carry out while the client is over a quota. The wire waits out the
    /// throttle time between attempts.
    async fn resend_if_throttled<C: Call + Clone>(
        self,
        usable: Versions,
        request: C,
        is_throttled: impl Fn(&C::Response) -> bool,
    ) -> Result<C::Response> {
        for _ in 0..MAX_THROTTLED_ATTEMPTS {
            let response = self.send(usable.clone(), request.clone()).await?;
            if !is_throttled(&response) {
                return Ok(response);
            }
        }
        Err(Error::Refused { api: C::API, code: ResponseError::ThrottlingQuotaExceeded, message: None })
    }
}

/// Any of the protocol's string types.
fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

fn millis(length: Duration) -> i32 {
    length.as_millis().try_into().unwrap_or(i32::MAX)
}
