//! Writes a long history to standard output, for measuring the checker:
//!
//! `cargo run --release --example generate -- RECORDS [anomalous] [sparse] [foreign]`
//!
//! Three producers (acks 0, 1 and all) write three partitions on three brokers, which two consumers read while probes
//! run. Every 10,000 records a leader is killed, and takes an uncommitted record with it. So the history passes.
//!
//! - `anomalous`: a tenth of the records are lost, duplicated or reordered, which is a violation.
//! - `sparse`: values are scattered over 64 bits, and offsets have uneven gaps and lie above 2^62.
//! - `foreign`: as another tool might write it, with sorted keys, one record a poll, and no probes or batch epochs.

use std::io::{self, BufWriter, StdoutLock, Write};

use highwater_history::*;

const HEADER: &str = r#"{"format":1,"target":{"name":"generated","brokers":[1,2,3],"strict_min_isr":true},"topic":{"partitions":3,"replication_factor":3,"min_insync_replicas":2,"retention":false},"faults":["kill"]}"#;
const BROKERS: [NodeId; 3] = [1, 2, 3];
const CONSUMERS: [ClientId; 2] = [3, 4];
const RECORDS_PER_BATCH: u64 = 4;
const ROUNDS_PER_PROBE: u64 = 5;
const RECORDS_PER_FAULT: u64 = 10_000;
const RECORDS_PER_FINAL_READ: usize = 1000;

#[derive(Default)]
struct Log {
    epoch: Epoch,
    records: Vec<(Epoch, Value)>,
    consumed: usize,
}

struct Generator {
    out: BufWriter<StdoutLock<'static>>,
    anomalous: bool,
    sparse: bool,
    foreign: bool,
    now: Stamp,
    sent: u64,
    logs: [Log; 3],
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const USAGE: &str = "usage: generate RECORDS [anomalous] [sparse] [foreign]";
    let mut words: Vec<String> = std::env::args().skip(1).collect();
    let [anomalous, sparse, foreign] = ["anomalous", "sparse", "foreign"]
        .map(|shape| words.extract_if(.., |word| word == shape).count() > 0);
    let [records] = &words[..] else { return Err(USAGE.into()) };
    let out = BufWriter::with_capacity(1 << 20, io::stdout().lock());
    let mut generator =
        Generator { out, anomalous, sparse, foreign, now: 0, sent: 0, logs: Default::default() };
    Ok(generator.run(records.parse().map_err(|_| USAGE)?)?)
}

impl Generator {
    fn run(&mut self, records: u64) -> io::Result<()> {
        writeln!(self.out, "{HEADER}")?;
        for (client, acks) in (0..).zip(Acks::ALL) {
            self.write(Event::producer(client, *acks, false))?;
        }
        (0..3).try_for_each(|partition| self.announce(partition))?;
        self.write(Event::Recovered)?;
        let (mut round, mut faults) = (0u64, 0);
        while self.sent < records {
            if self.sent >= u64::from(faults) * RECORDS_PER_FAULT {
                self.kill_a_leader(faults)?;
                faults += 1;
            }
            for partition in 0..3 {
                for client in 0..3 {
                    self.produce(client, partition, RECORDS_PER_BATCH.min(records - self.sent))?;
                }
                self.consume(partition)?;
            }
            round += 1;
            if round.is_multiple_of(ROUNDS_PER_PROBE) && !self.foreign {
                self.probe()?;
            }
        }
        (0..3).try_for_each(|partition| self.read_replicas(partition))?;
        self.write(Event::End { ending: Ending::Finished })?;
        self.out.flush()
    }

    fn produce(&mut self, client: ClientId, partition: Partition, count: u64) -> io::Result<()> {
        // A whole batch shares its fate, and an acks=0 producer would notice none.
        let batch = scatter(self.sent) % 20;
        let fate = if self.anomalous && client > 0 { batch } else { u64::MAX };
        let values = (0..count).map(|_| self.send(client, partition)).collect::<io::Result<Vec<_>>>()?;
        let log = &mut self.logs[partition as usize];
        let mut places: Vec<usize> = (log.records.len()..).take(values.len()).collect();
        let stored = values.iter().map(|value| (log.epoch, *value));
        match fate {
            0 => {}
            1 => log.records.extend(stored.clone().chain(stored)),
            2 => {
                log.records.extend(stored.rev());
                places.reverse();
            }
            _ => log.records.extend(stored),
        }
        for (value, place) in values.into_iter().zip(places) {
            self.acknowledge(partition, value, (client > 0).then_some(place))?;
        }
        Ok(())
    }

    fn send(&mut self, client: ClientId, partition: Partition) -> io::Result<Value> {
        let value = if self.sparse { scatter(self.sent) } else { self.sent };
        self.sent += 1;
        self.write(Event::send(client, partition, value)).map(|()| value)
    }

