//! Writes a history on brokers 1, 2 and 3, checks it, and takes its page apart.

use highwater_checker::{Checker, RunResult};
use highwater_history::{Entry, Header, Reader};
use serde_json::{Value, json};

pub const MILLISECOND: u64 = 1_000_000;
/// The producers' ids.
pub const ACKS_ONE: u32 = 1;
pub const ACKS_ALL: u32 = 2;

pub struct History {
    pub header: Header,
    pub entries: Vec<Entry>,
    pub now: u64,
}

pub fn stored() -> (Header, Vec<Entry>) {
    let text = include_bytes!("../../../tests/stored/format-1/history.jsonl");
    let (header, entries) = Reader::new(&text[..]).unwrap();
    (header, entries.map(Result::unwrap).collect())
}

pub fn check(header: &Header, entries: &[Entry]) -> RunResult {
    let mut checker = Checker::new(header.clone());
    entries.iter().for_each(|entry| checker.push(entry).unwrap());
    checker.finish()
}

impl History {
    /// One partition, which broker 1 leads in epoch 0.
    pub fn new() -> Self {
        let mut history = Self { header: stored().0, entries: Vec::new(), now: 0 };
        history.header.topic.partitions = 1;
        history.add(json!({"type": "producer", "client": ACKS_ONE, "acks": "1", "idempotent": false}));
        history.add(json!({"type": "producer", "client": ACKS_ALL, "acks": "all", "idempotent": false}));
        history.leads(1, 0, &[1, 2, 3]);
        history
    }

    pub fn add(&mut self, mut event: Value) {
        self.now += MILLISECOND;
        event["t"] = json!(self.now);
        self.entries.push(serde_json::from_str(&event.to_string()).unwrap());
    }

    pub fn leads(&mut self, leader: i32, epoch: i32, isr: &[i32]) {
        self.add(json!({"type": "partition-state", "partition": 0, "leader": leader, "epoch": epoch,
                        "replicas": [1, 2, 3], "isr": isr, "source": "controller"}));
    }

    pub fn send(&mut self, client: u32, value: u64) {
        self.add(json!({"type": "send", "client": client, "partition": 0, "value": value}));
    }

    pub fn ack(&mut self, value: u64, broker: i32, offset: i64) {
        self.add(
            json!({"type": "sent", "value": value, "outcome": "ok", "offset": offset, "broker": broker}),
        );
    }

    pub fn write(&mut self, client: u32, value: u64, broker: i32, offset: i64) {
        self.send(client, value);
        self.ack(value, broker, offset);
    }

    pub fn log_end(&mut self, node: i32, offset: i64, epoch: i32) {
        let ends = json!([{"partition": 0, "offset": offset, "epoch": epoch}]);
        self.add(json!({"type": "log-ends", "node": node, "asked": self.now + 1, "ends": ends}));
    }

    pub fn high_watermark(&mut self, node: i32, offset: i64, epoch: i32) {
        let marks = json!([{"partition": 0, "offset": offset, "epoch": epoch}]);
        self.add(json!({"type": "high-watermarks", "node": node, "asked": self.now + 1, "marks": marks}));
    }

    pub fn fault(&mut self, id: u32, kind: &str, node: i32) {
        self.add(json!({"type": "fault", "id": id, "kind": kind, "role": "leader", "nodes": [node]}));
        self.add(json!({"type": "fault-effect", "id": id}));
    }

    /// Every replica holds these values, each with its epoch, from offset 0.
    pub fn final_read(&mut self, leader: i32, log: &[(u64, i32)]) {
        for node in 1..=3 {
            for (offset, (value, epoch)) in log.iter().enumerate() {
                self.add(json!({"type": "final-read", "node": node, "partition": 0, "epoch": epoch,
                                "records": [[offset, value]]}));
            }
            self.add(
                json!({"type": "final-read-done", "node": node, "partition": 0, "leader": node == leader,
                            "start": 0, "end": log.len()}),
            );
        }
        self.add(json!({"type": "end", "ending": "finished"}));
    }

    pub fn page(self) -> Page {
        Page(highwater_report::Setup::default().run_page(
            &check(&self.header, &self.entries),
            &self.header,
            self.entries,
        ))
    }
}

pub struct Page(pub String);

impl Page {
    pub fn data(&self) -> Value {
        serde_json::from_str(between(&self.0, "id=\"timeline-data\">", "</script>")).unwrap()
    }

    pub fn first_example(&self) -> &str {
        between(&self.0, "id=\"finding-1-1\"", "</section>")
    }

    /// The first example's steps, without their times.
    pub fn steps(&self) -> Vec<String> {
        self.each_in_first_example("</time>", "</li>")
    }

    /// The row of the first example's offset in each table of logs.
    pub fn rows_at_offset(&self) -> Vec<String> {
        self.each_in_first_example("<tr class=\"here\">", "</tr>")
    }

    fn each_in_first_example(&self, start: &str, end: &str) -> Vec<String> {
        self.first_example().split(start).skip(1).map(|rest| words(rest.split_once(end).unwrap().0)).collect()
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

fn words(html: &str) -> String {
    let texts = html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}
