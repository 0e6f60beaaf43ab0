//! A shortcut for reading the events that make up nearly all of a history.
//!
//! To read an [`Entry`], serde copies the whole line into a tree before it looks at `type`. A flat struct needs no
//! copy, and so reads these lines in about half the time.

use serde::Deserialize;

use crate::{
    ClientId, Entry, Epoch, Event, NodeId, Offset, Outcome, Partition, ReadRecord, RecordKey, Stamp, Value,
};

/// An unknown key is left to the full parser, because skipping its value would not apply the limit on nesting.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    t: Stamp,
    r#type: &'a str,
    client: Option<ClientId>,
    partition: Option<Partition>,
    value: Option<Value>,
    key: Option<RecordKey>,
    #[serde(default)]
    tombstone: bool,
    input: Option<Value>,
    outcome: Option<Outcome>,
    offset: Option<Offset>,
    broker: Option<NodeId>,
    error: Option<String>,
    node: Option<NodeId>,
    epoch: Option<Epoch>,
    records: Option<Vec<ReadRecord>>,
}

/// None for any other line, valid or not. The full parser then reads it, or says what is wrong with it.
pub fn entry(line: &[u8]) -> Option<Entry> {
    // Serde would also read a struct from an array.
    let object = str::from_utf8(line).ok().filter(|line| line.starts_with('{'))?;
    let line: Line = serde_json::from_str(object).ok()?;
    let Line {
        client, partition, value, key, tombstone, input, offset, broker, error, epoch, records, ..
    } = line;
    let event = match line.r#type {
        "send" => {
            Event::Send { client: client?, partition: partition?, value: value?, key, tombstone, input }
        }
        "sent" => Event::Sent { value: value?, outcome: line.outcome?, offset, broker, error },
        "poll" => Event::Poll { client: client?, partition: partition?, broker, epoch, records: records? },
        "final-read" => {
            Event::FinalRead { node: line.node?, partition: partition?, epoch, records: records? }
        }
        _ => return None,
    };
    Some(Entry { t: line.t, event })
}

#[cfg(test)]
mod tests {
    const LINES: &[&str] = &[
        r#"{"t":1,"type":"send","client":0,"partition":0,"value":18446744073709551615}"#,
        r#"{"t":1,"type":"send","client":1,"partition":2,"value":3,"key":4,"tombstone":true,"input":5}"#,
        r#"{"broker":2,"error":"a \"b\" é\u00e9","offset":7,"outcome":"ok","t":10,"value":5,"type":"sent"}"#,
        r#"{ "records" : [ [ -9 , 2 ], [0,0] ], "type": "poll", "client": 1, "partition": 2, "epoch": 4, "t": 3 } "#,
        r#"{"t":1,"type":"final-read","node":1,"partition":2,"epoch":3,"records":[[4,5]]}"#,
    ];

    #[test]
    fn each_frequent_event_is_read_as_the_full_parser_reads_it() {
        for line in LINES {
            assert_eq!(super::entry(line.as_bytes()), Some(serde_json::from_str(line).unwrap()), "{line}");
        }
    }

    #[test]
    fn a_damaged_line_is_left_to_the_full_parser_or_read_as_it_would() {
        let pieces =
            ["", "0", "9", "-", ".", "e", ",", ":", "\"", "\\", "[", "]", "{", "}", " ", "\n", "\x0c", "\0"];
        let pieces = pieces.into_iter().chain(["null", "\"t\":4,", "\"type\":\"send\",", "\"value\":1,"]);
        let mut read = 0;
        for (line, piece) in
            LINES.iter().flat_map(|line| pieces.clone().map(|piece| (line.as_bytes(), piece)))
        {
            for (at, removed) in (0..line.len()).flat_map(|at| [(at, 0), (at, 1)]) {
                let damaged = [&line[..at], piece.as_bytes(), &line[at + removed..]].concat();
                if let Some(entry) = super::entry(&damaged) {
                    assert_eq!(
                        Some(entry),
                        serde_json::from_slice(&damaged).ok(),
                        "{}",
                        damaged.escape_ascii()
                    );
                    read += 1;
                }
            }
        }
        assert!(read > 500, "{read}");
    }
}
