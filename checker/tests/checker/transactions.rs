use highwater_checker::Verdict;
use highwater_history::Guarantee::{Committed, Kafka};
use highwater_history::*;

use crate::story::{CONSUMER, NOTHING, Story, leaderless};

const WRITER: ClientId = Acks::All as ClientId;
const PRODUCER_ID: i64 = 7;

#[derive(Clone, Copy)]
enum Stored {
    Plain(Value),
    InTxn(Value),
    Commit,
    Abort,
}
use Stored::*;

fn story() -> Story {
    let mut story = Story::new();
    story.push(Event::Consumer { client: CONSUMER, read_committed: true, group: None });
    story
}

fn begin(story: &mut Story) {
    story.push(Event::TxnBegin { client: WRITER, reader: None });
}

fn end(story: &mut Story, commit: bool, error: Option<&str>) {
    story.push(Event::TxnEnding { client: WRITER, commit });
    story.push(Event::TxnEnded { client: WRITER, error: error.map(str::to_owned) });
}

/// A whole transaction of one record.
fn transact(story: &mut Story, offset: Offset, commit: bool, of: Option<Value>) -> Value {
    begin(story);
    let value = story.write_shaped(offset, |send| {
        if let Event::Send { input, .. } = send {
            *input = of;
        }
    });
    end(story, commit, None);
    value
}

fn ends_with(story: &mut Story, log: &[Stored]) {
    let (partition, producer, mut records) = (0, PRODUCER_ID, Vec::new());
    for (offset, stored) in (0..).zip(log.iter().copied()) {
        match stored {
            Plain(value) => records.push((offset, value)),
            InTxn(value) => {
                records.push((offset, value));
                story.push(Event::FinalTxnBatch { partition, producer, first: offset, last: offset });
            }
            Commit | Abort => story.push(Event::FinalMarker {
                new_epoch: false,
                partition,
                producer,
                offset,
                commit: matches!(stored, Commit),
            }),
        }
    }
    story.ends_sparse(0..log.len() as Offset, &records);
}

