//! Each rule as a plain search of the whole history, and every real-time edge drawn. It shares no code with the
//! checker.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::Outcome;
use highwater_history::jepsen::{Action, Datum, Op, Record, Step};

/// The order in which Clojure lists a set of these. Tests dispute no offset with other values.
const CLOJURE_SET_ORDER: [i64; 10] = [0, 7, 1, 4, 6, 3, 2, 9, 5, 8];

pub type Counts = BTreeMap<&'static str, u64>;
type Item<'a> = (&'a Datum, &'a Record);

pub struct Reference<'a> {
    history: &'a [Op],
    /// Where each completion is in the history.
    done: Vec<usize>,
    logs: BTreeMap<&'a Datum, BTreeMap<i64, BTreeSet<&'a Datum>>>,
}

fn steps(op: &Op) -> &[Step] {
    if let Action::Transact { steps, .. } = &op.action { steps } else { &[] }
}

fn sends(op: &Op) -> Vec<Item<'_>> {
    let sent = steps(op).iter().filter_map(|step| match step {
        Step::Send { key, record } => Some((key, record)),
        Step::Poll { .. } => None,
    });
    sent.collect()
}

fn reads(op: &Op) -> Vec<Item<'_>> {
    let polled = steps(op).iter().filter_map(|step| match step {
        Step::Poll { key, records } => Some(records.iter().map(move |record| (key, record))),
        Step::Send { .. } => None,
    });
    polled.flatten().collect()
}

fn values<'a>(items: &[Item<'a>], key: &Datum) -> Vec<&'a Datum> {
    items.iter().filter(|item| item.0 == key).map(|item| &item.1.value).collect()
}

fn ended(op: &Op, outcome: Outcome) -> bool {
    op.outcome == Some(outcome)
}

impl<'a> Reference<'a> {
    pub fn new(history: &'a [Op]) -> Self {
        let done = (0..history.len()).filter(|at| history[*at].outcome.is_some()).collect();
        let mut this = Self { history, done, logs: BTreeMap::new() };
        for op in history.iter().filter(|op| op.outcome.is_some()) {
            let written = if this.committed(op) { sends(op) } else { Vec::new() };
            for (key, record) in written.into_iter().chain(reads(op)) {
                let log = this.logs.entry(key).or_default();
                record.offset.map(|offset| log.entry(offset).or_default().insert(&record.value));
            }
        }
        this
    }

