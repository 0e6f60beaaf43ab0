//! A page against its history, over runs of different workloads, faults and bugs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::events::{Events, int, items, places, seconds};
use super::text::{between, example, numbers, overview, steps, timeline, words};
use crate::harness::{Run, highwater, text};

const PLANS: &[&str] = &[
    "last-replica-standing --elr off --seed 2",
    "unclean-election --seed 2",
    "late-endtxn --seed 1",
    "--time 20s --overlap 3 --topic-config unclean.leader.election.enable=true --seed 1",
    "--time 20s --workload txn --overlap 3 --elr off --faults kill,power-loss,request,client-crash --seed 2",
    "--time 15s --workload txn --overlap 3 --elr off --faults kill,power-loss,partition --seed 8",
    "--time 20s --workload exactly-once --faults kill,request,client-crash --seed 1",
    "--time 20s --bug no-dedup --workload idempotent --seed 3",
    "--time 20s --bug offset-zero-on-error --seed 1",
];

struct Case {
    plan: &'static str,
    result: Value,
    page: String,
    summary: String,
    events: Events,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| PLANS.iter().copied().map(Case::run).collect());

impl Case {
    fn run(plan: &'static str) -> Self {
        let run = Run::of(&format!("{plan} --target sim"));
        let summary = text(&highwater("check").arg(run.path("history.jsonl")).output().unwrap().stdout);
        let (page, events) = (run.read("report.html"), Events::parse(&run.read("history.jsonl")));
        Self { plan, result: run.result, page, summary, events }
    }

    /// Each that is about a record, with its finding and its section of the page.
    fn examples(&self) -> Vec<(&Value, &Value, &str)> {
        let all = items(&self.result["findings"]).iter().enumerate().flat_map(|(index, finding)| {
            let examples = items(&finding["examples"]).iter().enumerate();
            examples.map(move |(nth, it)| (finding, it, example(&self.page, index, nth)))
        });
        all.filter(|(_, example, _)| example["value"].is_number() && example["offset"].is_number()).collect()
    }
}

#[test]
fn stalls_are_the_times_in_which_open_producers_waited() {
    let mut abandoned = 0;
    for Case { plan, page, events, .. } in &*CASES {
        for partition in items(&timeline(page)["partitions"]) {
            for acks in ["1", "all"] {
                let drawn = partition["stalls"].get(acks).cloned().unwrap_or(json!([]));
                assert_eq!(drawn, json!(events.stalls(int(&partition["index"]), acks)), "{plan}");
            }
        }
        abandoned += events.sends("all").iter().filter(|(_, report)| report.is_none()).count();
    }
    assert!(abandoned > 0);
}

#[test]
fn lost_reads_are_records_and_not_copies() {
    let mut duplicates = 0;
    for Case { plan, page, summary, events, .. } in &*CASES {
        let copies = Vec::from_iter(events.read().difference(&events.stored()).map(|(.., value)| *value));
        let records = BTreeSet::from_iter(&copies).len();
        duplicates += copies.len() - records;
        for view in [overview(page), words(summary)] {
            let counts =
                view.match_indices(" lost-read (").map(|(at, _)| numbers(&view[..at]).pop().unwrap());
            assert_eq!(counts.sum::<u64>(), records as u64, "{plan}");
        }
    }
    assert!(duplicates > 0);
}

#[test]
fn the_table_of_records_and_the_traffic_add_up_to_the_sends() {
    for Case { plan, page, events, .. } in &*CASES {
        let (mut sent, mut acknowledged) = (0, 0);
        for (acks, sends) in ["0", "1", "all"].map(|acks| (acks, events.sends(acks))) {
            let count = |outcome| {
                sends.iter().filter(|(_, it)| it.is_some_and(|it| it["outcome"] == outcome)).count() as u64
            };
            let (all, ok, failed) = (sends.len() as u64, count("ok"), count("failed"));
            if all > 0 {
                let row = numbers(&words(between(page, &format!(">acks={acks}</th>"), "</tr>")));
                assert_eq!(row[..4], [all, ok, all - ok - failed, failed], "{plan}");
            }
            (sent, acknowledged) = (sent + all, acknowledged + ok);
        }
        let consumed = BTreeSet::from_iter(events.read().into_iter().map(|(.., value)| value)).len() as u64;
        assert_eq!(
            numbers(between(page, "class=\"totals\">", "</p>"))[..3],
            [sent, acknowledged, consumed],
            "{plan}"
        );
        let data = timeline(page);
        let total = |column: usize| items(&data["traffic"]).iter().map(|row| int(&row[column])).sum::<u64>();
        assert_eq!([total(2), total(3)], [sent, acknowledged], "{plan}");
    }
}

