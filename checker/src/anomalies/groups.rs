//! `group-offset-lost`, and `poll-skip` by a whole group.
//!
//! A group's offset in a partition is a register. An answer may show the latest commit that had been acknowledged
//! when the question was put, or any that can have taken effect after that one.

use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{ClientId, Coordinated, Entry, Event, NodeId, Offset, Partition, Stamp};

use super::Anomaly;
use super::loss::Losses;
use super::poll_order::first_passed_over;
use crate::facts::records::NEVER;
use crate::facts::{Facts, InvalidHistory};
use crate::findings::{Findings, time};
use crate::{Counts, Example, Kind};

#[derive(Default)]
pub struct Groups {
    commits: Vec<Commit>,
    /// Each client's latest commit, and while it awaits an answer its group and offsets.
    latest: BTreeMap<ClientId, (usize, Option<Awaited>)>,
    registers: BTreeMap<String, BTreeMap<Partition, Register>>,
    assignments: u64,
}

struct Awaited {
    group: String,
    offsets: Vec<(Partition, Offset)>,
    reset: bool,
}

struct Commit {
    client: ClientId,
    began: Stamp,
    acknowledged: Stamp,
    /// When its client next committed.
    next: Stamp,
}

/// One group in one partition.
#[derive(Default)]
struct Register {
    by_offset: BTreeMap<Offset, Vec<usize>>,
    /// When each commit was acknowledged, with the one that began last of it and all before, and that one's offset.
    acknowledged: Vec<(Stamp, usize, Offset)>,
    answers: Vec<Answer>,
    /// Members have been given all that is below this, since the last reset.
    covered: Offset,
    gaps: Vec<Gap>,
}

struct Answer {
    node: NodeId,
    asked: Stamp,
    answered: Stamp,
    offset: Offset,
}

struct Gap {
    offsets: Range<Offset>,
    client: ClientId,
    at: Stamp,
}

