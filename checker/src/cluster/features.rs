//! What the cluster guarantees at each time. That follows from each broker's release, and from the levels of the
//! features.

use std::collections::BTreeSet;

use highwater_history::{Entry, Event, NodeId, Stamp, Target, Version};

use super::timeline::{Timeline, TimelineValue};
use crate::facts::records::NEVER;

const ELR: &str = "eligible.leader.replicas.version";
const TRANSACTIONS: &str = "transaction.version";

impl TimelineValue for bool {
    fn weaker(self, other: Self) -> Self {
        self && other
    }
}

pub struct Features {
    /// A broker's own release decides this, whatever `metadata.version` is.
    strict_min_isr: Timeline<bool>,
    elr: Timeline<bool>,
    /// Producers may have been held to the first transaction protocol until then, even if later ones use the second.
    pub transactions_raised_at: Option<Stamp>,
    brokers: BTreeSet<NodeId>,
    /// That of the release with which the cluster began, and with which a broker joins.
    first_is_strict: bool,
    has_changed_release: bool,
    /// When the target was last described.
    target_seen_at: Stamp,
}

impl Features {
    pub fn new(target: &Target) -> Self {
        Self {
            strict_min_isr: Timeline::new(target.strict_min_isr),
            elr: Timeline::new(target.elr),
            transactions_raised_at: None,
            brokers: target.brokers.iter().copied().collect(),
            first_is_strict: target.strict_min_isr,
            has_changed_release: false,
            target_seen_at: 0,
        }
    }

    /// A change that is seen now happened after `earliest`. Without that, the event corrects the header.
    pub fn push(&mut self, &Entry { t, ref event }: &Entry, earliest: Option<Stamp>) {
        match event {
            Event::Target(target) => {
                let last_seen = std::mem::replace(&mut self.target_seen_at, t);
                let since = earliest.map(|it| it.max(last_seen));
                self.strict_min_isr.replace(since, t, target.strict_min_isr);
                self.elr.replace(since, t, target.elr);
            }
            Event::BrokerJoined { node } => {
                self.brokers.insert(*node);
                if self.has_changed_release {
                    self.strict_min_isr.set(Some(*node), [t, t], self.first_is_strict);
                }
            }
            Event::BrokerLeft { node } => {
                self.brokers.remove(node);
                self.strict_min_isr.forget(*node, t);
            }
            Event::Release { node, release, .. } if self.brokers.contains(node) => {
                if !std::mem::replace(&mut self.has_changed_release, true) {
                    let each = self.brokers.iter();
                    each.for_each(|node| self.strict_min_isr.set(Some(*node), [t, t], self.first_is_strict));
                }
                let is_strict = Version::parse(release).is_some_and(Version::has_strict_min_isr);
                self.strict_min_isr.set(Some(*node), [t, t], is_strict);
            }
            Event::FeaturesOrdered { levels } if levels.contains_key(TRANSACTIONS) => {
                self.transactions_raised_at = Some(NEVER)
            }
            Event::FeatureLevel { name, .. } if name == TRANSACTIONS => {
                self.transactions_raised_at = self.transactions_raised_at.map(|_| t)
            }
            Event::FeatureLevel { name, level } if name == ELR => self.elr.replace(earliest, t, *level > 0),
            _ => {}
        }
    }

    /// Whether every broker held its high watermark below `min.insync.replicas`, at all times between these two.
    pub fn has_strict_min_isr(&self, from: Stamp, to: Stamp) -> bool {
        self.strict_min_isr.throughout(from, to)
    }

    pub fn has_elr(&self, from: Stamp, to: Stamp) -> bool {
        self.elr.throughout(from, to)
    }
}
