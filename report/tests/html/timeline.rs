use highwater_history::{Entry, Event, PartitionState, Position, Source};
use highwater_report::Setup;
use serde_json::{Value, json};

use crate::history::{ACKS_ALL, ACKS_ONE, History, MILLISECOND, Page, check, stored};

const SECOND: u64 = 1_000 * MILLISECOND;

fn column(rows: &Value, index: usize) -> Vec<f64> {
    rows.as_array().unwrap().iter().map(|row| row[index].as_f64().unwrap()).collect()
}

#[test]
fn the_timeline_of_a_real_run_adds_up_to_its_counts() {
    let (header, entries) = stored();
    let result = check(&header, &entries);
    let data = Page(Setup::default().run_page(&result, &header, entries)).data();
    let total = |index| column(&data["traffic"], index).iter().sum::<f64>() as u64;
    assert_eq!((total(2), total(3)), (result.counts.sent, result.counts.acknowledged));
    assert_eq!(data["partitions"][0]["elections"], result.counts.leader_changes);
    assert_eq!(
        data["cluster"]["faults"].as_array().unwrap().len() as u64,
        result.faults.values().sum::<u64>()
    );
}

#[test]
fn a_stall_lasts_while_records_wait_and_none_is_acknowledged() {
    let mut history = History::new();
    history.write(ACKS_ALL, 0, 1, 0);
    history.now = SECOND - MILLISECOND;
    history.send(ACKS_ALL, 1);
    history.write(ACKS_ONE, 2, 1, 1);
    history.now = 3 * SECOND - MILLISECOND;
    history.ack(1, 1, 0);
    // Idle time is no stall.
    history.now = 9 * SECOND;
    history.write(ACKS_ALL, 3, 1, 2);
    let data = history.page().data();
    assert_eq!(data["partitions"][0]["stalls"], json!({"all": [[1.0, 3.0]]}));
    assert_eq!(column(&data["traffic"], 6), [1.0, 1.0, 2000.0, 1.0]);
    assert!((1_800.0..=2_000.0).contains(&column(&data["traffic"], 5)[2]));
}

#[test]
fn nobody_waits_for_the_records_of_a_closed_producer() {
    let mut history = History::new();
    history.add(json!({"type": "producer", "client": 3, "acks": "all"}));
    history.write(ACKS_ALL, 0, 1, 0);
    history.now = SECOND - MILLISECOND;
    history.send(3, 1);
    history.now = 2 * SECOND - MILLISECOND;
    history.add(json!({"type": "closed", "client": 3, "crashed": true}));
    history.now = 5 * SECOND;
    history.write(ACKS_ALL, 2, 1, 0);
    // No event says that the clients are closed before the final read.
    history.now = 7 * SECOND - MILLISECOND;
    history.send(ACKS_ALL, 3);
    history.now = 8 * SECOND - MILLISECOND;
    history.final_read(1, &[(2, 0)]);
    assert_eq!(history.page().data()["partitions"][0]["stalls"], json!({"all": [[1.0, 2.0], [7.0, 8.0]]}));
}

#[test]
fn what_the_cluster_turned_out_to_be_replaces_the_header() {
    let mut history = History::new();
    history.header.target.brokers.clear();
    history.add(json!({"type": "target", "brokers": [1, 2, 3], "controllers": [9]}));
    history.add(json!({"type": "topic", "partitions": 2, "replication_factor": 3}));
    let data = history.page().data();
    assert_eq!(data["cluster"]["brokers"], json!([1, 2, 3]));
    assert_eq!(data["partitions"][1]["index"], 1);
}

