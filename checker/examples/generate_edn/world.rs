//! Ten transactional clients of a read-committed log, shaped like a run of Jepsen's Kafka workload.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const CLIENTS: usize = 10;
const LIVE_KEYS: usize = 10;
const RECORDS_IN_A_POLL: usize = 500;

#[derive(Clone, Copy)]
pub struct Shape {
    pub operations: u64,
    pub seed: u64,
    pub writes_to_a_key: u64,
    /// The share of records that are lost, duplicated, misplaced, reordered or readable despite an abort.
    pub anomalous: f64,
    /// The last send lands before the first, which puts nearly every operation on one cycle.
    pub tangled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Shown,
    Hidden,
}

#[derive(Default)]
struct Log {
    /// Each record's value and state. Its offset is twice its index, as if a marker followed each.
    records: Vec<(u64, State)>,
    last_value: u64,
    /// Where a newly assigned consumer starts.
    committed: usize,
}

#[derive(Default)]
struct Client {
    process: usize,
    positions: BTreeMap<usize, usize>,
    open: Option<Transaction>,
}

struct Transaction {
    function: &'static str,
    /// A key and a value to send, or none to poll.
    planned: Vec<Option<(usize, u64)>>,
    /// Each step as the history shows it; those before `done` hold their results.
    shown: Vec<String>,
    done: usize,
    written: Vec<(usize, usize)>,
    positions_before: BTreeMap<usize, usize>,
}

struct World<W> {
    shape: Shape,
    out: W,
    dice: ChaCha8Rng,
    index: u64,
    logs: Vec<Log>,
    live: Vec<usize>,
}

pub fn generate(shape: Shape, out: impl Write) -> Result<()> {
    let (dice, logs) =
        (ChaCha8Rng::seed_from_u64(shape.seed), (0..LIVE_KEYS).map(|_| Log::default()).collect());
    let mut world = World { shape, out, dice, index: 0, logs, live: (0..LIVE_KEYS).collect() };
    let mut clients: Vec<_> = (0..CLIENTS).map(|process| Client { process, ..Client::default() }).collect();
    if shape.tangled {
        world.at_once(1_000_000_000, "send", "[[:send -1 1]]", "[[:send -1 [1 1]]]", "")?;
        world.at_once(1_000_000_001, "poll", "[[:poll]]", "[[:poll {-1 [[1 1]]}]]", "")?;
    }
    let mut left = shape.operations;
    while left > 0 || clients.iter().any(|client| client.open.is_some()) {
        let client = &mut clients[world.dice.random_range(0..CLIENTS)];
        if let Some(transaction) = client.open.take() {
            world.advance(client, transaction)?;
        } else if left > 0 && world.dice.random_bool(0.25) {
            left -= 1;
            world.begin(client)?;
        }
    }
    if shape.tangled {
        world.at_once(1_000_000_002, "send", "[[:send -1 2]]", "[[:send -1 [0 2]]]", "")?;
        world.at_once(1_000_000_003, "poll", "[[:poll]]", "[[:poll {-1 [[0 2]]}]]", "")?;
    }
    clients.iter().try_for_each(|client| world.final_polls(client.process + CLIENTS))
}

impl<W: Write> World<W> {
    fn line(&mut self, kind: &str, process: usize, function: &str, value: &str, rest: &str) -> Result<()> {
        let (index, time) = (self.index, self.index * 2_000_003);
        self.index += 1;
        let fields = format!(":type :{kind}, :process {process}, :f :{function}, :value {value}{rest}");
        writeln!(self.out, "{{:index {index}, :time {time}, {fields}}}")
    }

    fn at_once(
        &mut self,
        process: usize,
        function: &str,
        asked: &str,
        answer: &str,
        rest: &str,
    ) -> Result<()> {
        self.line("invoke", process, function, asked, rest)?;
        self.line("ok", process, function, answer, rest)
    }

    /// Favours a few keys, and retires one that is full.
    fn live_key(&mut self) -> usize {
        let slot = self.dice.random::<u32>().trailing_zeros() as usize % LIVE_KEYS;
        if self.logs[self.live[slot]].last_value >= self.shape.writes_to_a_key {
            self.live[slot] = self.logs.len();
            self.logs.push(Log::default());
        }
        self.live[slot]
    }

    fn begin(&mut self, client: &mut Client) -> Result<()> {
        let length = self.dice.random_range(1..=4);
        if self.dice.random_bool(if client.positions.is_empty() { 0.5 } else { 0.025 }) {
            let keys: Vec<_> = (0..length).map(|_| self.live_key()).collect();
            let position = |key: &usize| *client.positions.get(key).unwrap_or(&self.logs[*key].committed);
            client.positions = keys.iter().map(|key| (*key, position(key))).collect();
            let (keys, lag) = (vector(client.positions.keys()), ", :unseen {7 {:polled 311, :sent 340}}");
            return self.at_once(client.process, "assign", &keys, &keys, lag);
        }
        let (mut planned, mut shown) = (Vec::new(), Vec::new());
        for _ in 0..length {
            let send = self.dice.random_bool(0.5).then(|| self.live_key()).map(|key| {
                self.logs[key].last_value += 1;
                (key, self.logs[key].last_value)
            });
            planned.push(send);
            shown.push(send.map_or("[:poll]".to_owned(), |(key, value)| format!("[:send {key} {value}]")));
        }
        let sends = planned.iter().flatten().count();
        let function = if sends == 0 {
            "poll"
        } else if sends == length {
            "send"
        } else {
            "txn"
        };
        self.line("invoke", client.process, function, &vector(&shown), "")?;
        let positions_before = client.positions.clone();
        client.open =
            Some(Transaction { function, planned, shown, done: 0, written: Vec::new(), positions_before });
        Ok(())
    }

