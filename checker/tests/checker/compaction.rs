//! Broker 1 leads a compacted topic whose delete.retention.ms is a second, and broker 3 may fall behind.

use highwater_history::Guarantee::{Committed, Kafka};
use highwater_history::*;

use crate::story::{CONSUMER, NOTHING, Story};

const WRITER: ClientId = Acks::All as ClientId;

fn story() -> Story {
    let mut story = Story::new();
    let (name, delete_retention_ms) = ("t".to_owned(), Some(1000));
    story.push(Event::Subtopic(Subtopic {
        name,
        partitions: 1,
        compacted: true,
        delete_retention_ms,
        ..Subtopic::default()
    }));
    story.push(Event::Consumer { client: CONSUMER, read_committed: true, group: None });
    story
}

/// A negative key stands for its tombstone.
fn write(story: &mut Story, offset: Offset, signed: i32) -> ReadRecord {
    let value = story.write_shaped(offset, |send| {
        if let Event::Send { key, tombstone, .. } = send {
            (*key, *tombstone) = (Some(signed.unsigned_abs()), signed < 0);
        }
    });
    (offset, value)
}

fn end(story: &mut Story, commit: bool) {
    story.push(Event::TxnEnding { client: WRITER, commit });
    story.push(Event::TxnEnded { client: WRITER, error: None });
}

/// Its marker is at the next offset.
fn transact(story: &mut Story, offset: Offset, key: i32, commit: bool) -> ReadRecord {
    story.push(Event::TxnBegin { client: WRITER, reader: None });
    let record = write(story, offset, key);
    end(story, commit);
    record
}

fn set_isr(story: &mut Story, isr: &[NodeId]) {
    story.controller_current();
    story.leads(1, 0, isr);
    story.controller_current();
}

fn holds(story: &mut Story, node: NodeId, records: &[ReadRecord], end: Offset) {
    story.push(Event::FinalRead { node, partition: 0, epoch: Some(0), records: records.to_vec() });
    story.push(Event::FinalReadDone { node, partition: 0, leader: node == 1, start: 0, end });
}

fn leader_has_committed(story: &mut Story, records: &[ReadRecord], end: Offset) {
    for &(offset, _) in records {
        story.push(Event::FinalTxnBatch { partition: 0, producer: 7, first: offset, last: offset });
        story.push(Event::FinalMarker {
            partition: 0,
            producer: 7,
            offset: offset + 1,
            commit: true,
            new_epoch: false,
        });
    }
    holds(story, 1, records, end);
}

fn gives(story: &mut Story, node: NodeId, records: &[ReadRecord], stable: Offset, end: Offset) {
    story.push(Event::CommittedReadsBegin);
    story.push(Event::CommittedRead { node, partition: 0, start: 0, end: stable, records: records.to_vec() });
    story.push(Event::LastStable { node, partition: 0, offset: stable, end });
}

/// How broker 3 fares around the write of a tombstone or a marker.
#[derive(Clone, Copy, Debug)]
enum Absence {
    Never,
    AwayFor(u64),
    /// For long enough, but only once it had that write.
    Later,
    /// The same, but by a power loss, which can take the write from it again.
    LaterWithoutPower,
    OfAnother,
}
use Absence::*;

const ABSENCES: [(Absence, bool); 6] = [
    (AwayFor(1000), true),
    (LaterWithoutPower, true),
    (AwayFor(500), false),
    (Never, false),
    (Later, false),
    (OfAnother, false),
];

fn around<T>(story: &mut Story, absence: Absence, write: impl FnOnce(&mut Story) -> T) -> T {
    match absence {
        AwayFor(_) => set_isr(story, &[1, 2]),
        OfAnother => set_isr(story, &[1, 3]),
        _ => {}
    }
    let written = write(story);
    if let LaterWithoutPower = absence {
        story.restart(FaultKind::PowerLoss, 3);
    }
    if let Later | LaterWithoutPower = absence {
        set_isr(story, &[1, 2]);
    }
    story.pass_millis(if let AwayFor(millis) = absence { millis } else { 1000 });
    set_isr(story, &[1, 2, 3]);
    story.push(Event::Recovered);
    story.pass_millis(1000);
    written
}

/// Kafka's known defect is permitted only under its own guarantee, and anything else under none.
fn assert_named(story: &Story, (absence, is_known): (Absence, bool), kind: &str, cause: &str) {
    let (known, unknown) = (format!("1 {kind} {cause}"), format!("1 {kind}"));
    let (under_kafka, finding) = if is_known { ("permitted", known) } else { ("violation", unknown) };
    assert_eq!(story.findings(Kafka), [format!("{under_kafka} {finding}")], "{absence:?}");
    assert_eq!(story.findings(Committed), [format!("violation {finding}")], "{absence:?}");
}

#[test]
fn a_deleted_key_that_comes_back_is_kafkas_known_defect_only_if_that_replica_can_have_missed_the_tombstone() {
    for case in ABSENCES {
        let mut story = story();
        let value = write(&mut story, 0, 1);
        let [_, last] = around(&mut story, case.0, |story| [write(story, 1, -1), write(story, 2, 2)]);
        holds(&mut story, 1, &[last], 3);
        holds(&mut story, 3, &[value, last], 3);
        assert_named(&story, case, "resurrected-key", "missed-tombstone");
    }
}

#[test]
fn a_key_that_was_written_again_has_not_come_back() {
    let mut story = story();
    let [value, _, again] = [(0, 1), (1, -1), (2, 1)].map(|(offset, key)| write(&mut story, offset, key));
    story.pass_millis(1000);
    holds(&mut story, 1, &[again], 3);
    holds(&mut story, 3, &[value, again], 3);
    assert_eq!(story.findings(Committed), NOTHING);
}