#[test]
fn min_isr_and_the_replicas_are_those_of_the_moment() {
    let mut history = History::new();
    history.now = SECOND - MILLISECOND;
    for topic in [history.header.topic.name.clone(), "__consumer_offsets".to_owned()] {
        let values = json!({"min.insync.replicas": if topic.starts_with('_') { "1" } else { "3" }});
        history.add(json!({"type": "settings", "topic": topic, "node": 1, "since": 0, "values": values}));
    }
    (1..=3).for_each(|node| history.log_end(node, 0, 0));
    history.add(json!({"type": "partition-state", "partition": 0, "leader": 1, "epoch": 1,
                       "replicas": [1, 2, 4], "isr": [1, 2, 4], "source": "controller"}));
    history.log_end(4, 0, 1);
    let partition = &history.page().data()["partitions"][0];
    assert_eq!(partition["minIsr"], json!([[0.0, 2], [1.0, 3]]));
    assert_eq!([0, 1].map(|nth| &partition["states"][nth][6]), [&json!([1, 2, 3]), &json!([1, 2, 4])]);
    assert_eq!(column(&partition["logEnds"], 0), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn offsets_are_exact_and_mark_silence_and_leave_out_a_deposed_leader() {
    let mut history = History::new();
    history.high_watermark(2, 5, 1);
    history.high_watermark(1, 9, 0);
    history.now += SECOND;
    history.high_watermark(2, (1 << 53) + 1, 1);
    let marks = &history.page().data()["partitions"][0]["highWatermark"];
    assert_eq!(*marks, json!([[0.004, 5], [1.006, "9007199254740993", 1]]));
}

#[test]
fn a_broker_that_joins_gets_a_lane() {
    let mut history = History::new();
    history.add(json!({"type": "broker-joined", "node": 7}));
    history.add(json!({"type": "broker-left", "node": 1}));
    let cluster = &history.page().data()["cluster"];
    assert_eq!(cluster["brokers"].as_array().unwrap().last().unwrap(), 7);
    let marks = cluster["marks"].as_array().unwrap().iter().map(|mark| json!([mark[1], mark[2]]));
    assert_eq!(Value::from_iter(marks), json!([[7, "joined"], [1, "left"]]));
}

/// Eight hours of probes and elections on every partition, with a fault each second.
fn eight_hours(from: u64, partitions: i32, every: u64) -> impl Iterator<Item = Entry> {
    (from / every + 1..8 * 3_600 * SECOND / every).flat_map(move |round| {
        let (epoch, id, offset) = (round as i32, round as u32, round as i64 * 1_000);
        let positions: Vec<_> =
            (0..partitions).map(|partition| Position { partition, offset, epoch: Some(epoch) }).collect();
        let ends = (1..=3).map(|node| Event::LogEnds { node, asked: 0, ends: positions.clone() });
        let states = (0..partitions).map(|partition| {
            let (replicas, isr, elr, last_known_elr) = (vec![1, 2, 3], vec![1, 2, 3], vec![], vec![]);
            let (leader, source) = (Some(epoch % 3 + 1), Source::Controller);
            Event::PartitionState(PartitionState {
                since: None,
                partition,
                leader,
                epoch,
                replicas,
                isr,
                elr,
                last_known_elr,
                source,
            })
        });
        let (kind, role) = (highwater_history::FaultKind::Partition, "follower".to_owned());
        let others = [
            Event::HighWatermarks { node: 1, asked: 0, marks: positions.clone() },
            Event::Fault { id, kind, role, nodes: vec![1, 2], cut: None, discard: None },
            Event::Fenced { node: 1, fenced: round % 2 == 0 },
            Event::Healed { id },
            Event::Registered { node: 1 },
            Event::send(ACKS_ALL, epoch % partitions, round + 100),
        ];
        let events: Vec<_> = ends.chain(states).chain(others).collect();
        events.into_iter().zip(round * every..).map(|(event, t)| Entry { t, event })
    })
}

#[test]
fn a_long_run_makes_a_small_page_with_full_detail_around_its_example() {
    for (partitions, every) in [(1, SECOND), (1_000, 300 * SECOND)] {
        let mut history = History::new();
        history.header.topic.partitions = partitions;
        history.write(ACKS_ONE, 10, 1, 0);
        history.leads(2, 1, &[2, 3]);
        let before_final_read = history.entries.len();
        history.final_read(2, &[]);
        let mut result = check(&history.header, &history.entries);
        result.seconds = 8.0 * 3_600.0;
        history.entries.truncate(before_final_read);
        let entries = history.entries.into_iter().chain(eight_hours(every, partitions as i32, every));

        let page = Page(Setup::default().run_page(&result, &history.header, entries));
        assert!(page.0.len() < 4_000_000, "{} bytes", page.0.len());
        let data = page.data();
        let times = column(&data["partitions"][0]["highWatermark"], 0);
        let step = (every / SECOND) as f64;
        assert!(times[..24].windows(2).all(|pair| pair[1] - pair[0] == step), "{times:?}");
        assert_eq!(times.last(), Some(&(result.seconds - step)));
        assert_eq!(data["partitions"][partitions as usize - 1]["thinned"], true);
    }
}

/// Any history that parses must make a page, even one that the checker would refuse.
#[test]
fn extreme_numbers_and_events_out_of_place_make_a_page() {
    let (mut header, entries) = stored();
    let mut result = check(&header, &entries);
    let extremes =
        [json!(i64::MAX), json!(i64::MIN), json!(u64::MAX), json!(i32::MAX), json!(i32::MIN), json!(-1)];
    for (round, extreme) in extremes.iter().enumerate() {
        let spoilt = entries.iter().enumerate().map(|(index, entry)| {
            let mut line = serde_json::to_value(entry).unwrap();
            let mut numbers = Vec::new();
            collect_numbers(&mut line, &mut numbers);
            let chosen = (index / 2 + round) % numbers.len();
            *numbers[chosen] = extreme.clone();
            let spoilt = serde_json::from_str(&line.to_string()).ok();
            spoilt.filter(|_| index % 2 == round % 2).unwrap_or_else(|| entry.clone())
        });
        let forwards: Vec<Entry> = spoilt.collect();
        for entries in [forwards.iter().rev().cloned().collect(), forwards] {
            assert!(Page(Setup::default().run_page(&result, &header, entries)).data()["end"].is_number());
        }
        result.findings[0].examples[0].offset = extreme.as_i64();
        result.seconds = [f64::NAN, f64::INFINITY, -1.0][round % 3];
        (header.topic.partitions, header.topic.replication_factor) =
            [(0, 0), (u32::MAX, u32::MAX)][round % 2];
    }
}

fn collect_numbers<'a>(json: &'a mut Value, numbers: &mut Vec<&'a mut Value>) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| collect_numbers(item, numbers)),
        Value::Object(fields) => fields.values_mut().for_each(|field| collect_numbers(field, numbers)),
        Value::Number(_) => numbers.push(json),
        _ => {}
    }
}