impl Groups {
    pub fn push(&mut self, facts: &Facts, entry: &Entry) -> Result<(), InvalidHistory> {
        let t = entry.t;
        match &entry.event {
            Event::Rebalanced { assigned, .. } => self.assignments += u64::from(*assigned),
            Event::Poll { client, partition, records, .. } => {
                let Some(group) = facts.groups.get(client) else { return Ok(()) };
                let register = self.register(group, *partition);
                for (offset, _) in records {
                    let offsets = register.covered..*offset;
                    register.gaps.extend((!offsets.is_empty()).then_some(Gap {
                        offsets,
                        client: *client,
                        at: t,
                    }));
                    register.covered = register.covered.max(offset.saturating_add(1));
                }
            }
            Event::OffsetCommit { client, group, offsets, reset } => {
                let index = self.commits.len();
                self.commits.push(Commit { client: *client, began: t, acknowledged: NEVER, next: NEVER });
                let awaited = Awaited { group: group.clone(), offsets: offsets.clone(), reset: *reset };
                if let Some((before, _)) = self.latest.insert(*client, (index, Some(awaited))) {
                    self.commits[before].next = t;
                }
                for (partition, offset) in offsets {
                    let register = self.register(group, *partition);
                    register.by_offset.entry(*offset).or_default().push(index);
                    // A reset may also be meant to skip.
                    register.covered = if *reset { register.covered.max(*offset) } else { register.covered };
                }
            }
            Event::OffsetCommitted { client, error } => {
                let awaited =
                    self.latest.get_mut(client).and_then(|(index, awaited)| Some((*index, awaited.take()?)));
                let (index, awaited) = awaited.ok_or(InvalidHistory::NoOffsetCommit(*client))?;
                if error.is_none() {
                    self.acknowledge(t, index, awaited);
                }
            }
            Event::GroupOffsets { node, asked, group, offsets } => {
                for &(partition, offset) in offsets {
                    let register = self.register(group, partition);
                    // Most show just what is expected, and need not be kept.
                    if register.expected(*asked).map_or(-1, |(_, expected)| expected) != offset {
                        register.answers.push(Answer { node: *node, asked: *asked, answered: t, offset });
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn judge(&self, facts: &Facts, losses: &Losses, findings: &mut Findings, counts: &mut Counts) {
        counts.assignments = self.assignments;
        counts.offset_commits =
            self.commits.iter().filter(|commit| commit.acknowledged != NEVER).count() as u64;
        for (group, registers) in &self.registers {
            for (&partition, register) in registers {
                for anomaly in register.gaps.iter().filter_map(|gap| skip(facts, group, partition, gap)) {
                    losses.report_as_lost_state_or_defect(
                        findings,
                        [partition],
                        &[Coordinated::Groups],
                        anomaly,
                    );
                }
                let mut wrong: Vec<_> = register
                    .answers
                    .iter()
                    .filter(|it| is_current(facts, it) && !self.explains(facts, register, it))
                    .collect();
                wrong.dedup_by_key(|answer| (register.expected(answer.asked), answer.offset));
                for answer in wrong {
                    let anomaly = self.lost_offset(group, partition, register, answer);
                    losses.report_as_lost_state_or_defect(findings, [], &[Coordinated::Groups], anomaly);
                }
            }
        }
    }

    fn register(&mut self, group: &str, partition: Partition) -> &mut Register {
        self.registers.entry(group.to_owned()).or_default().entry(partition).or_default()
    }

    fn acknowledge(&mut self, t: Stamp, index: usize, Awaited { group, offsets, reset }: Awaited) {
        self.commits[index].acknowledged = t;
        for (partition, offset) in offsets {
            let register = self.register(&group, partition);
            let (latest, its_offset) =
                register.expected(NEVER).filter(|(other, _)| *other > index).unwrap_or((index, offset));
            register.acknowledged.push((t, latest, its_offset));
            if reset {
                register.covered = offset;
            }
        }
    }

    fn explains(&self, facts: &Facts, register: &Register, answer: &Answer) -> bool {
        let superseded_at = register.expected(answer.asked).map_or(0, |(index, _)| self.commits[index].began);
        let mut commits =
            register.by_offset.get(&answer.offset).into_iter().flatten().map(|index| &self.commits[*index]);
        commits.any(|&Commit { client, began, acknowledged, next }| {
            let may_be_late = || {
                facts.coordinators.may_have_repeated(client, Coordinated::Groups, [began, acknowledged, next])
            };
            began < answer.answered && (acknowledged > superseded_at || may_be_late())
        })
    }

    fn lost_offset(
        &self,
        group: &str,
        partition: Partition,
        register: &Register,
        answer: &Answer,
    ) -> Anomaly {
        let shown = if answer.offset < 0 { "none".to_owned() } else { answer.offset.to_string() };
        let expected = register.expected(answer.asked);
        let before = expected.map_or("had no commit acknowledged".to_owned(), |(index, offset)| {
            format!("had {offset} acknowledged at {}", time(self.commits[index].acknowledged))
        });
        let detail = format!(
            "group {group:?} {before}, but broker {} showed {shown} at {}",
            answer.node,
            time(answer.answered)
        );
        Anomaly {
            kind: Kind::GroupOffsetLost,
            what: "A group's offset is neither the last one that it had committed nor one that can have come after.",
            example: Example {
                partition: Some(partition),
                offset: expected.map(|(_, offset)| offset),
                detail,
                ..Example::default()
            },
        }
    }
}

impl Register {
    /// The commit that began last of those acknowledged before the stamp, and its offset.
    fn expected(&self, before: Stamp) -> Option<(usize, Offset)> {
        let known = &self.acknowledged[..self.acknowledged.partition_point(|(at, ..)| *at < before)];
        known.last().map(|(_, index, offset)| (*index, *offset))
    }
}

/// A deposed coordinator keeps answering from its old state.
fn is_current(facts: &Facts, &Answer { node, asked, answered, .. }: &Answer) -> bool {
    let leaderships = &facts.coordinators.leaderships;
    let sole = leaderships
        .get(&(Coordinated::Groups, 0))
        .filter(|_| !leaderships.contains_key(&(Coordinated::Groups, 1)));
    match sole.filter(|_| facts.controller_seen_until > answered) {
        Some(leadership) => leadership.led_throughout(node, asked, answered),
        None => facts.course.was_calm(asked, answered),
    }
}

fn skip(facts: &Facts, group: &str, partition: Partition, gap: &Gap) -> Option<Anomaly> {
    let (offset, record) =
        first_passed_over(facts, partition, gap.offsets.clone(), facts.read_committed.contains(&gap.client))?;
    let detail = format!(
        "no member of group {group:?} was given it, and consumer {} went on from {} at {}",
        gap.client,
        gap.offsets.end,
        time(gap.at)
    );
    let example = Example::at(partition, offset, facts.records[record].value, detail);
    Some(Anomaly { kind: Kind::PollSkip, what: "A group passed over records that are in the log.", example })
}
