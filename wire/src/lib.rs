//! Kafka's wire formats: typed requests and responses with their framing, record batches, and the records
//! of the KRaft metadata log.
//!
//! Everything here is a pure function of bytes. It knows nothing of sockets, clocks, brokers or the harness.
//! Malformed input gives an [`Error`], never a panic.

pub mod batch;
mod bounded;
mod frame;
pub mod kraft;
mod message;
mod varint;

pub use frame::{Header, MAX_FRAME_BYTES, peek_header, split_frame};
pub use kafka_protocol as protocol;
pub use kafka_protocol::ResponseError;
pub use kafka_protocol::messages::ApiKey;
pub use kafka_protocol::protocol::StrBytes;
pub use message::{Call, Request, Response};
pub use uuid::Uuid;

/// The replica id in a consumer's requests.
pub const CONSUMER_ID: i32 = -1;
/// The replica id that asks any replica about its own log.
pub const DEBUGGING_ID: i32 = -2;
/// The timestamps with which ListOffsets asks for either end of a log.
pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;

/// Why some bytes could not be read or written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the data ends in the middle of a field")]
    Truncated,
    #[error("a frame of {0} bytes is outside the limit of 0 to {MAX_FRAME_BYTES}")]
    FrameSize(i64),
    #[error("API {api_key} version {version} is not supported")]
    Unsupported { api_key: i16, version: i16 },
    #[error("record batch format {0} is not supported")]
    Magic(i8),
    #[error("{0}")]
    Malformed(String),
}

impl Error {
    fn malformed(cause: impl std::fmt::Display) -> Self {
        Self::Malformed(format!("{cause:#}"))
    }
}

impl From<bytes::TryGetError> for Error {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Truncated
    }
}

/// Splits `length` bytes off the front without copying them.
fn take(buf: &mut bytes::Bytes, length: usize) -> Result<bytes::Bytes, Error> {
    if length > buf.len() { Err(Error::Truncated) } else { Ok(buf.split_to(length)) }
}
