//! Who is at fault, and whether a finding has one event behind it or several.

use highwater_checker::{Blame, Finding};
use highwater_history::Guarantee::Committed;
use highwater_history::*;

use crate::story::Story;

fn first_finding(story: &Story) -> Finding {
    story.check(Committed).findings.remove(0)
}

fn idempotent() -> Story {
    let mut story = Story::new();
    story.push(Event::producer(Acks::All as ClientId, Acks::All, true));
    story
}

#[test]
fn a_lost_record_is_the_brokers_fault_only_if_it_really_had_it() {
    for (was_read, simulated, blame) in
        [(false, false, Blame::Unknown), (true, false, Blame::Broker), (false, true, Blame::Broker)]
    {
        let mut story = idempotent();
        story.header.target.simulated = simulated;
        let [kept, lost] = [0, 0].map(|offset| story.write(Acks::All, 1, offset));
        if was_read {
            story.read(1, 0, 0, lost);
        }
        // An election that has nothing to do with it.
        story.leads(2, 1, &[2, 3]);
        story.ends_with(&[(0, kept)]);
        let finding = first_finding(&story);
        assert_eq!(finding.blame, blame);
        assert_eq!(
            finding.explanation.contains("defect in the broker"),
            blame == Blame::Broker,
            "{}",
            finding.explanation
        );
    }
}

#[test]
fn a_duplicate_is_the_brokers_fault_only_if_the_log_repeats_a_sequence_number() {
    for (repeats, blame) in [(false, Blame::Unknown), (true, Blame::Broker)] {
        let mut story = idempotent();
        let twice = story.write(Acks::All, 1, 1);
        if repeats {
            story.push(Event::FinalSequenceRepeat { partition: 0, offset: 1 });
        }
        story.ends_with(&[(0, twice), (0, twice)]);
        assert_eq!(first_finding(&story).blame, blame);
    }
}

#[test]
fn losses_by_design_are_the_settings_fault_and_say_how_many_events_took_them() {
    for elections in [1, 3] {
        let mut story = Story::new();
        story.header.topic.unclean_election = true;
        let mut log = Vec::new();
        for epoch in 0..elections {
            let [leader, next] = [epoch, epoch + 1].map(|it| it % 3 + 1);
            story.leads(leader, epoch, &[leader]);
            log.push((epoch, story.write(Acks::All, leader, epoch.into())));
            story.write(Acks::All, leader, Offset::from(epoch) + 1);
            story.controller_current();
            story.leads(next, epoch + 1, &[next]);
        }
        story.ends_with(&log);
        let finding = first_finding(&story);
        assert_eq!((finding.blame, finding.events), (Blame::Settings, (elections > 1).then_some(3)));
        assert_eq!(
            finding.explanation.contains("happened 3 times"),
            elections > 1,
            "{}",
            finding.explanation
        );
        assert_eq!(story.check(Committed).counts.lossy_elections, elections as u64);
    }
}

#[test]
fn a_power_loss_is_the_cause_where_a_broker_gave_out_an_offset_again_after_it() {
    for (fault, expected) in [(FaultKind::PowerLoss, "unflushed-leader"), (FaultKind::Kill, "unexplained")] {
        let mut story = Story::new();
        story.header.target.replication = Replication::Other;
        let kept = story.write(Acks::All, 1, 0);
        story.restart(fault, 1);
        story.write(Acks::All, 1, 0);
        story.ends_with(&[(0, kept)]);
        let findings = story.findings(Guarantee::Kafka);
        assert!(findings[0].starts_with(&format!("violation 1 lost-write {expected}")), "{findings:?}");
    }
}
