//! Frames are decoded, and a cluster serves those that decode. Each part of the input is a byte of choices and a frame.

#![no_main]

use bytes::{Bytes, BytesMut};
use highwater_fuzz::cluster::{Cluster, NODES};
use highwater_fuzz::{limit_heap, parts, sealed};
use highwater_wire::{Request, split_frame};

const MAX_REQUESTS: usize = 8;
const NODE: u8 = 0b11;
const SEAL: u8 = 0b100;
const WAIT: u8 = 0b1000;

libfuzzer_sys::fuzz_target!(init: limit_heap(512), |input: &[u8]| {
    drop(split_frame(&mut BytesMut::from(input)));
    let mut cluster = None;
    for (choices, frame) in parts(input).take(MAX_REQUESTS).filter_map(<[u8]>::split_first) {
        let Ok((header, mut request)) = Request::decode(Bytes::copy_from_slice(frame)) else { continue };
        if let Request::Produce(produce) = &mut request
            && choices & SEAL != 0
        {
            let partitions = produce.topic_data.iter_mut().flat_map(|topic| &mut topic.partition_data);
            partitions.flat_map(|data| &mut data.records).for_each(|batch| *batch = sealed(batch).into());
        }
        let cluster = cluster.get_or_insert_with(Cluster::with_topic);
        cluster.call(NODES[usize::from(choices & NODE) % NODES.len()], header.version, request);
        cluster.run(if choices & WAIT != 0 { 1600 } else { 12 });
    }
});
