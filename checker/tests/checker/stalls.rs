//! Something that stands still is stuck only once its controls have succeeded for long enough.

use highwater_checker::Verdict;
use highwater_history::Guarantee::{Committed, Kafka};
use highwater_history::{Acks, Coordinated, Event, FaultKind, LogName, Offset, Suspect};

use crate::story::{CONSUMER, NOTHING, Story};
use crate::verdicts::{doubt, sound_run};

const REPLICA: Suspect = Suspect::Replica { log: LogName { of: None, partition: 0 }, node: 3 };
const PATIENCE_SECONDS: u64 = 10;

impl Story {
    fn looks_at(&mut self, what: &Suspect, offset: Offset) {
        let (problem, patience_ms) = ("it says no".to_owned(), PATIENCE_SECONDS * 1_000);
        self.push(Event::Stalled {
            what: what.clone(),
            since: 1,
            offset: Some(offset),
            problem,
            patience_ms,
        });
    }

    /// One control each second, with a look before and after it.
    fn controls(&mut self, what: &Suspect, offset: Offset, seconds: u64) {
        for _ in 0..seconds {
            self.looks_at(what, offset);
            self.pass_millis(1_000);
            self.push(Event::Control { what: what.clone(), error: None });
        }
        self.looks_at(what, offset);
    }
}

#[test]
fn each_kind_of_suspect_is_named_with_its_error() {
    for (what, finding, words) in [
        (REPLICA, "no-recovery", "broker 3's replica of partition 0"),
        (Suspect::Shutdown { node: 2 }, "no-recovery", "broker 2 does not shut down"),
        (Suspect::Coordinator { of: Coordinated::Groups }, "no-recovery", "coordinator of groups"),
        (Suspect::Transaction { partition: 0 }, "hanging-transaction", "last stable offset of partition 0"),
        (Suspect::Consumer { client: CONSUMER }, "stalled-client", "consumer 9"),
    ] {
        let story = sound_run(|story| story.controls(&what, 0, PATIENCE_SECONDS));
        assert_eq!(story.findings(Kafka), [format!("violation 1 {finding}")]);
        let detail = &story.check(Kafka).findings[0].examples[0].detail;
        assert!(detail.contains(words) && detail.contains("it says no"), "{detail}");
    }
}

#[test]
fn whatever_breaks_the_row_of_controls_leaves_the_run_inconclusive() {
    let breaks: [fn(&mut Story); 5] = [
        |story| story.push(Event::Control { what: REPLICA, error: Some("too slow".to_owned()) }),
        |story| story.looks_at(&REPLICA, 1),
        |story| story.push(Event::Fenced { node: 2, fenced: false }),
        |story| story.restart(FaultKind::Kill, 2),
        |story| story.push(Event::StallOver { what: REPLICA }),
    ];
    for interrupt in breaks {
        let story = sound_run(|story| {
            story.controls(&REPLICA, 0, PATIENCE_SECONDS - 1);
            interrupt(story);
            story.controls(&REPLICA, 0, PATIENCE_SECONDS - 1);
        });
        assert!(doubt(&story).contains("may be stuck: broker 3's replica"));
    }
}

#[test]
fn time_in_which_no_control_ran_proves_nothing() {
    let story = sound_run(|story| {
        story.controls(&REPLICA, 0, 5);
        story.pass_millis(3_600_000);
        story.controls(&REPLICA, 0, 1);
    });
    assert_eq!(story.check(Committed).verdict, Verdict::Inconclusive);
}

#[test]
fn a_stall_that_ends_is_forgotten_unless_it_was_proved() {
    for (seconds, findings) in
        [(PATIENCE_SECONDS - 1, &NOTHING[..]), (PATIENCE_SECONDS, &["violation 1 no-recovery"])]
    {
        let story = sound_run(|story| {
            story.controls(&REPLICA, 0, seconds);
            story.push(Event::StallOver { what: REPLICA });
        });
        assert_eq!(story.findings(Committed), findings);
        assert_eq!(story.check(Committed).inconclusive, NOTHING);
    }
}

#[test]
fn an_election_that_lost_a_coordinators_state_explains_a_hanging_transaction_and_no_stuck_replica() {
    for (what, finding) in [
        (Suspect::Transaction { partition: 0 }, "permitted 1 hanging-transaction unclean-election"),
        (REPLICA, "violation 1 no-recovery"),
    ] {
        let story = sound_run(|story| {
            story.coordinates(Coordinated::Transactions, 1, 0, &[1]);
            story.coordinates(Coordinated::Transactions, 2, 1, &[2]);
            story.controls(&what, 7, PATIENCE_SECONDS);
        });
        assert_eq!(story.findings(Kafka), [finding]);
    }
}

#[test]
fn a_change_that_someone_made_to_an_external_cluster_may_explain_any_stall() {
    let mut story = sound_run(|story| {
        story.push(Event::BrokerJoined { node: 4 });
        story.controls(&Suspect::Producer { client: Acks::All as u32, partition: 0 }, 0, PATIENCE_SECONDS);
    });
    assert_eq!(story.findings(Committed), ["violation 1 stalled-client"]);
    story.header.target.external = true;
    assert!(doubt(&story).contains("gets no record through"));
}
