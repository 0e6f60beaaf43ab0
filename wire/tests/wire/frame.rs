use bytes::{Bytes, BytesMut};
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use highwater_wire::protocol::messages::{FetchRequest, FetchResponse, MetadataResponse};
use highwater_wire::{ApiKey, Error, Header, Request, Response, peek_header, split_frame};

fn request() -> Request {
    let partitions = vec![FetchPartition::default().with_partition_max_bytes(i32::MAX).with_fetch_offset(7)];
    FetchRequest::default()
        .with_max_wait_ms(500)
        .with_topics(vec![FetchTopic::default().with_partitions(partitions)])
        .into()
}

fn response() -> Response {
    let partitions = vec![PartitionData::default().with_records(Some(vec![0xff; 300].into()))];
    FetchResponse::default()
        .with_responses(vec![FetchableTopicResponse::default().with_partitions(partitions)])
        .into()
}

#[test]
fn messages_round_trip_in_plain_and_flexible_versions() {
    for version in 4..=18 {
        let header = Header { api_key: 1, version, correlation_id: 9, client_id: Some("me".into()) };
        assert_eq!(
            Request::decode(request().encode(version, 9, "me").unwrap().slice(4..)),
            Ok((header, request()))
        );
        let frame = response().encode(version, 9).unwrap().slice(4..);
        assert_eq!(Response::decode(frame, ApiKey::Fetch, version), Ok((9, response())));
    }
    assert_eq!(MetadataResponse::try_from(response()), Err(response()));
}

#[test]
fn frames_are_split_only_when_whole() {
    let frame = request().encode(11, 0, "me").unwrap();
    let mut buffer = BytesMut::from(&[&frame[..], &frame[..5]].concat()[..]);
    assert_eq!(split_frame(&mut buffer), Ok(Some(frame.slice(4..))));
    assert_eq!((split_frame(&mut buffer), buffer.len()), (Ok(None), 5));
    for size in [-1, i32::MAX] {
        assert_eq!(
            split_frame(&mut BytesMut::from(&size.to_be_bytes()[..])),
            Err(Error::FrameSize(size.into()))
        );
    }
}

#[test]
fn an_unknown_api_still_has_a_header() {
    let frame = Bytes::from_static(b"\x03\xe7\0\x02\0\0\0\x05\0\x02me");
    let header = Header { api_key: 999, version: 2, correlation_id: 5, client_id: Some("me".into()) };
    assert_eq!(peek_header(&frame), Ok(header));
    assert_eq!(Request::decode(frame), Err(Error::Unsupported { api_key: 999, version: 2 }));
}

#[test]
fn a_huge_array_length_is_an_error() {
    let plain = b"\0\x03\0\x01\0\0\0\0\xff\xff\x7f\xff\xff\xff";
    let compact = b"\0\x03\0\x09\0\0\0\0\xff\xff\0\xff\xff\xff\xff\x0f";
    for metadata_request in [&plain[..], &compact[..]] {
        assert!(matches!(Request::decode(metadata_request.to_vec().into()), Err(Error::Malformed(_))));
    }
}

#[test]
fn damaged_frames_never_panic() {
    for version in [11, 17] {
        let (asked, answered) =
            (request().encode(version, 0, "me").unwrap(), response().encode(version, 0).unwrap());
        let requests = crate::damaged(&asked[4..]).filter_map(|frame| Request::decode(frame.into()).err());
        let responses = crate::damaged(&answered[4..])
            .filter_map(|frame| Response::decode(frame.into(), ApiKey::Fetch, version).err());
        assert!(requests.count() > asked.len() && responses.count() > answered.len());
    }
}
