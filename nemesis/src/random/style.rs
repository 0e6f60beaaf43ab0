//! The styles of random plan. Each concentrates on one part of the replication protocol, which faults that are drawn
//! independently seldom reach.

use highwater_history::named_enum;
use rand::seq::IndexedRandom;

use super::chain::Chain;
use super::chain::Goal::{Crash, Down, Lag, MissMetadata, Restart, Stall};
use super::seeded_rng;
use crate::Condition::{self, Deposed, Election, NewLeader, OutOfIsr};
use crate::Role::{Brokers, Controller, Follower, InSync, Leader, OutOfSync};

/// Keeps this draw apart from the others that come from the same seed.
const STYLE_STREAM: u64 = 5;

named_enum! {
    #[non_exhaustive]
    pub enum Style as "style of plan" {
        /// Every kind of fault, in shuffled order.
        Sweeps = "sweeps",
        /// One leader after another fails.
        Succession = "succession",
        /// Faults are applied while a replica leaves or joins the ISR.
        Rejoin = "rejoin",
        /// The replicas go down one by one, and come back in any order.
        Descent = "descent",
        /// Brokers crash together, and are back at once.
        Blackout = "blackout",
    }
}

impl Style {
    /// The style of this seed's plan, if faults may overlap and the cluster has followers.
    pub fn of_seed(seed: u64) -> Self {
        *Self::ALL.choose(&mut seeded_rng(seed, STYLE_STREAM)).expect("there are styles")
    }

    pub(super) fn script(self) -> Option<fn(&mut Chain)> {
        match self {
            Self::Sweeps => None,
            Self::Succession => Some(succession),
            Self::Rejoin => Some(rejoin),
            Self::Descent => Some(descent),
            Self::Blackout => Some(blackout),
        }
    }
}

fn succession(chain: &mut Chain) {
    if chain.one_in(2) {
        chain.inject(MissMetadata, Follower);
    }
    for _ in 0..chain.pick(&[2, 2, 3, 4]) {
        // Replicas of unequal length give the next leader something to disagree with.
        let behind = chain.one_in(2).then(|| chain.inject(Lag, Follower)).flatten();
        if behind.is_some() {
            chain.wait(2, 30);
        }
        let failed = chain.inject(Down, Leader);
        chain.heal(&behind);
        let successor = if chain.one_in(4) {
            // It may be elected before the controller misses it.
            chain.wait(10, 70);
            chain.inject_until(Down, Follower, Election)
        } else {
            chain.until(NewLeader);
            None
        };
        if chain.one_in(4) {
            continue;
        }
        chain.wait(5, 60);
        chain.heal(&failed);
        chain.heal(&successor);
        chain.until_isr_change();
        if !chain.one_in(3) {
            chain.wait(1, 40);
        }
    }
}

fn rejoin(chain: &mut Chain) {
    let goal = chain.pick(&[Down, Lag]);
    let removed = chain.inject(goal, Follower);
    if !chain.one_in(5) {
        chain.until(OutOfIsr);
        chain.wait(0, 40);
        if chain.one_in(2) {
            replace_leader(chain);
        }
        chain.heal(&removed);
    }
    let held = if chain.one_in(3) { None } else { chain.hold_isr_change() };
    let stalled = held.or_else(|| {
        chain.until_isr_change();
        let (goal, on) = chain.pick(&[Some((Stall, Controller)), Some((MissMetadata, Leader)), None])?;
        chain.inject(goal, on)
    });
    if stalled.is_some() && chain.one_in(2) {
        let crashed = chain.inject(Crash, OutOfSync);
        chain.heal(&crashed);
    }
    let behind = if chain.one_in(4) { None } else { chain.inject(Lag, OutOfSync) };
    if stalled.is_some() {
        chain.wait(50, 250);
        chain.heal(&stalled);
        chain.wait(2, 25);
    }
    chain.inject(Down, Leader);
    chain.heal(&behind);
    chain.until(NewLeader);
}

/// Leaves a leader that is new, or has just started.
fn replace_leader(chain: &mut Chain) {
    let goal = chain.pick(&[Crash, Restart, Restart]);
    let mut failed = chain.inject_until(goal, Leader, Deposed);
    if !chain.one_in(3) {
        let successor = chain.inject_until(goal, Leader, Deposed);
        if chain.one_in(2) {
            chain.heal(&failed);
        }
        failed = successor;
    }
    chain.heal(&failed);
    chain.until(Condition::Leader);
}

fn descent(chain: &mut Chain) {
    for _ in 1..chain.replicas() {
        let on = chain.pick(&[Follower, Follower, Leader]);
        chain.inject_until(Down, on, OutOfIsr);
        chain.wait(0, 40);
    }
    for _ in 0..chain.pick(&[2, 3, 4]) {
        let failed = chain.inject_until(Down, Leader, Deposed);
        let spared = if chain.one_in(3) { None } else { failed };
        chain.heal_any_but(&spared);
        chain.until(Condition::Leader);
        if chain.one_in(3) {
            chain.heal_any_but(&None);
            chain.until_isr_change();
        } else {
            chain.wait(10, 80);
        }
    }
}

fn blackout(chain: &mut Chain) {
    for _ in 0..chain.pick(&[1, 2, 3]) {
        chain.wait(10, 80);
        let on = chain.pick(&[Leader, InSync, Brokers]);
        let crashed = chain.inject(Crash, on);
        if chain.one_in(2) {
            chain.until(Deposed);
        }
        chain.heal(&crashed);
        let moment = chain.pick(&[Election, Condition::Leader]);
        chain.until(moment);
        if chain.one_in(2) {
            chain.until_isr_change();
        }
    }
}
