use bytes::{Bytes, BytesMut};
use highwater_wire::Error;
use highwater_wire::batch::{Batch, BatchBuilder, Codec, HEADER_BYTES, Record, batches, borrowed_batches};
use highwater_wire::protocol::records::{
    Compression, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions,
};

fn sample() -> Batch {
    let mut builder = BatchBuilder::new(1000).at(40, 3).producer(7, 1, 20);
    builder.push(Some(b"key"), Some(&[b'v'; 200]));
    builder.push(None, None);
    builder.finish()
}

fn expected() -> Vec<Record> {
    vec![
        Record {
            offset: 40,
            timestamp: 1000,
            key: Some("key".into()),
            value: Some(vec![b'v'; 200].into()),
            header: None,
        },
        Record { offset: 41, timestamp: 1000, key: None, value: None, header: None },
    ]
}

fn read(data: Bytes) -> Result<Vec<Record>, Error> {
    batches(data).next().ok_or(Error::Truncated)??.records()?.collect()
}

/// The sample as another implementation reads and writes it, with a header added.
fn recoded(compression: Compression) -> Bytes {
    let mut records = RecordBatchDecoder::decode(&mut sample().into_bytes()).unwrap().records;
    records[0].headers.insert("name".into(), Some("value".into()));
    let mut out = BytesMut::new();
    RecordBatchEncoder::encode(&mut out, &records, &RecordEncodeOptions { version: 2, compression }).unwrap();
    out.freeze()
}

const CODECS: [(Compression, Codec); 5] = [
    (Compression::None, Codec::None),
    (Compression::Gzip, Codec::Gzip),
    (Compression::Snappy, Codec::Snappy),
    (Compression::Lz4, Codec::Lz4),
    (Compression::Zstd, Codec::Zstd),
];

#[test]
fn records_are_read_under_every_codec() {
    for (compression, codec) in CODECS {
        let batch = batches(recoded(compression)).next().unwrap().unwrap();
        assert_eq!((batch.codec(), batch.crc_is_valid()), (Ok(codec), true));
        assert_eq!((batch.next_offset(), batch.leader_epoch(), batch.record_count()), (42, 3, 2));
        assert_eq!((batch.producer_id(), batch.producer_epoch(), batch.base_sequence()), (7, 1, 20));
        let mut expected = expected();
        expected[0].header = Some("value".into());
        assert_eq!(read(batch.into_bytes()), Ok(expected));
    }
}

fn with_snappy_body(body: &[u8]) -> Bytes {
    let mut data = [&recoded(Compression::Snappy)[..HEADER_BYTES], body].concat();
    let length = data.len() as i32 - 12;
    data[8..12].copy_from_slice(&length.to_be_bytes());
    data.into()
}

#[test]
fn snappy_is_read_without_java_framing_too() {
    let raw = snap::raw::Encoder::new().compress_vec(&sample().bytes()[HEADER_BYTES..]).unwrap();
    assert_eq!(read(with_snappy_body(&raw)), Ok(expected()));
    let claims_four_gigabytes = with_snappy_body(b"\xff\xff\xff\xff\x0f");
    assert!(read(claims_four_gigabytes).unwrap_err().to_string().contains("inflates beyond"));
    let claims_64_megabytes = with_snappy_body(b"\x80\x80\x80\x20");
    assert!(read(claims_64_megabytes).unwrap_err().to_string().contains("more than it can hold"));
    let densest = snap::raw::Encoder::new().compress_vec(&[0; 1 << 20]).unwrap();
    assert!(batches(with_snappy_body(&densest)).next().unwrap().unwrap().records().is_ok());
}

#[test]
fn iteration_stops_at_a_partial_or_invalid_tail() {
    let whole = sample().into_bytes();
    for (tail, errors) in [(&whole[..10], 0), (&whole[..100], 0), (&[0; 100][..], 1)] {
        let mut all = batches([&whole[..], tail].concat().into());
        assert_eq!(all.next(), Some(Ok(sample())));
        assert_eq!(all.by_ref().map(Result::unwrap_err).count(), errors);
        assert_eq!(all.rest(), tail);
        let data = Bytes::from([&whole[..], tail].concat());
        assert!(borrowed_batches(&data).map(|batch| batch.map(|it| it.copied())).eq(batches(data.clone())));
    }
}

#[test]
fn stamping_keeps_the_crc_valid() {
    let stamped = sample().stamped(100, 9, 2000);
    assert_eq!((stamped.last_offset(), stamped.leader_epoch(), stamped.max_timestamp()), (101, 9, 2000));
    assert!(stamped.crc_is_valid());
}

#[test]
fn damage_never_panics_and_the_crc_finds_it() {
    for (compression, _) in CODECS {
        let valid = recoded(compression);
        for batch in crate::damaged(&valid).filter_map(|data| batches(data.into()).next()?.ok()) {
            let records = read(batch.bytes().clone());
            assert_eq!(batch.crc_is_valid(), batch.bytes()[17..] == valid[17..]);
            assert!(!batch.crc_is_valid() || records.is_ok());
        }
    }
}
