//! A setting's value over time. Nodes learn of a change one by one, so two values can be in force at once.

use std::collections::BTreeMap;

use highwater_history::{NodeId, Stamp};

use crate::facts::records::NEVER;

/// Every query scans all spans. Beyond this many, the two oldest are merged, which can only excuse an anomaly.
const MAX_SPANS: usize = 64;

pub trait TimelineValue: Copy + PartialEq {
    /// The guarantees that hold under both values.
    fn weaker(self, other: Self) -> Self;
}

/// A value, and the times at which it may have been in force.
#[derive(Clone, Copy)]
struct Span<T> {
    value: T,
    from: Stamp,
    until: Stamp,
}

pub struct Timeline<T> {
    past: Vec<Span<T>>,
    /// Each node's latest value. The key `None` has the cluster-wide value from before any node was asked.
    present: BTreeMap<Option<NodeId>, Span<T>>,
    /// Values that were ordered, and that any node may have until further notice.
    allowed: Vec<Span<T>>,
    /// All of `present` merged into one span, while the nodes agree. It saves a scan of the nodes.
    agreed: Option<Span<T>>,
}

impl<T: TimelineValue> Timeline<T> {
    pub fn new(value: T) -> Self {
        let span = Span { value, from: 0, until: NEVER };
        Self { past: Vec::new(), present: [(None, span)].into(), allowed: Vec::new(), agreed: Some(span) }
    }

    /// The whole cluster got this value between the two times. Without `since`, it has had it from the start.
    pub fn replace(&mut self, since: Option<Stamp>, seen_at: Stamp, value: T) {
        match since {
            Some(since) => self.set(None, [since, seen_at], value),
            None => *self = Self::new(value),
        }
    }

    /// This node got this value between the two times.
    pub fn set(&mut self, node: Option<NodeId>, [since, seen_at]: [Stamp; 2], value: T) {
        if self.present.get(&node).is_none_or(|span| span.value != value) {
            self.end(None, seen_at);
            self.end(node, seen_at);
            self.present.insert(node, Span { value, from: since, until: NEVER });
            self.note_agreement();
        }
    }

    pub fn allow(&mut self, from: Stamp, value: T) {
        self.allowed.push(Span { value, from, until: NEVER });
        if self.allowed.len() > MAX_SPANS {
            let oldest = self.allowed.remove(0);
            self.allowed[0] = self.allowed[0].join(oldest);
        }
    }

    pub fn end_allowed(&mut self, until: Stamp) {
        std::mem::take(&mut self.allowed).into_iter().for_each(|span| self.keep(Span { until, ..span }));
    }

    pub fn forget(&mut self, node: NodeId, at: Stamp) {
        if self.present.len() > 1 {
            self.end(Some(node), at);
            self.note_agreement();
        }
    }

    /// The weakest value that may have been in force between the two times.
    pub fn throughout(&self, from: Stamp, to: Stamp) -> T {
        let each_node = self.present.values().filter(|_| self.agreed.is_none());
        let spans = || self.past.iter().chain(&self.allowed).chain(&self.agreed).chain(each_node.clone());
        let during = spans().filter(|span| span.from <= to.max(from) && from <= span.until);
        let weakest = during.map(|span| span.value).reduce(T::weaker);
        weakest.or_else(|| spans().map(|span| span.value).reduce(T::weaker)).expect("one span is always open")
    }

    fn end(&mut self, node: Option<NodeId>, until: Stamp) {
        self.present.remove(&node).into_iter().for_each(|span| self.keep(Span { until, ..span }));
    }

    fn keep(&mut self, ended: Span<T>) {
        match self.past.last_mut() {
            Some(last) if last.value == ended.value && ended.from <= last.until => *last = last.join(ended),
            _ => self.past.push(ended),
        }
        if self.past.len() > MAX_SPANS {
            let oldest = self.past.remove(0);
            self.past[0] = self.past[0].join(oldest);
        }
    }

    fn note_agreement(&mut self) {
        let joined = self.present.values().copied().reduce(Span::join);
        let all_agree = |joined: &Span<T>| self.present.values().all(|span| span.value == joined.value);
        self.agreed = joined.filter(|joined| self.present.len() > MAX_SPANS || all_agree(joined));
    }
}

impl<T: TimelineValue> Span<T> {
    fn join(self, other: Self) -> Self {
        let value = self.value.weaker(other.value);
        Self { value, from: self.from.min(other.from), until: self.until.max(other.until) }
    }
}
