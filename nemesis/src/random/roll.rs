//! A round that upgrades every node in turn and then raises the features, which upgrades that are drawn one by one
//! would seldom reach.

use super::chain::Chain;
use super::chain::Goal::{Down, Lag};
use crate::faults::Upgrade;
use crate::{Condition, Role};

pub(super) fn roll(chain: &mut Chain) {
    for _ in 0..chain.nodes() {
        let other = disturb(chain);
        let upgraded = chain.inject_fault(Upgrade { back: false }.on(Role::Next));
        chain.heal(&upgraded);
        chain.wait(0, 100);
        chain.heal(&other);
        if !chain.overlaps() || chain.one_in(2) {
            chain.recover();
        }
    }
    disturb(chain);
    chain.raise_features();
}

fn disturb(chain: &mut Chain) -> Option<String> {
    if !chain.overlaps() || chain.one_in(2) {
        return None;
    }
    let (goal, on) = chain.pick(&[(Down, Role::Leader), (Down, Role::Follower), (Lag, Role::Follower)]);
    chain.inject_until(goal, on, Condition::OutOfIsr)
}
