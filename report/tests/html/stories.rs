use highwater_report::{PlantedBug, Setup};
use serde_json::json;

use crate::history::{ACKS_ALL, ACKS_ONE, History, check, stored};

/// Record 11 reaches brokers 1 and 2, and broker 3 is elected.
fn failed_over() -> History {
    let mut history = History::new();
    history.write(ACKS_ALL, 10, 1, 0);
    history.write(ACKS_ONE, 11, 1, 1);
    [(1, 2), (2, 2), (3, 1)].into_iter().for_each(|(node, end)| history.log_end(node, end, 0));
    history.fault(0, "kill", 1);
    history.leads(3, 1, &[2, 3]);
    history
}

#[test]
fn a_loss_is_shown_from_the_send_to_the_final_read() {
    let mut history = failed_over();
    history.log_end(2, 1, 1);
    history.write(ACKS_ALL, 12, 3, 1);
    history.final_read(3, &[(10, 0), (12, 1)]);
    let page = history.page();
    assert_eq!(
        page.steps(),
        [
            "Sent by producer 1 to partition 0 with acks=1",
            "Acknowledged by broker 1 at offset 1",
            "Copied to broker 2 by now: its log end was 2 inferred",
            "Fault broker 1 killed to blame",
            "Elected broker 3 from the ISR (epoch 1) to blame",
            "Discarded by broker 2: its log end fell from 2 to 1",
            "Offset reused record 12 was acknowledged at offset 1 by broker 3",
            "Final read record 11 is missing from brokers 1, 2 and 3",
        ]
    );
    assert_eq!(page.rows_at_offset(), ["1 #11 ≈ #11 –", "1 #12 #12 #12"]);
}

#[test]
fn a_log_that_grows_past_the_offset_in_a_later_epoch_is_no_copy() {
    let mut history = failed_over();
    history.write(ACKS_ALL, 12, 3, 1);
    history.log_end(3, 2, 1);
    history.final_read(3, &[(10, 0), (12, 1)]);
    let copies: Vec<_> =
        history.page().steps().into_iter().filter(|step| step.starts_with("Copied")).collect();
    assert_eq!(copies, ["Copied to broker 2 by now: its log end was 2 inferred"]);
}

#[test]
fn a_log_from_an_earlier_epoch_is_not_shown_holding_the_record() {
    let mut history = History::new();
    history.leads(2, 1, &[2, 3]);
    history.write(ACKS_ONE, 10, 2, 0);
    // Broker 1 is deposed, and does not know.
    [(1, 5, 0), (2, 1, 1), (3, 0, 1)]
        .into_iter()
        .for_each(|(node, end, epoch)| history.log_end(node, end, epoch));
    history.leads(3, 2, &[3]);
    history.final_read(3, &[]);
    let page = history.page();
    assert!(!page.steps().iter().any(|step| step.starts_with("Copied")), "{:#?}", page.steps());
    assert_eq!(page.rows_at_offset(), ["0 ? #10 –", "0 – – –"]);
}

#[test]
fn a_log_end_from_before_the_send_says_nothing_of_the_record() {
    let mut history = History::new();
    history.log_end(2, 0, 0);
    history.write(ACKS_ONE, 10, 1, 0);
    history.leads(3, 1, &[2, 3]);
    history.final_read(3, &[]);
    assert_eq!(history.page().rows_at_offset()[0], "0 #10 ? ?");
}

#[test]
fn nothing_is_blamed_for_an_unexplained_loss() {
    let mut history = History::new();
    history.write(ACKS_ALL, 10, 1, 0);
    history.fault(0, "pause", 1);
    history.final_read(1, &[]);
    let page = history.page();
    assert!(page.0.contains("(unexplained)"));
    assert!(!page.steps().concat().contains("to blame"), "{:#?}", page.steps());
}

#[test]
fn a_read_above_the_high_watermark_shows_who_lacked_the_record() {
    let mut history = History::new();
    history.write(ACKS_ONE, 10, 1, 0);
    history.add(
        json!({"type": "poll", "client": 9, "partition": 0, "broker": 1, "epoch": 0, "records": [[0, 10]]}),
    );
    [(1, 1), (2, 0), (3, 0)].into_iter().for_each(|(node, end)| history.log_end(node, end, 0));
    history.final_read(1, &[(10, 0)]);
    let page = history.page();
    assert_eq!(
        page.steps()[2..5],
        [
            "Read by consumer 9 from broker 1 at offset 0",
            "Not copied to broker 2: its log end was still 0",
            "Not copied to broker 3: its log end was still 0",
        ]
    );
    assert_eq!(page.rows_at_offset(), ["0 #10 – –", "0 #10 #10 #10"]);
}

