//! A consumer's settings. Only optional hazards depend on them, so one that cannot be read is only a warning.

use anyhow::Result;
use highwater_history::librdkafka::parse_bool;

use super::reader::Reader;
use crate::entry::{Entry, Layer};
use crate::{Client, Settings, keys};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Consumer {
    /// The files have at least one consumer setting.
    pub is_given: bool,
    /// The client commits records that the application has been given, whether or not it is done with them. None if
    /// that could not be read.
    pub auto_commit: Option<bool>,
    /// `auto.offset.reset`, under Java's words.
    pub reset: Option<String>,
}

pub fn resolve(
    layer: &Layer,
    is_springs: bool,
    client: Client,
    warnings: &mut Vec<String>,
) -> (Consumer, Settings) {
    let mut reader = Reader::new(layer, client);
    let mut warn = |error: anyhow::Error| warnings.push(error.to_string());
    let usual = if client == Client::Java { "read_uncommitted" } else { "read_committed" };
    let isolation = |entry: &Entry| entry.word(&["read_committed", "read_uncommitted"]);
    reader.read("isolation.level", usual, isolation).map_err(&mut warn).ok();
    let reset = reader.read("auto.offset.reset", "latest", reset_policy).map_err(&mut warn).ok();
    // Spring's listener container commits by itself unless it is told otherwise.
    let auto_commit = reader.flag("enable.auto.commit", !is_springs).map_err(&mut warn).ok();
    // Then librdkafka commits only what the application says it is done with.
    let stores_by_hand = client == Client::Librdkafka
        && layer.get("enable.auto.offset.store").is_some_and(|entry| parse_bool(&entry.value) == Some(false));
    let consumer = Consumer {
        is_given: layer.values().any(|entry| !entry.is_default() && keys::is_only_for_consumers(&entry.key)),
        auto_commit: auto_commit.map(|on| on && !stores_by_hand),
        reset: reset.map(str::to_owned),
    };
    (consumer, reader.settings)
}

fn reset_policy(entry: &Entry) -> Result<&'static str> {
    let words = ["earliest", "latest", "none", "smallest", "beginning", "largest", "end", "error"];
    if entry.value.starts_with("by_duration:") {
        return Ok("by_duration");
    }
    Ok(match entry.word(&words)? {
        "smallest" | "beginning" => "earliest",
        "largest" | "end" => "latest",
        "error" => "none",
        word => word,
    })
}
