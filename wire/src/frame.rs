//! Framing. Encoders write the size prefix; decoders take a frame without it, as [`split_frame`] gives it.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::Encodable;

use crate::{ApiKey, Error, Request, Response, StrBytes, bounded};

/// Kafka's default `socket.request.max.bytes`.
pub const MAX_FRAME_BYTES: usize = 100 * 1024 * 1024;

/// The fields that start every request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    pub api_key: i16,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: Option<StrBytes>,
}

/// Takes the next whole frame out of a read buffer and drops its size prefix. `None` means read more.
pub fn split_frame(buffer: &mut BytesMut) -> Result<Option<Bytes>, Error> {
    let Some(prefix) = buffer.first_chunk() else { return Ok(None) };
    let claimed = i32::from_be_bytes(*prefix);
    let size = usize::try_from(claimed).ok().filter(|size| *size <= MAX_FRAME_BYTES);
    let size = size.ok_or(Error::FrameSize(claimed.into()))?;
    if buffer.len() < 4 + size {
        return Ok(None);
    }
    buffer.advance(4);
    Ok(Some(buffer.split_to(size).freeze()))
}

/// Reads the header of any request, known or not, from a frame without its size prefix.
pub fn peek_header(mut frame: &[u8]) -> Result<Header, Error> {
    let (api_key, version) = (frame.try_get_i16()?, frame.try_get_i16()?);
    let correlation_id = frame.try_get_i32()?;
    let client_id = match usize::try_from(frame.try_get_i16()?) {
        Ok(length) => {
            let text = frame.get(..length).ok_or(Error::Truncated)?;
            Some(String::from_utf8_lossy(text).into_owned().into())
        }
        Err(_) => None,
    };
    Ok(Header { api_key, version, correlation_id, client_id })
}

impl Request {
    /// The whole frame, size prefix included.
    pub fn encode(&self, version: i16, correlation_id: i32, client_id: &str) -> Result<Bytes, Error> {
        let api = supported(self.api_key() as i16, version)?;
        let header = RequestHeader::default()
            .with_request_api_key(api as i16)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(Some(client_id.to_owned().into()));
        framed(&header, api.request_header_version(version), |out| self.encode_body(out, version))
    }

    /// Decodes a frame without its size prefix.
    pub fn decode(mut frame: Bytes) -> Result<(Header, Self), Error> {
        let header = peek_header(&frame)?;
        let api = supported(header.api_key, header.version)?;
        bounded::decode::<RequestHeader>(&mut frame, api.request_header_version(header.version))?;
        let request = Self::decode_body(api, &mut frame, header.version)?;
        Ok((header, request))
    }
}

impl Response {
    /// The whole frame, size prefix included.
    pub fn encode(&self, version: i16, correlation_id: i32) -> Result<Bytes, Error> {
        let api = supported(self.api_key() as i16, version)?;
        let header = ResponseHeader::default().with_correlation_id(correlation_id);
        framed(&header, api.response_header_version(version), |out| self.encode_body(out, version))
    }

    /// Decodes a frame without its size prefix, given what was asked. Also returns the correlation id.
    pub fn decode(mut frame: Bytes, api: ApiKey, version: i16) -> Result<(i32, Self), Error> {
        supported(api as i16, version)?;
        let header: ResponseHeader = bounded::decode(&mut frame, api.response_header_version(version))?;
        Ok((header.correlation_id, Self::decode_body(api, &mut frame, version)?))
    }
}

fn supported(api_key: i16, version: i16) -> Result<ApiKey, Error> {
    Request::APIS
        .iter()
        .find(|(api, range)| *api as i16 == api_key && (range.min..=range.max).contains(&version))
        .map(|(api, _)| *api)
        .ok_or(Error::Unsupported { api_key, version })
}

fn framed(
    header: &impl Encodable,
    header_version: i16,
    body: impl FnOnce(&mut BytesMut) -> Result<(), Error>,
) -> Result<Bytes, Error> {
    let mut out = BytesMut::with_capacity(256);
    out.put_i32(0);
    header.encode(&mut out, header_version).map_err(Error::malformed)?;
    body(&mut out)?;
    let size = out.len() - 4;
    if size > MAX_FRAME_BYTES {
        return Err(Error::FrameSize(size as i64));
    }
    out[..4].copy_from_slice(&(size as i32).to_be_bytes());
    Ok(out.freeze())
}
