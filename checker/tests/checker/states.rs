use highwater_history::Guarantee::Kafka;
use highwater_history::{FaultKind, NodeId};

use crate::story::Story;

/// One follower leaves the ISR, and the other takes over, perhaps while it is under a fault.
fn states(leaver: NodeId, heir: NodeId, heir_is_paused: bool) -> Vec<u32> {
    let mut story = Story::new();
    story.begin_fault(FaultKind::Kill, leaver);
    story.leads(1, 0, &[1, heir]);
    if heir_is_paused {
        story.begin_fault(FaultKind::Pause, heir);
    }
    story.leads(heir, 1, &[heir]);
    story.check(Kafka).states
}

#[test]
fn a_state_depends_on_what_happened_and_not_on_which_broker_it_happened_to() {
    assert_eq!(states(2, 3, false).len(), 2);
    assert_eq!(states(2, 3, false), states(3, 2, false));
    assert_ne!(states(2, 3, false), states(2, 3, true));
}