#[test]
fn a_reader_may_pass_over_an_aborted_transaction_but_not_be_given_it() {
    for (reads_aborted, expected) in [(false, &[][..]), (true, &["violation 1 G1a"])] {
        let mut story = story();
        let (aborted, committed) =
            (transact(&mut story, 0, false, None), transact(&mut story, 2, true, None));
        if reads_aborted {
            story.read(1, 0, 0, aborted);
        }
        story.read(1, 0, 2, committed);
        ends_with(&mut story, &[InTxn(aborted), Abort, InTxn(committed), Commit]);
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn a_reader_may_not_pass_over_a_committed_transaction() {
    let mut story = story();
    let values = [0, 2].map(|offset| transact(&mut story, offset, true, None));
    story.read(1, 0, 2, values[1]);
    ends_with(&mut story, &[InTxn(values[0]), Commit, InTxn(values[1]), Commit]);
    assert_eq!(story.findings(Kafka), ["violation 1 poll-skip"]);
}

#[test]
fn a_record_may_be_read_once_its_commit_was_asked_for_and_no_sooner() {
    for (is_early, expected) in [(false, &[][..]), (true, &["violation 1 open-txn-read"])] {
        let mut story = story();
        begin(&mut story);
        let value = story.write(Acks::All, 1, 0);
        story.push(Event::TxnEnding { client: WRITER, commit: true });
        story.read(1, 0, 0, value);
        if is_early {
            let [.., ending, read] = &mut story.entries[..] else { unreachable!() };
            std::mem::swap(&mut ending.event, &mut read.event);
        }
        story.push(Event::TxnEnded { client: WRITER, error: None });
        ends_with(&mut story, &[InTxn(value), Commit]);
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn a_commit_without_an_answer_may_go_either_way_and_an_acknowledged_one_may_not() {
    for (error, marker, expected) in [
        (Some("timed out"), Commit, &[][..]),
        (Some("timed out"), Abort, &[]),
        (None, Abort, &["violation 1 lost-write"]),
    ] {
        let mut story = story();
        begin(&mut story);
        let value = story.write(Acks::All, 1, 0);
        end(&mut story, true, error);
        ends_with(&mut story, &[InTxn(value), marker]);
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn a_torn_transaction_is_kafkas_known_defect_only_after_an_end_that_may_have_been_repeated() {
    for (timed_out, guarantee, expected) in [
        (false, Kafka, "violation 1 torn-transaction"),
        (true, Kafka, "permitted 1 torn-transaction KAFKA-17754"),
        (true, Committed, "violation 1 torn-transaction KAFKA-17754"),
    ] {
        let mut story = story();
        let first = transact(&mut story, 0, false, None);
        if timed_out {
            story.push(Event::ClientError { client: WRITER, error: "timed out".to_owned() });
        }
        begin(&mut story);
        let halves = [2, 4].map(|offset| story.write(Acks::All, 1, offset));
        end(&mut story, true, None);
        ends_with(&mut story, &[InTxn(first), Abort, InTxn(halves[0]), Abort, InTxn(halves[1]), Commit]);
        assert_eq!(story.findings(guarantee), [expected]);

        for entry in &mut story.entries {
            if let Event::FinalMarker { new_epoch, .. } = &mut entry.event {
                *new_epoch = true;
            }
        }
        assert_eq!(story.findings(guarantee), ["violation 1 torn-transaction"], "under the second protocol");

        let levels = [("transaction.version".to_owned(), 2)].into();
        story.entries.last_mut().unwrap().event = Event::FeaturesOrdered { levels };
        story.push(Event::End { ending: highwater_history::Ending::Finished });
        assert_eq!(story.findings(guarantee), [expected], "with a producer from before the second protocol");
    }
}

#[test]
fn a_run_in_which_no_transaction_commits_proves_nothing() {
    let mut story = story();
    let value = transact(&mut story, 0, false, None);
    ends_with(&mut story, &[InTxn(value), Abort]);
    let result = story.check(Kafka);
    assert_eq!(result.verdict, Verdict::Inconclusive);
    assert!(result.inconclusive.contains(&"no transaction was committed".to_owned()));
}

/// Two inputs, and a transaction for each of these: the input that it transforms, and whether it commits.
fn transformed(attempts: &[(usize, bool)]) -> Vec<String> {
    let mut story = story();
    let inputs = [0, 1].map(|offset| story.write(Acks::Leader, 1, offset));
    let mut log = Vec::from(inputs.map(Plain));
    for (input, commit) in attempts {
        let output = transact(&mut story, log.len() as Offset, *commit, Some(inputs[*input]));
        log.extend([InTxn(output), if *commit { Commit } else { Abort }]);
    }
    ends_with(&mut story, &log);
    story.findings(Kafka)
}

#[test]
fn each_input_before_the_last_transformed_has_one_committed_output() {
    assert_eq!(transformed(&[(0, false), (0, true), (1, true)]), NOTHING);
    assert_eq!(transformed(&[(0, true), (1, false)]), NOTHING);
    assert_eq!(transformed(&[(0, true), (0, true), (1, true)]), ["violation 1 duplicate-output"]);
    assert_eq!(transformed(&[(0, false), (1, true)]), ["violation 1 missing-output"]);
}

#[test]
fn an_input_that_nobody_sent_is_a_phantom_however_often_it_is_transformed() {
    let (mut story, phantom) = (story(), 777);
    let [first, second] = [1, 3].map(|offset| transact(&mut story, offset, true, Some(phantom)));
    ends_with(&mut story, &[Plain(phantom), InTxn(first), Commit, InTxn(second), Commit]);
    assert_eq!(story.findings(Kafka), ["violation 1 phantom-read"]);
}

#[test]
fn a_member_that_a_deposed_leader_sends_back_to_the_start_explains_duplicate_outputs() {
    for (rejoins_first, guarantee, expected) in [
        (false, Kafka, "permitted 1 duplicate-output offset-reset"),
        (false, Committed, "violation 1 duplicate-output offset-reset"),
        (true, Kafka, "violation 1 duplicate-output"),
    ] {
        let (mut story, member) = (Story::new(), 20);
        story.push(Event::Consumer { client: member, read_committed: true, group: Some("g".to_owned()) });
        let input = story.write(Acks::Leader, 1, 0);
        let first = transact(&mut story, 1, true, Some(input));
        story.leads(2, 1, &[2, 3]);
        if rejoins_first {
            story.leads(2, 1, &[2, 3, 1]);
        }
        story.push(Event::Rebalanced { client: member, assigned: true, partitions: vec![0] });
        story.leads(2, 1, &[2, 3, 1]);
        let records = vec![(0, input)];
        story.push(Event::Poll { client: member, partition: 0, broker: Some(2), epoch: None, records });
        let second = transact(&mut story, 3, true, Some(input));
        ends_with(&mut story, &[Plain(input), InTxn(first), Commit, InTxn(second), Commit]);
        assert_eq!(story.findings(guarantee), [expected]);
    }
}

/// A new producer takes over the transactional id, and has its first record acknowledged at offset 0.
fn successor_writes(story: &mut Story) {
    let (client, value) = (30, 1000);
    story.push(Event::producer(client, Acks::All, true));
    story.push(Event::TxnBegin { client, reader: None });
    story.push(Event::send(client, 0, value));
    story.ack(value, 1, 0);
    story.push(Event::TxnEnding { client, commit: true });
    story.push(Event::TxnEnded { client, error: None });
}

/// Broker 1 loses power as the last member of the ISR, and leads again. `show` records each state.
fn last_replica_loses_power(story: &mut Story, show: impl Fn(&mut Story, PartitionState)) {
    let led = |epoch| PartitionState { leader: Some(1), ..leaderless(epoch, &[1]) };
    show(story, led(0));
    let fault = story.begin_fault(FaultKind::PowerLoss, 1);
    show(story, leaderless(1, &[1]));
    story.push(Event::Healed { id: fault });
    story.push(Event::Registered { node: 1 });
    show(story, led(2));
}

#[test]
fn a_write_taken_for_an_earlier_producers_is_excused_only_if_the_coordinator_lost_its_state() {
    let show =
        |story: &mut Story, state| story.push(Event::InternalState { of: Coordinated::Transactions, state });
    for (lost_state, expected) in
        [(false, "violation 1 lost-write unexplained"), (true, "permitted 1 lost-write unflushed-leader")]
    {
        let mut story = story();
        show(&mut story, PartitionState { leader: Some(1), ..leaderless(0, &[1, 2, 3]) });
        let first = transact(&mut story, 0, true, None);
        if lost_state {
            last_replica_loses_power(&mut story, show);
        }
        successor_writes(&mut story);
        ends_with(&mut story, &[InTxn(first), Commit]);
        assert_eq!(story.findings(Kafka), [format!("{expected} +inconsistent-offsets")]);
    }
}

#[test]
fn a_later_election_is_not_blamed_for_a_write_taken_for_an_earlier_producers() {
    let show =
        |story: &mut Story, state| story.push(Event::InternalState { of: Coordinated::Transactions, state });
    let mut story = story();
    show(&mut story, PartitionState { leader: Some(1), ..leaderless(0, &[1, 2, 3]) });
    let first = transact(&mut story, 0, true, None);
    last_replica_loses_power(&mut story, show);
    story.leads(1, 1, &[1, 2, 3]);
    successor_writes(&mut story);
    story.leads(2, 2, &[2, 3]);
    ends_with(&mut story, &[InTxn(first), Commit]);
    let findings = story.findings(Kafka);
    assert!(findings.len() == 1 && findings[0].starts_with("permitted 1 lost-write"), "{findings:?}");
}

#[test]
fn outputs_that_were_all_lost_are_not_taken_for_a_workload_that_never_ran() {
    for (was_read, verdict) in [(true, Verdict::Pass), (false, Verdict::Inconclusive)] {
        let mut story = story();
        let input = story.write(Acks::Leader, 1, 0);
        let output = transact(&mut story, 1, true, Some(input));
        if was_read {
            story.read(1, 0, 0, input);
            story.read(1, 0, 1, output);
        }
        last_replica_loses_power(&mut story, Story::state);
        ends_with(&mut story, &[]);
        let result = story.check(Kafka);
        assert_eq!(result.verdict, verdict, "{result:?}");
        assert_eq!(result.not_checked.iter().any(|gap| gap.ends_with("every output was lost")), was_read);
    }
}

#[test]
fn an_abort_that_a_reader_went_by_may_be_lost_afterwards() {
    let mut story = story();
    begin(&mut story);
    let passed_over = story.write(Acks::All, 1, 0);
    end(&mut story, true, Some("timed out"));
    let plain = story.write(Acks::Leader, 1, 1);
    story.read(1, 0, 1, plain);
    story.controller_current();
    last_replica_loses_power(&mut story, Story::state);
    ends_with(&mut story, &[InTxn(passed_over), Plain(plain), Commit]);
    assert_eq!(story.findings(Kafka), ["permitted 1 poll-skip unflushed-leader"]);
}

#[test]
fn a_marker_at_the_end_of_an_epoch_is_no_truncation() {
    let mut story = story();
    let value = transact(&mut story, 0, true, None);
    story.log_end(2, 0, 2);
    story.leads(2, 1, &[1, 2, 3]);
    story.log_end(2, 1, 2);
    ends_with(&mut story, &[InTxn(value), Commit]);
    assert_eq!(story.check(Kafka).counts.truncations, 0);
}

fn times_out(story: &mut Story) {
    story.push(Event::ClientError { client: WRITER, error: "timed out".to_owned() });
}

#[test]
fn each_stray_end_acts_on_one_transaction() {
    for (timeouts, expected) in [
        (1, &["violation 2 lost-write", "permitted 1 lost-write KAFKA-17754"][..]),
        (3, &["permitted 3 lost-write KAFKA-17754"]),
    ] {
        let mut story = story();
        let mut log = vec![InTxn(transact(&mut story, 0, false, None)), Abort];
        (0..timeouts).for_each(|_| times_out(&mut story));
        [2, 4, 6]
            .into_iter()
            .for_each(|offset| log.extend([InTxn(transact(&mut story, offset, true, None)), Abort]));
        ends_with(&mut story, &log);
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn a_stray_end_dies_with_its_broker_and_leaves_a_marker_of_its_own() {
    for (killed, has_marker, expected) in [
        (2, true, "permitted 1 G1a KAFKA-17754"),
        (1, true, "violation 1 G1a"),
        (2, false, "violation 1 G1a"),
    ] {
        let mut story = Story::new();
        story.coordinates(Coordinated::Transactions, 1, 0, &[1, 2, 3]);
        let first = transact(&mut story, 0, true, None);
        times_out(&mut story);
        story.restart(FaultKind::Kill, killed);
        let mut log = vec![InTxn(first), Commit, InTxn(transact(&mut story, 2, false, None))];
        log.extend(has_marker.then_some(Commit));
        log.extend([InTxn(transact(&mut story, log.len() as Offset, true, None)), Commit]);
        ends_with(&mut story, &log);
        assert_eq!(story.findings(Kafka), [expected]);
    }
}

#[test]
fn a_stray_end_explains_no_read_of_a_record_that_the_next_transaction_committed() {
    let mut story = story();
    let first = transact(&mut story, 0, true, None);
    story.read(1, 0, 0, first);
    times_out(&mut story);
    begin(&mut story);
    let abandoned = story.write_shaped(2, |_| {});
    let next = transact(&mut story, 3, true, None);
    story.read(1, 0, 2, abandoned);
    ends_with(&mut story, &[InTxn(first), Commit, InTxn(abandoned), InTxn(next), Commit]);
    assert_eq!(story.findings(Kafka), ["violation 1 G1a", "violation 1 open-txn-read"]);
}

/// Broker 2 is elected from outside the ISR, and all recover.
fn unclean_election(story: &mut Story, show: impl Fn(&mut Story, NodeId, Epoch, &[NodeId])) {
    story.header.topic.unclean_election = true;
    for (leader, epoch, isr) in [(1, 0, &[1][..]), (2, 1, &[2]), (2, 1, &[1, 2, 3])] {
        story.controller_current();
        show(story, leader, epoch, isr);
    }
    story.push(Event::Recovered);
}

/// The final log again, with the records from this offset on in epoch 1.
fn has_epoch_1_from(story: &mut Story, first: Offset) {
    let place =
        story.entries.iter().position(|entry| matches!(entry.event, Event::FinalRead { .. })).unwrap();
    let Event::FinalRead { records, .. } = &mut story.entries[place].event else { unreachable!() };
    let later = records.split_off(records.partition_point(|(offset, _)| *offset < first));
    story.push(Event::FinalRead { node: 1, partition: 0, epoch: Some(1), records: later });
}

#[test]
fn an_election_excuses_a_wrong_marker_only_of_a_transaction_that_it_can_have_cut() {
    for (wrong, is_excused) in [(0, false), (1, true), (2, false)] {
        let mut story = Story::new();
        let mut values = vec![transact(&mut story, 0, true, None), transact(&mut story, 2, true, None)];
        unclean_election(&mut story, Story::leads);
        values.extend([transact(&mut story, 4, true, None), transact(&mut story, 6, true, None)]);
        let each = (0..)
            .zip(values)
            .flat_map(|(place, value)| [InTxn(value), if place == wrong { Abort } else { Commit }]);
        ends_with(&mut story, &Vec::from_iter(each));
        has_epoch_1_from(&mut story, 4);
        let expected =
            if is_excused { "permitted 1 lost-write unclean-election" } else { "violation 1 lost-write" };
        assert_eq!(story.findings(Kafka), [expected], "transaction {wrong}");
    }
}

#[test]
fn a_coordinators_loss_excuses_a_wrong_marker_only_of_a_transaction_that_was_unfinished() {
    let show = |story: &mut Story, leader, epoch, isr: &[NodeId]| {
        story.coordinates(Coordinated::Transactions, leader, epoch, isr)
    };
    for (wrong, is_excused) in [(0, false), (1, true), (2, false)] {
        let mut story = Story::new();
        let mut values = vec![transact(&mut story, 0, true, None), transact(&mut story, 2, true, None)];
        unclean_election(&mut story, show);
        values.push(transact(&mut story, 4, true, None));
        let each = (0..)
            .zip(values)
            .flat_map(|(place, value)| [InTxn(value), if place == wrong { Abort } else { Commit }]);
        ends_with(&mut story, &Vec::from_iter(each));
        let expected =
            if is_excused { "permitted 1 lost-write unclean-election" } else { "violation 1 lost-write" };
        assert_eq!(story.findings(Kafka), [expected], "transaction {wrong}");
    }
}

#[test]
fn no_single_election_excuses_a_read_of_what_was_aborted_all_along() {
    let of_coordinator = |story: &mut Story, leader, epoch, isr: &[NodeId]| {
        story.coordinates(Coordinated::Transactions, leader, epoch, isr)
    };
    for (is_of_coordinator, reads_first) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut story = story();
        of_coordinator(&mut story, 1, 0, &[1, 2, 3]);
        let aborted = transact(&mut story, 0, false, None);
        if reads_first {
            story.read(1, 0, 0, aborted);
        }
        unclean_election(&mut story, if is_of_coordinator { of_coordinator } else { Story::leads });
        if !reads_first {
            story.read(2, 0, 0, aborted);
        }
        let next = transact(&mut story, 2, true, None);
        ends_with(&mut story, &[InTxn(aborted), Abort, InTxn(next), Commit]);
        if !is_of_coordinator {
            has_epoch_1_from(&mut story, 2);
        }
        assert_eq!(story.findings(Kafka), ["violation 1 G1a"], "{is_of_coordinator} {reads_first}");
    }
}

#[test]
fn an_election_that_took_an_abort_marker_excuses_the_reads_after_it() {
    const WRONG_MARKER: &str = "permitted 1 G1a unclean-election";
    for (reads_first, expected) in
        [(false, &[WRONG_MARKER][..]), (true, &["violation 1 open-txn-read", WRONG_MARKER])]
    {
        let mut story = story();
        begin(&mut story);
        let aborted = story.write(Acks::All, 1, 0);
        if reads_first {
            story.read(1, 0, 0, aborted);
        }
        end(&mut story, false, None);
        unclean_election(&mut story, Story::leads);
        let next = transact(&mut story, 1, true, None);
        if !reads_first {
            story.read(2, 0, 0, aborted);
        }
        ends_with(&mut story, &[InTxn(aborted), InTxn(next), Commit]);
        has_epoch_1_from(&mut story, 1);
        assert_eq!(story.findings(Kafka), expected);
    }
}

#[test]
fn a_coordinators_loss_does_not_explain_a_marker_that_was_there_before_it() {
    for (is_followed, expected) in
        [(false, "permitted 1 lost-write unclean-election"), (true, "violation 1 lost-write")]
    {
        let mut story = Story::new();
        let mut log = vec![InTxn(transact(&mut story, 0, true, None)), Abort];
        log.extend(is_followed.then(|| Plain(story.write(Acks::Leader, 1, 2))));
        unclean_election(&mut story, |story, leader, epoch, isr| {
            story.coordinates(Coordinated::Transactions, leader, epoch, isr)
        });
        ends_with(&mut story, &log);
        assert_eq!(story.findings(Kafka), [expected]);
    }
}

#[test]
fn a_cut_explains_no_marker_of_another_partition() {
    for (commits_other, expected) in
        [(true, "permitted 1 torn-transaction unclean-election"), (false, "violation 1 torn-transaction")]
    {
        let mut story = Story::new();
        story.header.topic.partitions = 2;
        story.state(PartitionState { partition: 1, leader: Some(1), ..leaderless(0, &[1, 2, 3]) });
        story.coordinates(Coordinated::Transactions, 1, 0, &[1, 2, 3]);
        begin(&mut story);
        let (value, partition, producer) = (story.write(Acks::All, 1, 0), 1, PRODUCER_ID);
        let other = story.write_shaped(0, |send| {
            if let Event::Send { partition, .. } = send {
                *partition = 1;
            }
        });
        end(&mut story, true, None);
        unclean_election(&mut story, Story::leads);
        story.push(Event::FinalTxnBatch { partition, producer, first: 0, last: 0 });
        story.push(Event::FinalMarker {
            partition,
            producer,
            offset: 1,
            commit: commits_other,
            new_epoch: false,
        });
        story.push(Event::FinalRead { node: 1, partition, epoch: Some(0), records: vec![(0, other)] });
        story.push(Event::FinalReadDone { node: 1, partition, leader: true, start: 0, end: 2 });
        ends_with(&mut story, &[InTxn(value), if commits_other { Abort } else { Commit }]);
        assert_eq!(story.findings(Kafka), [expected]);
    }
}

#[test]
fn a_stray_end_does_not_reach_a_coordinator_that_it_was_never_sent_to() {
    let mut story = Story::new();
    story.coordinates(Coordinated::Transactions, 1, 0, &[1, 2, 3]);
    let first = transact(&mut story, 0, false, None);
    times_out(&mut story);
    story.restart(FaultKind::Kill, 1);
    story.controller_current();
    story.coordinates(Coordinated::Transactions, 2, 1, &[1, 2, 3]);
    let second = transact(&mut story, 2, true, None);
    ends_with(&mut story, &[InTxn(first), Abort, InTxn(second), Abort]);
    assert_eq!(story.findings(Kafka), ["violation 1 lost-write"]);
}

#[test]
fn stray_offsets_bring_back_only_the_inputs_after_them() {
    let mut story = Story::new();
    let inputs = [0, 1, 2].map(|offset| story.write(Acks::Leader, 1, offset));
    let mut log = Vec::from(inputs.map(Plain));
    for (turn, input) in inputs.iter().chain(&inputs).enumerate() {
        log.extend([InTxn(transact(&mut story, log.len() as Offset, true, Some(*input))), Commit]);
        if turn == 1 {
            times_out(&mut story);
        }
    }
    ends_with(&mut story, &log);
    assert_eq!(
        story.findings(Kafka),
        ["violation 2 duplicate-output", "permitted 1 duplicate-output KAFKA-17754"]
    );
}