#[test]
fn faults_are_drawn_where_and_while_they_struck_and_say_if_they_did_nothing() {
    let mut in_vain = 0;
    for Case { plan, page, events, .. } in &*CASES {
        let mut expected = BTreeSet::new();
        for fault in events.of("fault") {
            let [caught, effect, healed] =
                ["intercepted", "fault-effect", "healed"].map(|kind| events.find(kind, "id", &fault["id"]));
            let nodes = caught.map_or(items(&fault["nodes"]), |it| std::slice::from_ref(&it["node"]));
            let (from, to) = (seconds(caught.unwrap_or(fault)), seconds(healed.unwrap()));
            expected.extend(
                nodes.iter().map(|node| json!([from, to, node, fault["kind"], effect.is_none()]).to_string()),
            );
            in_vain += usize::from(effect.is_none());
        }
        let row = |it: &Value| {
            json!([it[0], it[1], it[2], it[3], it[4].as_str().unwrap().contains("no effect")]).to_string()
        };
        assert_eq!(
            BTreeSet::from_iter(items(&timeline(page)["cluster"]["faults"]).iter().map(row)),
            expected,
            "{plan}"
        );
    }
    assert!(in_vain > 0);
}

#[test]
fn leaders_and_isrs_are_those_of_the_controllers_records() {
    for Case { plan, page, events, .. } in &*CASES {
        for partition in items(&timeline(page)["partitions"]) {
            let states = Vec::from_iter(
                events.of("partition-state").filter(|it| it["partition"] == partition["index"]),
            );
            let expected = states.iter().map(|it| json!([seconds(it), it["leader"], it["epoch"], it["isr"]]));
            let drawn = items(&partition["states"]).iter().map(|row| json!([row[0], row[2], row[3], row[4]]));
            assert_eq!(Value::from_iter(drawn), Value::from_iter(expected), "{plan}");
            let elections = states
                .windows(2)
                .filter(|it| it[1]["leader"].is_number() && it[0]["leader"] != it[1]["leader"]);
            assert_eq!(partition["elections"], elections.count(), "{plan}");
        }
    }
}

#[test]
fn each_step_of_a_story_is_in_the_history() {
    let mut seen = BTreeSet::new();
    for case @ Case { plan, events, .. } in &*CASES {
        let stored = events.stored();
        for (_, example, section) in case.examples() {
            let (partition, value) = (int(&example["partition"]), &example["value"]);
            let send = events.find("send", "value", value).unwrap();
            for (t, step) in steps(section) {
                let label = step.split(' ').next().unwrap();
                let (now, _) = step.split_once(", and later").unwrap_or((&step, ""));
                let holds = match (label, &numbers(now)[..]) {
                    ("Sent", &[client, to]) => {
                        send["client"] == client && to == partition && seconds(send) == t
                    }
                    ("Acknowledged", &[broker, offset]) => {
                        let report = events.find("sent", "value", value).unwrap();
                        report["broker"] == broker && report["offset"] == offset && seconds(report) == t
                    }
                    ("Read", &[ref consumers @ .., broker, offset]) => consumers.iter().all(|consumer| {
                        let mut polls = events.of("poll").filter(|it| (seconds(it) - t).abs() < 0.0011);
                        polls.any(|it| {
                            it["client"] == *consumer
                                && it["broker"] == broker
                                && places(it).any(|place| place == (partition, offset, int(value)))
                        })
                    }),
                    // An inference holds if the record is known to have been at that offset.
                    ("Copied", _) => {
                        let place = (partition, int(&example["offset"]), int(value));
                        let rival = stored.range((partition, place.1, 0)..(partition, place.1 + 1, 0)).next();
                        rival.is_none_or(|(.., other)| {
                            *other == place.2 || !was_acknowledged_before(events, *other, send)
                        })
                    }
                    ("Discarded", &[_]) => {
                        !stored.contains(&(partition, int(&example["offset"]), int(value)))
                    }
                    ("Fault", _) => events.of("fault-effect").any(|effect| {
                        let began = events.find("intercepted", "id", &effect["id"]).or(events.find(
                            "fault",
                            "id",
                            &effect["id"],
                        ));
                        began.is_some_and(|it| seconds(it) == t)
                    }),
                    (_, &[.., offset]) if step.to_lowercase().contains("marker") => {
                        let record =
                            numbers(step.split_once("record").map_or("", |(_, rest)| rest)).first().copied();
                        let place = stored.iter().find(|(.., it)| *it == record.unwrap_or(int(value)));
                        place.and_then(|it| events.marker(*it)).is_some_and(|marker| {
                            marker["offset"] == offset && marker["commit"] == step.contains("commit")
                        })
                    }
                    _ => continue,
                };
                assert!(holds, "{plan}: {example}: at {t}, {step}");
                seen.insert(label.to_owned());
            }
        }
    }
    assert_eq!(
        Vec::from_iter(seen),
        ["Acknowledged", "Copied", "Discarded", "Fault", "Final", "Read", "Sent"]
    );
}

