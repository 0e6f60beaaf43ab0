//! Works out from a history's lines what its page should say. It shares no code with the checker or the report.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub fn int(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no count"))
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// An event's time, as the page's data has it.
pub fn seconds(event: &Value) -> f64 {
    rounded(int(&event["t"]))
}

fn rounded(nanoseconds: u64) -> f64 {
    (nanoseconds / 100_000) as f64 / 1e4
}

/// A partition, an offset and a record's value.
pub type Place = (u64, u64, u64);

pub struct Events {
    by_type: BTreeMap<String, Vec<Value>>,
    /// Each delivery report, by its record.
    reports: BTreeMap<u64, Value>,
}

impl Events {
    pub fn parse(history: &str) -> Self {
        let mut by_type = BTreeMap::<_, Vec<Value>>::new();
        for event in history.lines().skip(1).map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            by_type.entry(event["type"].as_str().unwrap().to_owned()).or_default().push(event);
        }
        let reports = by_type["sent"].iter().map(|report| (int(&report["value"]), report.clone())).collect();
        Self { by_type, reports }
    }

    pub fn of(&self, kind: &str) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        self.by_type.get(kind).into_iter().flatten()
    }

    /// The first of this type that has this value under this key.
    pub fn find(&self, kind: &str, key: &str, value: &Value) -> Option<&Value> {
        self.of(kind).find(|event| event[key] == *value)
    }

    /// The sends under one acks setting, each with its delivery report.
    pub fn sends(&self, acks: &str) -> Vec<(&Value, Option<&Value>)> {
        let producers = BTreeSet::from_iter(
            self.of("producer").filter(|it| it["acks"] == acks).map(|it| int(&it["client"])),
        );
        let sends = self.of("send").filter(|send| producers.contains(&int(&send["client"])));
        sends.map(|send| (send, self.reports.get(&int(&send["value"])))).collect()
    }

    /// Joins the times in which each record waited, and cuts the result at every acknowledgement. After a wait in vain,
    /// the next one goes on from it if it begins within 2 s.
    pub fn stalls(&self, partition: u64, acks: &str) -> Vec<[f64; 2]> {
        let (mut waits, mut acknowledgements) = (Vec::<[u64; 2]>::new(), BTreeSet::new());
        let mut in_vain = BTreeSet::new();
        for (send, report) in self.sends(acks).into_iter().filter(|(send, _)| send["partition"] == partition)
        {
            let end = report.or_else(|| self.find("closed", "client", &send["client"]));
            let [from, to] =
                [send, end.expect("a producer has its reports, or is closed")].map(|it| int(&it["t"]));
            if report.is_some_and(|it| it["outcome"] == "ok") {
                acknowledgements.insert(to);
            } else if report.is_some() || to - from >= 250_000_000 {
                in_vain.insert(to);
            }
            match waits.last_mut() {
                Some([_, until])
                    if from < *until + if in_vain.contains(until) { 2_000_000_000 } else { 0 } =>
                {
                    *until = to.max(*until)
                }
                _ => waits.push([from, to]),
            }
        }
        let pieces = waits.into_iter().flat_map(|[from, to]| {
            let cuts = Vec::from_iter(
                [from].into_iter().chain(acknowledgements.range(from..to).copied()).chain([to]),
            );
            Vec::from_iter(cuts.windows(2).map(|pair| [pair[0], pair[1]]))
        });
        pieces.filter(|[from, to]| to - from >= 250_000_000).map(|span| span.map(rounded)).collect()
    }

    pub fn read(&self) -> BTreeSet<Place> {
        self.of("poll").flat_map(places).collect()
    }

    /// What the leaders hold in the final read.
    pub fn stored(&self) -> BTreeSet<Place> {
        let leaders = Vec::from_iter(self.of("final-read-done").filter(|done| done["leader"] == true));
        let is_leaders = |read: &&Value| {
            leaders.iter().any(|it| it["node"] == read["node"] && it["partition"] == read["partition"])
        };
        self.of("final-read").filter(is_leaders).flat_map(places).collect()
    }

    /// The marker that ends the transaction of the record there.
    pub fn marker(&self, (partition, offset, _): Place) -> Option<&Value> {
        let holds_it = |it: &&Value| {
            it["partition"] == partition && (int(&it["first"])..=int(&it["last"])).contains(&offset)
        };
        let producer = &self.of("final-txn-batch").find(holds_it)?["producer"];
        self.of("final-marker").find(|it| {
            it["partition"] == partition && it["producer"] == *producer && int(&it["offset"]) > offset
        })
    }

    /// The sends of the transaction that this record was sent in.
    pub fn transaction_of(&self, value: &Value) -> Vec<&Value> {
        let send = self.find("send", "value", value).unwrap();
        let number = |send: &Value| {
            self.of("txn-begin")
                .filter(|it| it["client"] == send["client"] && int(&it["t"]) < int(&send["t"]))
                .count()
        };
        self.of("send").filter(|it| it["client"] == send["client"] && number(it) == number(send)).collect()
    }
}

pub fn places(read: &Value) -> impl Iterator<Item = Place> {
    items(&read["records"]).iter().map(|record| (int(&read["partition"]), int(&record[0]), int(&record[1])))
}