    fn ops(&self) -> impl DoubleEndedIterator<Item = &'a Op> {
        self.done.iter().map(|at| &self.history[*at])
    }

    fn writer(&self, key: &Datum, value: &Datum) -> Option<&'a Op> {
        self.ops().find(|op| values(&sends(op), key).contains(&value))
    }

    fn seen(&self, key: &Datum, value: &Datum) -> bool {
        self.ops().any(|op| ended(op, Outcome::Ok) && values(&reads(op), key).contains(&value))
    }

    fn committed(&self, op: &Op) -> bool {
        ended(op, Outcome::Ok)
            || ended(op, Outcome::Unknown)
                && sends(op).iter().any(|(key, record)| self.seen(key, &record.value))
    }

    fn order(&self, key: &Datum) -> Vec<&'a Datum> {
        let precedence =
            |value: &&Datum| CLOJURE_SET_ORDER.iter().position(|it| Datum::Integer(*it) == **value);
        let offsets = self.logs.get(key).into_iter().flat_map(BTreeMap::values);
        offsets.map(|rivals| rivals.iter().copied().min_by_key(precedence).unwrap()).collect()
    }

    fn rank(&self, key: &Datum, value: &Datum) -> Option<usize> {
        self.order(key).iter().rposition(|other| *other == value)
    }

    fn step(&self, key: &Datum, from: &Datum, to: &Datum) -> i64 {
        self.rank(key, from).zip(self.rank(key, to)).map_or(1, |(from, to)| to as i64 - from as i64)
    }

    /// The count of each kind, and the length of the shortest cycle of each kind of cycle.
    pub fn judge(&self, ww_deps: bool) -> (Counts, Counts) {
        let mut found = Vec::new();
        self.judge_logs(&mut found);
        for at in &self.done {
            self.judge_op(*at, &mut found);
        }
        let phantoms = self.ops().flat_map(reads).map(|(key, record)| (key, &record.value));
        let phantoms: BTreeSet<_> =
            phantoms.filter(|(key, value)| self.writer(key, value).is_none()).collect();
        found.extend(phantoms.iter().map(|_| "phantom-read"));
        let (mut counts, mut shortest) = (Counts::new(), Counts::new());
        for (kind, length) in self.cycles(ww_deps) {
            found.push(kind);
            shortest.entry(kind).and_modify(|known| *known = length.min(*known)).or_insert(length);
        }
        found.into_iter().for_each(|kind| *counts.entry(kind).or_default() += 1);
        (counts, shortest)
    }

    fn judge_logs(&self, found: &mut Vec<&'static str>) {
        for (key, log) in &self.logs {
            found.extend(log.values().filter(|rivals| rivals.len() > 1).map(|_| "inconsistent-offsets"));
            let placed: BTreeSet<_> = log.values().flatten().copied().collect();
            let positions =
                |value| (0..).zip(log.values()).filter(move |(_, at)| at.contains(value)).map(|it| it.0);
            let bound =
                placed.iter().filter(|it| self.seen(key, it)).map(|it| positions(*it).min()).max().flatten();
            for value in placed {
                found.extend((positions(value).count() > 1).then_some("duplicate"));
                let committed = self.writer(key, value).is_some_and(|writer| self.committed(writer));
                let lost = positions(value).max() <= bound && !self.seen(key, value) && committed;
                found.extend(lost.then_some("lost-write"));
            }
        }
    }

    fn judge_op(&self, at: usize, found: &mut Vec<&'static str>) {
        let op = &self.history[at];
        let Action::Transact { rebalanced, .. } = &op.action else { return };
        let (sent, read) = (sends(op), reads(op));
        if ended(op, Outcome::Ok) {
            let aborted =
                |(key, it): &&Item| self.writer(key, &it.value).is_some_and(|op| ended(op, Outcome::Failed));
            found.extend(read.iter().filter(aborted).map(|_| "G1a"));
            found.extend(sent.iter().filter(|(key, it)| !self.seen(key, &it.value)).map(|_| "unseen"));
        }
        let read_its_own = sent.iter().any(|(key, it)| values(&read, key).contains(&&it.value));
        found.extend(read_its_own.then_some("precommitted-read"));
        for key in sent.iter().chain(&read).map(|item| item.0).collect::<BTreeSet<_>>() {
            let mut compare = |from, to, back, skip| match self.step(key, from, to) {
                1 => {}
                step => found.extend(if step < 1 { back } else { skip }),
            };
            let (sent, read) = (values(&sent, key), values(&read, key));
            for pair in sent.windows(2) {
                compare(pair[0], pair[1], Some("int-nonmonotonic-send"), Some("int-send-skip"));
            }
            for pair in read.windows(2).filter(|_| !rebalanced.contains(key)) {
                compare(pair[0], pair[1], Some("int-nonmonotonic-poll"), Some("int-poll-skip"));
            }
            let mut rewound = false;
            let last_read = self.remembered(at, key).find_map(|earlier| {
                rewound |= matches!(earlier.action, Action::Assign { seek_to_beginning: true, .. });
                values(&reads(earlier), key).pop().filter(|_| ended(earlier, Outcome::Ok))
            });
            if let Some((from, to)) = last_read.zip(read.first()) {
                compare(from, to, (!rewound).then_some("nonmonotonic-poll"), Some("poll-skip"));
            }
            let last_sent = self.remembered(at, key).find_map(|earlier| values(&sends(earlier), key).pop());
            if let Some((from, to)) = last_sent.zip(sent.first()).filter(|_| !ended(op, Outcome::Failed)) {
                compare(from, to, Some("nonmonotonic-send"), None);
            }
        }
    }

    /// The same process's earlier ok and info operations, latest first, back to where it let go of the key.
    fn remembered(&self, at: usize, key: &Datum) -> impl Iterator<Item = &'a Op> {
        let process = self.history[at].process;
        let earlier = self.history[..at].iter().rev().filter(move |op| op.process == process);
        earlier.filter(|op| ended(op, Outcome::Ok) || ended(op, Outcome::Unknown)).take_while(move |op| {
            match &op.action {
                Action::Assign { keys, .. } | Action::Subscribe { keys } => keys.contains(key),
                _ => true,
            }
        })
    }

    /// Whether there is such an edge between the completions at these two places in the history.
    pub fn has_edge(&self, from: usize, to: usize, edge: &str) -> bool {
        let (first, second) = (&self.history[from], &self.history[to]);
        let wrote = |key, value| values(&sends(first), key).contains(&value);
        let invoked = || self.history[..to].iter().rposition(|op| op.process == second.process).unwrap();
        from != to
            && match edge {
                "wr" => reads(second).iter().any(|(key, record)| wrote(key, &record.value)),
                "ww" => sends(second).iter().any(|(key, record)| {
                    self.rank(key, &record.value)
                        .is_some_and(|rank| rank > 0 && wrote(key, self.order(key)[rank - 1]))
                }),
                _ => ended(first, Outcome::Ok) && from < invoked(),
            }
    }

    /// Floyd and Warshall's shortest paths. The diagonal holds the shortest cycle through each operation.
    fn distances(&self, edges: &[&str], ww_deps: bool) -> Vec<Vec<Option<u64>>> {
        let linked =
            |from, to| edges.iter().any(|edge| (ww_deps || *edge != "ww") && self.has_edge(from, to, edge));
        let row = |from| self.done.iter().map(|to| linked(from, *to).then_some(1)).collect();
        let mut table: Vec<Vec<_>> = self.done.iter().copied().map(row).collect();
        let size = table.len();
        for via in 0..size {
            for (from, to) in (0..size).flat_map(|from| (0..size).map(move |to| (from, to))) {
                let client_proxy = table[from][via].zip(table[via][to]).map(|(there, on)| there + on);
                table[from][to] = client_proxy.into_iter().chain(table[from][to]).min();
            }
        }
        table
    }

    fn cycles(&self, ww_deps: bool) -> Vec<(&'static str, u64)> {
        let [writes, data, timed, all] =
            [&["ww"][..], &["ww", "wr"], &["ww", "realtime"], &["ww", "wr", "realtime"]]
                .map(|edges| self.distances(edges, ww_deps));
        let component = |a: usize| (0..all.len()).filter(|b| all[a][*b].and(all[*b][a]).is_some()).collect();
        let mut found = Vec::new();
        for members in (0..all.len()).map(component).collect::<BTreeSet<Vec<usize>>>() {
            let cycle = |kind, table: &[Vec<Option<u64>>]| {
                members.iter().filter_map(|op| table[*op][*op]).min().map(|length| (kind, length))
            };
            match (cycle("G0", &writes), cycle("G1c", &data), cycle("G0-realtime", &timed)) {
                (Some(g0), ..) => found.push(g0),
                (None, None, None) => found.extend(cycle("G1c-realtime", &all)),
                (None, g1c, timed) => found.extend(g1c.into_iter().chain(timed)),
            }
        }
        found
    }
}
