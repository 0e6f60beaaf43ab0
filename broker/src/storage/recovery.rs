//! Reading logs back at boot, and cutting off whatever a crash left invalid.

use std::collections::BTreeMap;

use bytes::Bytes;
use highwater_wire::batch::{Batch, borrowed_batches};

use super::Log;
use crate::context::Context;
use crate::{DiskOp, Files, TopicPartition};

/// Recovers every log that has a segment file. Each is scanned in full, clean shutdown or not.
pub(crate) fn logs_on_disk(ctx: &mut Context, files: &Files) -> BTreeMap<TopicPartition, Log> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (path, data) in files {
        if let Some((name, base_offset)) = parse_segment_path(path) {
            found.entry(name).or_default().push((base_offset, path.as_str(), data));
        }
    }
    found.into_iter().map(|(name, segments)| (name.clone(), recover(ctx, name, &segments))).collect()
}

pub(super) fn parse_folder(folder: &str) -> Option<TopicPartition> {
    let (topic, partition) = folder.rsplit_once('-')?;
    Some(TopicPartition { topic: topic.to_owned().into(), partition: partition.parse().ok()? })
}

fn parse_segment_path(path: &str) -> Option<(TopicPartition, i64)> {
    let (folder, file) = path.split_once('/')?;
    let digits = file.strip_suffix(".log").filter(|digits| digits.len() == 20)?;
    Some((parse_folder(folder)?, digits.parse().ok()?))
}

/// Keeps the longest valid prefix. A segment can outlive the unsynced end of the one before it; the log
/// ends at such a gap too.
fn recover(ctx: &mut Context, name: TopicPartition, segments: &[(i64, &str, &Bytes)]) -> Log {
    let mut log = Log::empty(ctx, name.clone());
    let (mut discarded_bytes, mut intact) = (0, true);
    log.begin_at(segments[0].0.max(0));
    for &(base_offset, path, data) in segments {
        // A cleaned segment had taken this one's place.
        if intact && base_offset < log.end_offset() {
            ctx.disk(DiskOp::Remove { path: path.into() });
            continue;
        }
        intact &= base_offset == log.end_offset() && (log.segments.is_empty() || !data.is_empty());
        if !intact {
            discarded_bytes += data.len() as u64;
            ctx.disk(DiskOp::Remove { path: path.into() });
            continue;
        }
        log.open_segment(path.into());
        let mut length = 0;
        for batch in borrowed_batches(data).map_while(Result::ok) {
            if !log.is_continued_by(&batch) {
                break;
            }
            length += batch.bytes().len() as u64;
            log.index(&batch);
        }
        log.content.append(&data.slice(..length as usize));
        if length < data.len() as u64 {
            intact = false;
            discarded_bytes += data.len() as u64 - length;
            ctx.disk(DiskOp::Truncate { path: path.into(), length });
        }
    }
    let end = log.end_offset();
    ctx.log(format!("{name}: recovered up to offset {end}, discarding {discarded_bytes} invalid bytes"));
    log
}

impl Log {
    /// The CRC covers neither the offset nor the epoch, so check that they fit. Offsets must also rise.
    fn is_continued_by(&self, batch: &Batch<&[u8]>) -> bool {
        batch.base_offset() == self.end_offset()
            && batch.next_offset() > self.end_offset()
            && batch.leader_epoch() >= self.last_epoch()
            && batch.crc_is_valid()
    }
}