    fn acknowledge(&mut self, partition: Partition, value: Value, place: Option<usize>) -> io::Result<()> {
        let (offset, broker) = (place.map(|place| self.offset(place)), Some(self.leader(partition)));
        self.write(Event::Sent { value, outcome: Outcome::Ok, offset, broker, error: None })
    }

    fn consume(&mut self, partition: Partition) -> io::Result<()> {
        let log = &mut self.logs[partition as usize];
        let (first, epoch) = (std::mem::replace(&mut log.consumed, log.records.len()), log.epoch);
        let (broker, epoch) = (Some(self.leader(partition)), Some(epoch).filter(|_| !self.foreign));
        let fresh = (first..).zip(&self.logs[partition as usize].records[first..]);
        let fresh: Vec<ReadRecord> = fresh.map(|(place, (_, value))| (self.offset(place), *value)).collect();
        for client in CONSUMERS {
            for records in fresh.chunks(if self.foreign { 1 } else { usize::MAX }) {
                self.write(Event::Poll { client, partition, broker, epoch, records: records.to_vec() })?;
            }
        }
        Ok(())
    }

    fn probe(&mut self) -> io::Result<()> {
        let ends: Vec<Position> = (0..)
            .zip(&self.logs)
            .map(|(partition, log)| Position {
                partition,
                offset: self.offset(log.records.len()),
                epoch: Some(log.epoch),
            })
            .collect();
        let asked = self.now + 1;
        for node in BROKERS {
            let marks = ends.iter().filter(|end| self.leader(end.partition) == node).copied().collect();
            self.write(Event::HighWatermarks { node, asked, marks })?;
            self.write(Event::LogEnds { node, asked, ends: ends.clone() })?;
        }
        self.write(Event::ControllerCurrent { asked })
    }

    fn kill_a_leader(&mut self, id: FaultId) -> io::Result<()> {
        let partition = (id % 3) as Partition;
        let node = self.leader(partition);
        let doomed = self.send(1, partition)?;
        self.acknowledge(partition, doomed, Some(self.logs[partition as usize].records.len()))?;
        let (kind, role) = (FaultKind::Kill, "leader".to_owned());
        self.write(Event::Fault { id, kind, role, nodes: vec![node], cut: None, discard: None })?;
        self.write(Event::FaultEffect { id, discarded_bytes: Vec::new() })?;
        self.logs[partition as usize].epoch += 1;
        self.announce(partition)?;
        [Event::Healed { id }, Event::Registered { node }, Event::Recovered]
            .into_iter()
            .try_for_each(|it| self.write(it))
    }

    fn announce(&mut self, partition: Partition) -> io::Result<()> {
        self.write(Event::PartitionState(PartitionState {
            partition,
            leader: Some(self.leader(partition)),
            epoch: self.logs[partition as usize].epoch,
            replicas: BROKERS.into(),
            isr: BROKERS.into(),
            elr: Vec::new(),
            last_known_elr: Vec::new(),
            source: if self.foreign { Source::Metadata } else { Source::Controller },
            since: None,
        }))?;
        self.write(Event::ControllerCurrent { asked: self.now })
    }

    fn read_replicas(&mut self, partition: Partition) -> io::Result<()> {
        let log = std::mem::take(&mut self.logs[partition as usize].records);
        for node in BROKERS {
            let mut places = 0..;
            let epochs = log.chunk_by(|one, other| one.0 == other.0);
            for part in epochs.flat_map(|epoch| epoch.chunks(RECORDS_PER_FINAL_READ)) {
                let records =
                    part.iter().zip(&mut places).map(|((_, value), at)| (self.offset(at), *value)).collect();
                let epoch = Some(part[0].0).filter(|_| !self.foreign);
                self.write(Event::FinalRead { node, partition, epoch, records })?;
            }
            let (leader, end) = (node == self.leader(partition), self.offset(log.len()));
            self.write(Event::FinalReadDone { node, partition, leader, start: 0, end })?;
        }
        Ok(())
    }

    fn leader(&self, partition: Partition) -> NodeId {
        BROKERS[(partition + self.logs[partition as usize].epoch) as usize % BROKERS.len()]
    }

    fn offset(&self, place: usize) -> Offset {
        let place = place as u64;
        (if self.sparse { (1 << 62) + (place << 24) + (scatter(place) >> 40) } else { place }) as Offset
    }

    fn write(&mut self, event: Event) -> io::Result<()> {
        self.now += 25_000;
        let entry = Entry { t: self.now, event };
        if self.foreign {
            serde_json::to_writer(&mut self.out, &serde_json::to_value(entry)?)?;
        } else {
            serde_json::to_writer(&mut self.out, &entry)?;
        }
        self.out.write_all(b"\n")
    }
}

/// A different number for each number, with no pattern to exploit.
fn scatter(number: u64) -> u64 {
    let mixed = number.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 31).wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_left(32)
}