    fn advance(&mut self, client: &mut Client, mut transaction: Transaction) -> Result<()> {
        let step = match transaction.planned.get(transaction.done) {
            _ if self.dice.random_bool(0.01) => return self.finish(client, transaction, "fail"),
            None if self.dice.random_bool(0.01) => return self.finish(client, transaction, "info"),
            None => return self.finish(client, transaction, "ok"),
            Some(None) => self.poll(&mut client.positions),
            Some(&Some((key, value))) => self.send(key, value, &mut transaction.written),
        };
        transaction.shown[transaction.done] = step;
        transaction.done += 1;
        client.open = Some(transaction);
        Ok(())
    }

    fn send(&mut self, key: usize, value: u64, written: &mut Vec<(usize, usize)>) -> String {
        let anomaly = self.dice.random_bool(self.shape.anomalous).then(|| self.dice.random_range(0..5));
        let records = &mut self.logs[key].records;
        let index = records.len();
        let (state, copies, offset) = match anomaly {
            None => (State::Open, 1, index * 2),
            Some(0) => (State::Hidden, 1, index * 2),
            Some(1) => (State::Open, 2, index * 2),
            Some(2) => (State::Open, 1, index.saturating_sub(1) * 2),
            // It is acknowledged in an earlier marker's place, and found nowhere.
            Some(3) => (State::Hidden, 1, index.saturating_sub(5) * 2 + 1),
            _ => (State::Shown, 1, index * 2),
        };
        records.extend(std::iter::repeat_n((value, state), copies));
        written.extend((index..index + copies).filter(|_| state == State::Open).map(|index| (key, index)));
        format!("[:send {key} [{offset} {value}]]")
    }

    fn poll(&self, positions: &mut BTreeMap<usize, usize>) -> String {
        let (mut room, mut polled) = (RECORDS_IN_A_POLL, Vec::new());
        for (key, position) in positions {
            let mut pairs = Vec::new();
            while let Some((value, state)) = self.logs[*key].records.get(*position)
                && *state != State::Open
                && pairs.len() < room
            {
                pairs.extend((*state == State::Shown).then(|| format!("[{} {value}]", *position * 2)));
                *position += 1;
            }
            room -= pairs.len();
            polled.extend((!pairs.is_empty()).then(|| format!("{key} {}", vector(pairs))));
        }
        format!("[:poll {{{}}}]", polled.join(", "))
    }

    fn finish(&mut self, client: &mut Client, transaction: Transaction, kind: &str) -> Result<()> {
        let commits = kind == "ok" || (kind == "info" && self.dice.random_bool(0.5));
        for (key, index) in transaction.written {
            self.logs[key].records[index].1 = if commits { State::Shown } else { State::Hidden };
        }
        let rest = match kind {
            "fail" => {
                ", :end-process? false, :error {:type :abort, :abort-ok? true, :tried-commit? false, :definite? true, \
                 :body-error \"org.apache.kafka.common.KafkaException: \\\"aborted\\\"\"}"
            }
            "info" => ", :error :kafka-timeout",
            _ if self.dice.random_bool(0.05) => {
                ", :rebalance-log ({:type :revoked, :keys [0 1]} {:type :assigned, :keys [1]})"
            }
            _ => "",
        };
        self.line(kind, client.process, transaction.function, &vector(transaction.shown), rest)?;
        match kind {
            "ok" => client.positions.iter().for_each(|(key, position)| self.logs[*key].committed = *position),
            "fail" => client.positions = transaction.positions_before,
            _ => *client = Client { process: client.process + CLIENTS, ..Client::default() },
        }
        Ok(())
    }

    fn final_polls(&mut self, process: usize) -> Result<()> {
        let keys = vector(0..self.logs.len());
        self.at_once(process, "assign", &keys, &keys, ", :seek-to-beginning? true")?;
        let (mut positions, mut unread) = (BTreeMap::new(), 0..self.logs.len());
        loop {
            positions.retain(|key: &usize, position| *position < self.logs[*key].records.len());
            positions.extend(unread.by_ref().take(8 - positions.len()).map(|key| (key, 0)));
            if positions.is_empty() {
                return Ok(());
            }
            let polled = vector([self.poll(&mut positions)]);
            self.at_once(process, "poll", "[[:poll]]", &polled, ", :poll-ms 1000")?;
        }
    }
}

fn vector(items: impl IntoIterator<Item = impl ToString>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" "))
}