fn was_acknowledged_before(events: &Events, value: u64, send: &Value) -> bool {
    let report = events.find("sent", "value", &json!(value));
    report.is_some_and(|it| it["outcome"] == "ok" && int(&it["t"]) < int(&send["t"]))
}

#[test]
fn a_transaction_is_shown_whole() {
    let mut partitions = 0;
    for case @ Case { plan, events, .. } in CASES.iter().filter(|it| it.result["workload"] == "txn") {
        let stored = events.stored();
        for (_, example, section) in case.examples() {
            let mut expected = BTreeMap::<_, Vec<_>>::new();
            for send in events.transaction_of(&example["value"]) {
                let place = stored.iter().find(|(.., value)| send["value"] == *value);
                let marker = place.and_then(|it| events.marker(*it));
                let fate = marker.map(|it| (it["commit"] == true, int(&it["offset"])));
                expected.entry((int(&send["partition"]), fate)).or_default().push(int(&send["value"]));
            }
            // A long list is given by its length and its ends.
            for values in expected.values_mut().filter(|values| values.len() > 4) {
                *values = vec![values.len() as u64, values[0], values[values.len() - 1]];
            }
            let rows = between(section, "<tbody>", "</tbody>").split_terminator("</tr>").map(|row| {
                let cells = Vec::from_iter(row.split("<td>").skip(1).map(words));
                let fate = numbers(&cells[4]).pop().map(|offset| (cells[4].starts_with("committed"), offset));
                ((numbers(&cells[1])[0], fate), numbers(&cells[2]))
            });
            assert_eq!(BTreeMap::from_iter(rows), expected, "{plan}: {example}");
            partitions = partitions.max(expected.len());
        }
    }
    assert!(partitions > 1);
}

#[test]
fn a_torn_transaction_blames_the_request_that_was_held() {
    let case @ Case { events, .. } = CASES.iter().find(|it| it.plan.starts_with("late-endtxn")).unwrap();
    let (finding, _, section) = case.examples()[0];
    assert_eq!(finding["kind"], "torn-transaction");
    let [held, released] = ["intercepted", "healed"].map(|kind| events.of(kind).next().unwrap());
    let asked =
        events.of("txn-ending").rfind(|it| it["client"] == held["client"] && int(&it["t"]) < int(&held["t"]));
    let steps = steps(section);
    let times =
        |words: &str| Vec::from_iter(steps.iter().filter(|(_, step)| step.contains(words)).map(|(t, _)| *t));
    assert_eq!(times("asked to abort an earlier transaction"), [seconds(asked.unwrap())], "{steps:#?}");
    assert_eq!(times("to blame"), [held, released].map(seconds), "{steps:#?}");
    assert_eq!(
        (times("committed by the marker").len(), times("aborted by the marker").len()),
        (1, 1),
        "{steps:#?}"
    );
}

#[test]
fn a_planted_bug_is_named_on_the_page_and_not_in_the_history() {
    for Case { plan, page, .. } in &*CASES {
        let bug = plan.split_once("--bug ").and_then(|(_, rest)| rest.split(' ').next());
        let overview = overview(page);
        let named =
            overview.split_once("planted in this broker: ").and_then(|(_, rest)| rest.split(' ').next());
        assert_eq!(named, bug, "{plan}");
    }
    let run = Run::of("--target sim --seed 1 --time 1s --faults none --bug early-hw");
    assert!(run.read("report.html").contains("without waiting for followers"));
    assert!(!run.read("history.jsonl").contains("early-hw"));
}

#[test]
fn a_hazards_page_names_the_followers_that_it_held_back() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("producer.properties");
    std::fs::write(&file, "acks=1\n").unwrap();
    let topic = folder.path().join("server.properties");
    std::fs::write(&topic, "node.id=1\ndefault.replication.factor=3\n").unwrap();
    let mut verify = highwater("verify --target sim --seed 1 --hazards leader-killed --no-proposals --out");
    let output = verify.arg(folder.path().join("out")).args([file, topic]).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", text(&output.stderr));
    let read =
        |name| std::fs::read_to_string(folder.path().join("out/runs/leader-killed").join(name)).unwrap();
    let (page, events) = (read("report.html"), Events::parse(&read("history.jsonl")));

    let cut = events.find("fault", "cut", &json!("replication")).unwrap();
    let state = events.of("partition-state").next().unwrap();
    assert_eq!(cut["nodes"], json!([state["leader"]]));
    let followers = Vec::from_iter(items(&state["replicas"]).iter().filter(|it| **it != state["leader"]));
    let held = format!("held back followers {} and {}", followers[0], followers[1]);
    assert!(overview(&page).contains(&held), "{}", overview(&page));
    let steps = steps(example(&page, 0, 0));
    assert!(steps.iter().any(|(t, step)| *t == seconds(cut) && step.contains(&held)), "{steps:#?}");
}
