use highwater_checker::Verdict;
use highwater_history::Expectation::{AtLeastOnce, ExactlyOnce};
use highwater_history::Guarantee::Committed;
use highwater_history::*;

use crate::story::Story;

fn service(expect: Expectation, input: bool, output: bool) -> Story {
    let mut story = Story::new();
    let (input, output) = (input.then(|| "in".to_owned()), output.then(|| "out".to_owned()));
    story.push(Event::App { expect, input, output, timeout_ms: None });
    story.push(Event::AppStarted);
    story
}

fn confirm(story: &mut Story, ids: &[impl ToString]) {
    story.push(Event::AppConfirmed { ids: ids.iter().map(ToString::to_string).collect() });
}

fn outputs(story: &mut Story, partition: Partition, ids: &[impl ToString], open: bool) {
    let records = (0..).zip(ids.iter().map(ToString::to_string)).collect();
    story.push(Event::FinalOutputs { partition, records, open });
}

#[test]
fn an_input_is_missing_only_once_a_later_process_has_got_past_it_and_fallen_idle() {
    for (restarts, gets_past, falls_idle, verdict) in [
        (true, true, true, Verdict::Violation),
        (false, true, true, Verdict::Inconclusive),
        (true, false, true, Verdict::Inconclusive),
        (true, true, false, Verdict::Inconclusive),
    ] {
        let mut story = service(AtLeastOnce, true, false);
        let before_it_worked = story.write(Acks::All, 1, 0);
        story.push(Event::AppReady);
        let skipped = story.write(Acks::All, 1, 1);
        restarts.then(|| story.push(Event::AppStarted));
        let later = story.write(Acks::All, 1, 2);
        gets_past.then(|| confirm(&mut story, &[later]));
        falls_idle.then(|| story.push(Event::AppIdle));
        story.ends_with(&[(0, before_it_worked), (0, skipped), (0, later)]);
        let result = story.check(Committed);
        assert_eq!(result.verdict, verdict);
        assert_eq!(
            result.app.unwrap().missing,
            Vec::from_iter((verdict == Verdict::Violation).then(|| skipped.to_string()))
        );
    }
}

#[test]
fn a_repeated_output_is_a_violation_only_if_exactly_once_is_expected() {
    for (expect, finding) in
        [(AtLeastOnce, "permitted 1 duplicate-output"), (ExactlyOnce, "violation 1 duplicate-output")]
    {
        let mut story = service(expect, true, true);
        story.header.topic.partitions = 2;
        story.push(Event::AppReady);
        let [once, twice] = [0, 1].map(|offset| story.write(Acks::All, 1, offset));
        outputs(&mut story, 1, &[twice, once, twice], false);
        story.push(Event::FinalReadDone { node: 1, partition: 1, leader: true, start: 0, end: 3 });
        story.ends_with(&[(0, once), (0, twice)]);
        assert_eq!(story.findings(Committed), [finding]);
        assert_eq!(story.check(Committed).app.unwrap().duplicated, [twice.to_string()]);
    }
}

#[test]
fn what_a_producer_has_confirmed_must_be_stored() {
    for (is_stored, is_open, is_read, verdict) in [
        (true, false, true, Verdict::Pass),
        (true, true, true, Verdict::Pass),
        (false, false, true, Verdict::Violation),
        (false, false, false, Verdict::Inconclusive),
    ] {
        let mut story = service(AtLeastOnce, false, true);
        story.push(Event::AppReady);
        confirm(&mut story, &["a"]);
        outputs(&mut story, 0, &[if is_stored { "a" } else { "never confirmed" }], is_open);
        is_read.then(|| story.stored(1, true, &[]));
        story.push(Event::End { ending: Ending::Finished });
        assert_eq!(story.check(Committed).verdict, verdict);
    }
}

#[test]
fn a_service_that_was_owed_nothing_does_not_pass() {
    let mut story = service(AtLeastOnce, true, false);
    let early = story.write(Acks::All, 1, 0);
    story.ends_with(&[(0, early)]);
    assert_eq!(story.check(Committed).inconclusive, ["no id was checked"]);
}

#[test]
fn a_producer_that_has_stalled_or_uses_an_id_again_does_not_pass() {
    for (after_the_fault, doubt) in [(&[][..], "stopped confirming"), (&["a"], "must be unique")] {
        let mut story = service(AtLeastOnce, false, true);
        story.push(Event::AppReady);
        confirm(&mut story, &["a"]);
        story.restart(FaultKind::Kill, 2);
        after_the_fault.iter().for_each(|id| confirm(&mut story, &[id]));
        outputs(&mut story, 0, &["a"], false);
        story.ends_with(&[]);
        let result = story.check(Committed);
        assert!(
            result.verdict == Verdict::Inconclusive && result.inconclusive[0].contains(doubt),
            "{result:?}"
        );
    }
}
