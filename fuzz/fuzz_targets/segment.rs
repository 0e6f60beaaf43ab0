//! A segment's batches are decoded, and a cluster boots with it on one disk and then serves it. The input is a byte of
//! choices, and then one batch in each part.

#![no_main]

use std::sync::LazyLock;

use bytes::Bytes;
use highwater_broker::Files;
use highwater_fuzz::cluster::{Cluster, METADATA_SEGMENT, START};
use highwater_fuzz::{limit_heap, parts, requests, sealed};
use highwater_wire::batch::batches;
use highwater_wire::kraft::MetadataRecord;

const NODE: u8 = 0b11;
const SEAL: u8 = 0b100;
/// The last batch goes into a segment of its own.
const ROLL: u8 = 0b1000;

static DISKS: LazyLock<[Files; 3]> = LazyLock::new(|| Cluster::with_topic().disks);

libfuzzer_sys::fuzz_target!(init: limit_heap(512), |input: &[u8]| {
    let Some((choices, input)) = input.split_first() else { return };
    let as_chosen = |part: &[u8]| if choices & SEAL != 0 { sealed(part) } else { part.to_vec() };
    let mut parts: Vec<Vec<u8>> = parts(input).map(as_chosen).collect();
    decode(parts.concat().into());

    let mut disks = DISKS.clone();
    match usize::from(choices & NODE) {
        // The controller trusts what passes its checksum in its own log, so that one is damaged but never forged.
        0 if choices & SEAL == 0 => drop(disks[0].insert(METADATA_SEGMENT.to_owned(), parts.concat().into())),
        node @ (1 | 2) => {
            let rolled = parts.pop_if(|_| choices & ROLL != 0);
            let base = rolled.as_ref().and_then(|batch| batch.first_chunk().copied()).map(i64::from_be_bytes);
            for (base, data) in [(0, parts.concat())].into_iter().chain(base.zip(rolled)) {
                disks[node].insert(format!("t-0/{base:020}.log"), data.into());
            }
        }
        _ => return,
    }
    serve(Cluster::boot(disks, 1));
});

fn decode(segment: Bytes) {
    for batch in batches(segment).flatten() {
        for record in batch.records().into_iter().flatten().flatten() {
            drop(MetadataRecord::decode(&record.value.unwrap_or_default()));
        }
    }
}

fn serve(mut cluster: Cluster) {
    for node in [1, 2] {
        cluster.call(node, 7, requests::produce(requests::batch(0).into_bytes()).into());
        cluster.call(node, 11, requests::fetch(1).into());
        for timestamp in [-3, START.as_millis() as i64] {
            cluster.call(node, 7, requests::list_offsets(timestamp).into());
        }
    }
    cluster.run(20);
    for (path, segment) in cluster.disks.iter().flatten().filter(|(path, _)| path.ends_with(".log")) {
        let mut all = batches(segment.clone());
        let is_sound =
            all.all(|batch| batch.is_ok_and(|it| it.crc_is_valid() && it.next_offset() > it.base_offset()));
        assert!(is_sound && all.rest().is_empty(), "recovery left damage in {path}");
    }
}
