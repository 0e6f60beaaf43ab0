//! A broker's small files. One that is missing or unreadable counts as never written.

use std::collections::BTreeMap;
use std::fmt::Write;

use highwater_wire::Uuid;

use super::recovery::parse_folder;
use crate::context::Context;
use crate::image::PartitionKey;
use crate::{DiskOp, FilePath, Files, SyncId, TopicPartition};

pub(crate) const HIGH_WATERMARKS: &str = "replication-offset-checkpoint";
pub(crate) const START_OFFSETS: &str = "log-start-offset-checkpoint";
const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
const TOPIC_ID: &str = "/partition.metadata";

fn text<'a>(files: &'a Files, path: &str) -> &'a str {
    files.get(path).and_then(|data| str::from_utf8(data).ok()).unwrap_or_default()
}

/// By topic id, where Kafka's files have the name, so that a deleted topic's offsets never apply to its successor.
pub(crate) type Offsets = BTreeMap<PartitionKey, i64>;

pub(crate) fn write_offsets(ctx: &mut Context, path: &str, offsets: &Offsets) {
    let mut lines = format!("0\n{}\n", offsets.len());
    for ((topic, partition), offset) in offsets {
        writeln!(lines, "{topic} {partition} {offset}").ok();
    }
    ctx.replace_file(path.into(), lines.into());
}

pub(crate) fn read_offsets(files: &Files, path: &str) -> Offsets {
    let parse = |line: &str| {
        let mut words = line.split(' ');
        Some(((words.next()?.parse().ok()?, words.next()?.parse().ok()?), words.next()?.parse().ok()?))
    };
    text(files, path).lines().filter_map(parse).collect()
}

/// Written in place, as Kafka does: a power loss could undo a rename that no fsync follows.
pub(crate) fn write_clean_shutdown(ctx: &mut Context, broker_epoch: i64) -> SyncId {
    let marker = format!(r#"{{"version":0,"brokerEpoch":{broker_epoch}}}"#);
    ctx.disk(DiskOp::Append { path: CLEAN_SHUTDOWN.into(), data: marker.into() });
    ctx.sync(CLEAN_SHUTDOWN.into())
}

/// The broker epoch that ended in a clean shutdown. The marker is removed, so that a crash leaves none.
pub(crate) fn take_clean_shutdown(ctx: &mut Context, files: &Files) -> Option<i64> {
    if files.contains_key(CLEAN_SHUTDOWN) {
        ctx.disk(DiskOp::Remove { path: CLEAN_SHUTDOWN.into() });
    }
    text(files, CLEAN_SHUTDOWN).strip_suffix('}')?.rsplit_once(':')?.1.parse().ok()
}

pub(crate) fn topic_id_path(name: &TopicPartition) -> FilePath {
    format!("{name}{TOPIC_ID}").into()
}

/// The id tells a log from that of an earlier topic of the same name.
pub(super) fn write_topic_id(ctx: &mut Context, name: &TopicPartition, id: Uuid) -> SyncId {
    ctx.replace_file(topic_id_path(name), format!("version: 0\ntopic_id: {id}").into())
}

pub(crate) fn read_topic_ids(files: &Files) -> impl Iterator<Item = (TopicPartition, Uuid)> {
    files.keys().filter_map(|path| {
        let name = parse_folder(path.strip_suffix(TOPIC_ID)?)?;
        Some((name, text(files, path).rsplit_once(' ')?.1.parse().ok()?))
    })
}