/// A transaction is aborted and the next commits. The leader has compacted the first away, and broker 3 has not.
fn after_an_abort(absence: Absence) -> (Story, [ReadRecord; 2]) {
    let mut story = story();
    story.push(Event::TxnBegin { client: WRITER, reader: None });
    let aborted = write(&mut story, 0, 1);
    let committed = around(&mut story, absence, |story| {
        end(story, false);
        transact(story, 2, 2, true)
    });
    leader_has_committed(&mut story, &[committed], 4);
    holds(&mut story, 3, &[aborted, committed], 4);
    (story, [aborted, committed])
}

#[test]
fn a_replica_may_still_hold_aborted_records_but_not_give_them() {
    let (mut story, [_, committed]) = after_an_abort(AwayFor(1000));
    gives(&mut story, 3, &[committed], 4, 4);
    assert_eq!(story.findings(Committed), NOTHING);
    for case in ABSENCES {
        let (mut story, both) = after_an_abort(case.0);
        gives(&mut story, 3, &both, 4, 4);
        assert_named(&story, case, "G1a", "missed-marker");
    }
}

#[test]
fn a_replica_whose_last_stable_offset_stays_behind_has_a_hanging_transaction() {
    for case in ABSENCES {
        let (mut story, _) = after_an_abort(case.0);
        gives(&mut story, 3, &[], 0, 4);
        assert_named(&story, case, "hanging-transaction", "missed-marker");
    }
}

#[test]
fn a_transaction_that_is_open_on_the_leader_too_freezes_no_replica() {
    let mut story = story();
    story.push(Event::TxnBegin { client: WRITER, reader: None });
    let open = write(&mut story, 0, 1);
    story.push(Event::FinalTxnBatch { partition: 0, producer: 7, first: 0, last: 0 });
    holds(&mut story, 1, &[open], 1);
    gives(&mut story, 3, &[], 0, 1);
    assert_eq!(story.findings(Committed), NOTHING);
}

#[test]
fn a_replica_may_hide_a_committed_record_only_if_a_committed_one_replaced_it() {
    for (key, commit, expected) in [
        (1, true, &[][..]),
        (2, true, &["violation 1 replica-divergence"]),
        (1, false, &["violation 1 replica-divergence"]),
    ] {
        let mut story = story();
        let both = [transact(&mut story, 0, 1, true), transact(&mut story, 2, key, commit)];
        let committed = &both[..1 + usize::from(commit)];
        leader_has_committed(&mut story, committed, 4);
        gives(&mut story, 3, &committed[1..], 4, 4);
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn an_aborted_record_does_not_replace_a_committed_one() {
    for (commit, expected) in [(true, &[][..]), (false, &["violation 1 lost-write"])] {
        let mut story = story();
        let [_, second] = [transact(&mut story, 0, 1, true), transact(&mut story, 2, 1, commit)];
        leader_has_committed(&mut story, &[second][..usize::from(commit)], 4);
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn a_late_abort_is_still_named_once_compaction_has_removed_what_it_aborted() {
    for (has_retried, expected) in
        [(true, "permitted 1 lost-write KAFKA-17754"), (false, "violation 1 lost-write")]
    {
        let mut story = story();
        story.push(Event::TxnBegin { client: WRITER, reader: None });
        write(&mut story, 0, 1);
        story.push(Event::TxnEnding { client: WRITER, commit: false });
        if has_retried {
            story.push(Event::ClientError { client: WRITER, error: "timed out".to_owned() });
        }
        story.push(Event::TxnEnded { client: WRITER, error: None });
        transact(&mut story, 2, 2, true);
        leader_has_committed(&mut story, &[], 4);
        assert_eq!(story.findings(Kafka), [expected]);
    }
}

#[test]
fn the_elections_of_the_last_read_excuse_nothing() {
    let mut story = Story::new();
    let [kept, _] = [0, 1].map(|offset| story.write(Acks::Leader, 1, offset));
    story.stored(1, true, &[(0, kept)]);
    story.push(Event::CommittedReadsBegin);
    story.leads(2, 1, &[1, 2, 3]);
    assert_eq!(story.findings(Kafka), ["violation 1 lost-write unexplained"]);
}

#[test]
fn a_missed_marker_explains_no_read_from_before_it_could_be_removed() {
    let mut story = story();
    story.push(Event::TxnBegin { client: WRITER, reader: None });
    let aborted = write(&mut story, 0, 1);
    let committed = around(&mut story, AwayFor(1000), |story| {
        end(story, false);
        story.read(1, 0, 0, aborted.1);
        transact(story, 2, 2, true)
    });
    leader_has_committed(&mut story, &[committed], 4);
    assert_eq!(story.findings(Kafka), ["violation 1 G1a"]);
}

#[test]
fn a_replica_that_was_removed_before_it_caught_up_explains_nothing() {
    let mut story = story();
    for replicas in [vec![1, 2, 3, 4], vec![1, 2, 3]] {
        story.state(PartitionState { leader: Some(1), replicas, ..crate::story::leaderless(0, &[1, 2, 3]) });
    }
    let (aborted, committed) = (transact(&mut story, 0, 1, false), transact(&mut story, 2, 2, true));
    story.pass_millis(2000);
    story.read(1, 0, 0, aborted.1);
    leader_has_committed(&mut story, &[committed], 4);
    assert_eq!(story.findings(Kafka), ["violation 1 G1a"]);
}

#[test]
fn a_leader_may_be_fenced_while_each_replica_is_read() {
    let (mut story, [_, committed]) = after_an_abort(Never);
    gives(&mut story, 3, &[committed], 4, 4);
    story.leads(2, 1, &[2, 3]);
    story.push(Event::Fenced { node: 1, fenced: true });
    assert_eq!(story.findings(Committed), NOTHING);
}
