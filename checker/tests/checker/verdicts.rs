use highwater_checker::{Checker, Verdict};
use highwater_history::Guarantee::Committed;
use highwater_history::{Acks, Entry, Event, FaultKind, Outcome};

use crate::story::{NOTHING, Story};

pub fn sound_run(meanwhile: impl FnOnce(&mut Story)) -> Story {
    let mut story = Story::new();
    let value = story.write(Acks::All, 1, 0);
    story.read(1, 0, 0, value);
    story.high_watermark(1, 0, 1);
    meanwhile(&mut story);
    story.ends_with(&[(0, value)]);
    story
}

pub fn doubt(story: &Story) -> String {
    let result = story.check(Committed);
    assert_eq!(result.verdict, Verdict::Inconclusive);
    result.inconclusive.join("; ")
}

#[test]
fn a_sound_run_passes_with_everything_checked() {
    let result = sound_run(|_| {}).check(Committed);
    assert_eq!((result.verdict, result.not_checked.len(), result.findings.len()), (Verdict::Pass, 0, 0));
    assert_eq!((result.counts.sent, result.counts.acknowledged, result.counts.consumed), (1, 1, 1));
}

#[test]
fn a_run_in_which_nothing_was_acknowledged_proves_nothing() {
    let mut story = Story::new();
    story.ends_with(&[]);
    assert_eq!(doubt(&story), "nothing was acknowledged");
    assert!(story.check(Committed).not_checked[0].contains("no consumer"));
}

#[test]
fn nor_does_one_whose_faults_did_not_take_effect() {
    let unconfirmed = |story: &mut Story| {
        story.begin_fault(FaultKind::Partition, 1);
        story.entries.pop();
    };
    let mut story = sound_run(unconfirmed);
    story.header.faults = vec![FaultKind::Partition];
    assert_eq!(doubt(&story), "no fault took effect");
}

#[test]
fn an_idle_fault_is_a_gap_if_it_was_a_default_and_a_doubt_if_it_was_named() {
    let mut story = sound_run(|story| story.restart(FaultKind::Kill, 2));
    story.header.faults = vec![FaultKind::Kill, FaultKind::Pause];
    let result = story.check(Committed);
    assert_eq!(
        (result.verdict, &*result.not_checked[0]),
        (Verdict::Pass, "pause: no such fault took effect")
    );
    story.header.faults_required = true;
    assert_eq!(doubt(&story), "no pause fault took effect");
}

#[test]
fn each_fault_of_a_scenario_must_take_effect() {
    let mut story = sound_run(|story| {
        story.begin_fault(FaultKind::Partition, 1);
        story.begin_fault(FaultKind::Partition, 2);
        story.entries.pop();
    });
    assert_eq!(story.check(Committed).verdict, Verdict::Pass);
    story.header.scenario = Some("scripted".to_owned());
    assert_eq!(doubt(&story), "the scenario's partition fault on nodes [2] had no effect");
}

#[test]
fn acks_and_partitions_that_got_nothing_through_are_gaps() {
    let story = sound_run(|story| {
        story.header.topic.partitions = 3;
        story.send(Acks::Leader);
    });
    let gaps =
        ["acks=1: nothing was acknowledged under it", "2 of 3 partitions: nothing was acknowledged there"];
    assert_eq!(story.check(Committed).not_checked, gaps);
}

#[test]
fn setbacks_make_a_run_inconclusive() {
    let step = Event::StepFailed { step: "step 2".to_owned(), problem: "timed out".to_owned() };
    assert_eq!(doubt(&sound_run(|story| story.push(step))), "step 2: timed out");
    let failure = Event::HarnessError { error: "disk full".to_owned() };
    assert!(doubt(&sound_run(|story| story.push(failure))).contains("disk full"));
    let unread = sound_run(|story| story.header.topic.partitions = 2);
    assert!(doubt(&unread).contains("1 of 2 partitions"));
}

#[test]
fn no_recovery_is_a_violation_only_in_the_simulator() {
    let mut story = sound_run(|story| story.push(Event::NoRecovery { problem: "no leader".to_owned() }));
    assert!(doubt(&story).contains("no leader"));
    story.header.target.simulated = true;
    assert_eq!(story.findings(Committed), ["violation 1 no-recovery"]);
}

#[test]
fn an_exit_is_a_crash_unless_a_fault_since_the_last_recovery_explains_it() {
    for (registration_timeout, fault, expected) in [
        (true, true, &NOTHING[..]),
        (true, false, &["violation 1 broker-crash"]),
        (false, true, &["violation 1 broker-crash"]),
    ] {
        let story = sound_run(|story| {
            if fault {
                let id = story.begin_fault(FaultKind::Pause, 101);
                story.push(Event::Healed { id });
            }
            story.push(Event::Exited {
                node: 2,
                status: "exit code 1".to_owned(),
                registration_timeout,
                log: String::new(),
            });
        });
        assert_eq!(story.findings(Committed), expected);
    }
}

#[test]
fn brokers_that_die_of_lost_metadata_are_its_echo() {
    let story = sound_run(|story| {
        story.push(Event::MetadataLost { node: 101, committed: 215, log_end: 214 });
        story.push(Event::Exited {
            node: 2,
            status: "exit code 1".to_owned(),
            registration_timeout: false,
            log: String::new(),
        });
    });
    assert_eq!(story.findings(Committed), ["violation 1 lost-metadata +broker-crash"]);
}

#[test]
fn a_history_that_contradicts_its_format_is_refused() {
    let report = |value| Event::Sent { value, outcome: Outcome::Ok, offset: None, broker: None, error: None };
    for (event, cause) in [
        (Event::send(50, 0, 2), "client 50"),
        (Event::send(0, 0, 1), "sent twice"),
        (Event::send(0, 1, 2), "partition 1 does not exist"),
        (report(1), "value 1"),
        (report(2), "value 2"),
        (Event::Healed { id: 4 }, "fault 4"),
    ] {
        let story = sound_run(|_| {});
        let mut checker = Checker::new(story.header);
        story.entries.iter().for_each(|entry| checker.push(entry).unwrap());
        let error = checker.push(&Entry { t: 1000, event }).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_truncation_is_counted_even_if_the_log_has_grown_again_by_the_next_probe() {
    let truncations = |old_end, fault| {
        let mut story = Story::new();
        let kept = story.write(Acks::All, 1, 0);
        story.log_end(1, 0, old_end);
        story.restart(fault, 1);
        story.leads(2, 1, &[2, 3]);
        let later = [1, 2, 3].map(|offset| (1, story.write(Acks::All, 2, offset)));
        story.log_end(1, 1, 4);
        story.ends_with(&[&[(0, kept)][..], &later].concat());
        story.check(Committed).counts.truncations
    };
    assert_eq!(truncations(3, FaultKind::Kill), 1);
    assert_eq!(truncations(1, FaultKind::Kill), 0);
    assert_eq!(truncations(3, FaultKind::PowerLoss), 0, "the power loss may have taken the tail");
}
