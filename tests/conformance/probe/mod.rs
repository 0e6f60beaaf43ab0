//! Raw requests about one partition. Those that take a label note their answer in the transcript.

mod metadata;
mod produce;
mod read;

use highwater_history::NodeId;
use highwater_interfaces::WireError;
use highwater_wire::{Call, Uuid};

pub use produce::{ALL, CRC, TIMESTAMP, batch, filled};
pub use read::{EARLIEST, LATEST};

use crate::lab::Lab;

pub const CONSUMER: i32 = -1;
/// The replica id that any replica answers from its own log.
pub const DEBUGGER: i32 = -2;

/// Whom to ask about what. Each setter returns a changed copy.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    lab: &'a Lab,
    pub topic: &'static str,
    pub topic_id: Uuid,
    node: NodeId,
    partition: i32,
    leader_epoch: i32,
    last_fetched_epoch: i32,
    replica_id: i32,
    isolation_level: i8,
    max_bytes: i32,
    timeout_ms: i32,
    version: Option<i16>,
    transactional_id: Option<&'static str>,
}

macro_rules! setters {
    ($($name:ident sets $field:ident: $type:ty;)*) => {
        $(pub fn $name(self, value: $type) -> Self {
            Self { $field: value.into(), ..self }
        })*
    };
}

impl<'a> Probe<'a> {
    pub fn new(lab: &'a Lab, topic: &'static str, topic_id: Uuid) -> Self {
        Self {
            lab,
            topic,
            topic_id,
            node: 1,
            partition: 0,
            leader_epoch: -1,
            last_fetched_epoch: -1,
            replica_id: CONSUMER,
            isolation_level: 0,
            max_bytes: 1 << 20,
            timeout_ms: crate::lab::MAX_WAIT.as_millis() as i32,
            version: None,
            transactional_id: None,
        }
    }

    setters! {
        on sets node: NodeId;
        partition sets partition: i32;
        in_epoch sets leader_epoch: i32;
        after_epoch sets last_fetched_epoch: i32;
        as_replica sets replica_id: i32;
        isolation_level sets isolation_level: i8;
        max_bytes sets max_bytes: i32;
        timeout_ms sets timeout_ms: i32;
        version sets version: i16;
        transactional_id sets transactional_id: &'static str;
    }

    async fn ask<R: Call>(self, usual_version: i16, request: R) -> Result<R::Response, WireError> {
        self.lab.ask(self.node, self.version.unwrap_or(usual_version), request).await
    }
}

/// The one result in a response to a request about one thing.
fn only<T>(results: impl IntoIterator<Item = T>) -> Result<T, WireError> {
    let results: Vec<_> = results.into_iter().collect();
    let count = results.len();
    let [result] = results.try_into().map_err(|_| WireError::Malformed(format!("{count} results")))?;
    Ok(result)
}