#[test]
fn a_crash_has_its_moment_and_its_log() {
    let mut history = History::new();
    history.now = 5_000_000_000;
    history.add(json!({"type": "exited", "node": 2, "status": "exit status: 1", "log": "at 9.00s <boom>"}));
    let page = history.page();
    assert_eq!(page.steps(), ["Problem Node 2 exited: exit status: 1"]);
    assert!(page.first_example().contains("data-from=\"5\" data-to=\"5.001\""), "{}", page.first_example());
    assert!(page.first_example().contains("<pre>at 9.00s &lt;boom&gt;</pre>"));
}

#[test]
fn a_fault_that_had_no_effect_is_neither_shown_nor_blamed() {
    let mut history = History::new();
    history.write(ACKS_ONE, 10, 1, 0);
    history.add(json!({"type": "fault", "id": 0, "kind": "partition", "nodes": [1], "cut": "clients"}));
    history.leads(3, 1, &[2, 3]);
    history.final_read(3, &[]);
    let steps = history.page().steps();
    assert_eq!(steps[2], "Elected broker 3 from the ISR (epoch 1) to blame", "{steps:#?}");
}

#[test]
fn the_cut_that_held_followers_back_is_shown_however_many_faults_follow() {
    let mut history = History::new();
    history.add(json!({"type": "fault", "id": 9, "kind": "partition", "nodes": [1], "cut": "replication"}));
    history.add(json!({"type": "fault-effect", "id": 9}));
    history.write(ACKS_ONE, 10, 1, 0);
    (0..6).for_each(|id| history.fault(id, "pause", 1));
    history.leads(3, 1, &[2, 3]);
    history.add(json!({"type": "healed", "id": 9}));
    history.final_read(3, &[]);
    let page = history.page();
    assert_eq!(
        page.steps()[0],
        "Fault broker 1 cut off from other brokers until 0.021s, which held back followers 2 and 3"
    );
    assert!(page.first_example().contains("are left out"));
}

#[test]
fn a_late_end_that_no_fault_held_is_an_inference() {
    let mut history = History::new();
    let add = |history: &mut History, kind: &str, commit: bool| {
        history.add(json!({"type": kind, "client": ACKS_ALL, "commit": commit, "error": (kind == "client-error").then_some("<timeout>")}));
    };
    ["txn-begin", "txn-ending", "client-error", "txn-ended", "txn-begin"]
        .iter()
        .for_each(|kind| add(&mut history, kind, false));
    history.write(ACKS_ALL, 10, 1, 0);
    history.write(ACKS_ALL, 11, 1, 2);
    ["txn-ending", "txn-ended"].iter().for_each(|kind| add(&mut history, kind, true));
    for (offset, value, commit) in [(0, 10, false), (2, 11, true)] {
        history.add(json!({"type": "final-read", "node": 1, "partition": 0, "epoch": 0, "records": [[offset, value]]}));
        history.add(json!({"type": "final-txn-batch", "partition": 0, "producer": 7, "first": offset, "last": offset}));
        history.add(json!({"type": "final-marker", "partition": 0, "producer": 7, "offset": offset + 1, "commit": commit}));
    }
    history.add(
        json!({"type": "final-read-done", "node": 1, "partition": 0, "leader": true, "start": 0, "end": 4}),
    );
    assert_eq!(
        history.page().steps(),
        [
            "Earlier txn producer 2 asked to abort an earlier transaction",
            "Retry cause during that abort: &lt;timeout&gt;",
            "Answered that abort was acknowledged",
            "Began producer 2 began this transaction",
            "Late request a copy of that abort may have arrived at any time from here on inferred",
            "Sent by producer 2 to partition 0 with acks=all",
            "Acknowledged by broker 1 at offset 0",
            "Also sent record 11 to partition 0, in the same transaction",
            "Ending producer 2 asked to commit its transaction",
            "Ended the coordinator acknowledged the request",
            "Final read in partition 0, record 10 is aborted by the marker at offset 1",
            "Final read in partition 0, record 11 is committed by the marker at offset 3",
            "Final read record 10 is at offset 0 on broker 1",
        ]
    );
}

#[test]
fn what_a_scenario_file_says_stays_text() {
    let (header, entries) = stored();
    let bug = Some(PlantedBug { name: "<i>".to_owned(), summary: None });
    let page = Setup { description: Some("<u>".to_owned()), bug }.result_page(&check(&header, &entries));
    assert!(page.contains("<code>&lt;i&gt;</code>") && page.contains("<dd>&lt;u&gt;</dd>"));
    assert!(!page.contains("<i>") && !page.contains("<u>"));
}
