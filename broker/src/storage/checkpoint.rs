//! A broker's small files. One that is missing or unreadable counts as never written, which is always safe.

use std::collections::BTreeMap;
use std::fmt::Write;

use highwater_wire::Uuid;

use super::recovery::parse_folder;
use crate::context::Context;
use crate::{DiskOp, FilePath, Files, SyncId, TopicPartition};

pub(crate) const HIGH_WATERMARKS: &str = "replication-offset-checkpoint";
pub(crate) const START_OFFSETS: &str = "log-start-offset-checkpoint";
const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
const TOPIC_ID: &str = "/partition.metadata";

fn text<'a>(files: &'a Files, path: &str) -> &'a str {
    files.get(path).and_then(|data| str::from_utf8(data).ok()).unwrap_or_default()
}

pub(crate) type Offsets = BTreeMap<TopicPartition, i64>;

pub(crate) fn write_offsets(ctx: &mut Context, path: &str, offsets: &Offsets) {
    let mut lines = format!("0\n{}\n", offsets.len());
    for (name, offset) in offsets {
        writeln!(lines, "{} {} {offset}", name.topic, name.partition).ok();
    }
    ctx.replace_file(path.into(), lines.into());
}

pub(crate) fn read_offsets(files: &Files, path: &str) -> Offsets {
    let parse = |line: &str| {
        let (name, offset) = line.rsplit_once(' ')?;
        Some((parse_folder(&name.replace(' ', "-"))?, offset.parse().ok()?))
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
pub(crate) fn write_topic_id(ctx: &mut Context, name: &TopicPartition, id: Uuid) {
    ctx.replace_file(topic_id_path(name), format!("version: 0\ntopic_id: {id}").into());
}

/// Every partition that has the file, with the id if it can be read.
pub(crate) fn read_topic_ids(files: &Files) -> BTreeMap<TopicPartition, Option<Uuid>> {
    let parse = |path: &String| {
        let name = parse_folder(path.strip_suffix(TOPIC_ID)?)?;
        Some((name, text(files, path).rsplit_once(' ').and_then(|(_, id)| id.parse().ok())))
    };
    files.keys().filter_map(parse).collect()
}
