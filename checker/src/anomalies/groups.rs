//! `group-offset-lost`, and `poll-skip` by a whole group.
//!
//! A group's offset in a partition behaves like a register. OffsetFetch may return the latest commit that had been
//! acknowledged when the request was sent, or any commit that may have taken effect after that one.

use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{ClientId, Coordinated, Entry, Event, NodeId, Offset, Partition, Stamp};

use super::{Anomaly, Subject, first_skipped};
use crate::cluster::leadership::SEARCH_LIMIT;
use crate::facts::clients::Call;
use crate::facts::records::NEVER;
use crate::facts::{InvalidHistory, RunFacts};
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Counts, Example, Kind};

#[derive(Default)]
pub struct Groups {
    commits: Vec<Call>,
    /// Each client's latest commit, with its group and offsets while it awaits a response.
    latest: BTreeMap<ClientId, (usize, Option<Awaited>)>,
    registers: BTreeMap<String, BTreeMap<Partition, OffsetRegister>>,
    assignments: u64,
}

struct Awaited {
    group: String,
    offsets: Vec<(Partition, Offset)>,
    reset: bool,
}

/// One group's committed offset in one partition.
#[derive(Default)]
struct OffsetRegister {
    by_offset: BTreeMap<Offset, Vec<usize>>,
    /// One entry for each acknowledgement: its time, then the index and offset of the newest commit acknowledged so
    /// far. The newest is the one that began last.
    acknowledged: Vec<(Stamp, usize, Offset)>,
    answers: Vec<Answer>,
    /// The latest commit that OffsetFetch has returned, and when that request was sent.
    shown: Option<(usize, Stamp)>,
    reset: Option<usize>,
    /// Since the last reset, members have been given every record below this offset.
    covered: Offset,
    covered_at: Stamp,
    gaps: Vec<Gap>,
}

struct Answer {
    node: NodeId,
    asked: Stamp,
    answered: Stamp,
    offset: Offset,
    /// The latest commit that an earlier OffsetFetch had returned.
    shown_before: Option<(usize, Stamp)>,
}

struct Gap {
    offsets: Range<Offset>,
    client: ClientId,
    since: Stamp,
    at: Stamp,
    reset: Option<usize>,
}

impl Groups {
    pub fn push(&mut self, facts: &RunFacts, entry: &Entry) -> Result<(), InvalidHistory> {
        let t = entry.t;
        match &entry.event {
            Event::Rebalanced { assigned, .. } => self.assignments += u64::from(*assigned),
            Event::Poll { client, partition, records, .. } => {
                let Some(group) = facts.clients.groups.get(client) else { return Ok(()) };
                let register = self.register(group, *partition);
                for (offset, _) in records {
                    let offsets = register.covered..*offset;
                    register.gaps.extend((!offsets.is_empty()).then_some(Gap {
                        offsets,
                        client: *client,
                        since: register.covered_at,
                        at: t,
                        reset: register.reset,
                    }));
                    if *offset >= register.covered {
                        (register.covered, register.covered_at) = (offset.saturating_add(1), t);
                    }
                }
            }
            Event::OffsetCommit { client, group, offsets, reset } => {
                let index = self.commits.len();
                self.commits.push(Call { client: *client, began: t, acknowledged: NEVER, next: NEVER });
                let awaited = Awaited { group: group.clone(), offsets: offsets.clone(), reset: *reset };
                if let Some((before, _)) = self.latest.insert(*client, (index, Some(awaited))) {
                    self.commits[before].next = t;
                }
                for (partition, offset) in offsets {
                    let register = self.register(group, *partition);
                    register.by_offset.entry(*offset).or_default().push(index);
                    // A reset may skip records on purpose.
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
                    // Most responses have the expected offset, and need not be kept.
                    let expected = register.expected(*asked);
                    if expected.map_or(-1, |(_, expected)| expected) == offset {
                        register.shown = register.shown.max(expected.map(|(index, _)| (index, *asked)));
                    } else {
                        let (node, asked, shown_before) = (*node, *asked, register.shown);
                        register.answers.push(Answer { node, asked, answered: t, offset, shown_before });
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn find(&self, facts: &RunFacts, judge: &mut Judge, counts: &mut Counts) {
        counts.assignments = self.assignments;
        counts.offset_commits =
            self.commits.iter().filter(|commit| commit.acknowledged != NEVER).count() as u64;
        for (group, registers) in &self.registers {
            for (&partition, register) in registers {
                register.gaps.iter().for_each(|gap| self.report_gap(facts, judge, (group, partition), gap));
                let mut wrong: Vec<_> = register
                    .answers
                    .iter()
                    .filter(|it| is_current(facts, it) && !self.may_be_latest(register, it))
                    .collect();
                wrong.dedup_by_key(|answer| (register.expected(answer.asked), answer.offset));
                for answer in wrong {
                    self.report_offset(judge, (group, partition), register, answer);
                }
            }
        }
    }

    fn register(&mut self, group: &str, partition: Partition) -> &mut OffsetRegister {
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
                (register.covered, register.reset) = (offset, Some(index));
            }
        }
    }

    /// The commits of the returned offset that had begun before the response arrived, latest first.
    fn commits_of(&self, register: &OffsetRegister, answer: &Answer) -> impl Iterator<Item = Call> {
        let all = register.by_offset.get(&answer.offset).map_or(&[][..], Vec::as_slice);
        let begun = &all[..all.partition_point(|index| self.commits[*index].began < answer.answered)];
        begun.iter().rev().map(|index| self.commits[*index])
    }

    /// An older commit that was never acknowledged can also arrive late. `late_requests` decides how often.
    fn may_be_latest(&self, register: &OffsetRegister, answer: &Answer) -> bool {
        let superseded_at = register.expected(answer.asked).map_or(0, |(index, _)| self.commits[index].began);
        self.commits_of(register, answer).any(|commit| if commit.acknowledged == NEVER { commit.began } else { commit.acknowledged } > superseded_at)
    }

    fn report_gap(
        &self,
        facts: &RunFacts,
        judge: &mut Judge,
        (group, partition): (&str, Partition),
        gap: &Gap,
    ) {
        let Some(skipped @ (offset, record)) =
            first_skipped(facts, gap.client, partition, gap.offsets.clone())
        else {
            return;
        };
        let since = gap.since.max(facts.clients.opened_at.get(&gap.client).copied().unwrap_or(0));
        let subject = Subject::GroupGap {
            skipped,
            since,
            at: gap.at,
            reset: gap.reset.map(|index| self.commits[index]),
            inherited: self.commit_in_predecessor(facts, (group, partition), gap.offsets.end),
        };
        let what = "A consumer group skipped records that are in the log.";
        judge.report(Anomaly::new(Kind::PollSkip, what, partition, subject), || {
            let (client, next, at) = (gap.client, gap.offsets.end, time(gap.at));
            let detail = format!(
                "no member of group {group:?} was given it, and consumer {client} went on from offset {next} at {at}"
            );
            Example::at(partition, offset, facts.records[record].value, detail)
        });
    }

    fn commit_in_predecessor(
        &self,
        facts: &RunFacts,
        (group, partition): (&str, Partition),
        offset: Offset,
    ) -> Option<Call> {
        let earlier = self.registers[group].range(..partition).rev().take(SEARCH_LIMIT);
        let mut predecessors =
            earlier.filter(|(other, _)| facts.cluster.later_partitions.succeeds(partition, **other));
        predecessors.find_map(|(_, register)| {
            let index = *register.by_offset.get(&offset)?.last()?;
            let commit = self.commits[index];
            // Any other was overwritten by a later one.
            let is_last = register.expected(NEVER).is_some_and(|(last, _)| last == index);
            let may_have_late_copy = commit.acknowledged == NEVER
                || !facts.clients.errors(commit.client, commit.began, commit.next).is_empty();
            (is_last || may_have_late_copy).then_some(commit)
        })
    }

    fn report_offset(
        &self,
        judge: &mut Judge,
        (group, partition): (&str, Partition),
        register: &OffsetRegister,
        answer: &Answer,
    ) {
        let shown = if answer.offset < 0 { "none".to_owned() } else { answer.offset.to_string() };
        let expected = register.expected(answer.asked);
        let before = expected.map_or("had no commit acknowledged".to_owned(), |(index, offset)| {
            format!("had committed offset {offset} at {}", time(self.commits[index].acknowledged))
        });
        let detail = format!(
            "group {group:?} {before}, but broker {} returned {shown} at {}",
            answer.node,
            time(answer.answered)
        );
        let subject = Subject::GroupOffset {
            expected: expected.map(|(index, _)| self.commits[index]),
            last_shown: answer
                .shown_before
                .filter(|(shown, _)| expected.is_some_and(|(index, _)| index == *shown))
                .map(|(_, asked)| asked),
            earlier: (answer.offset >= 0)
                .then(|| self.commits_of(register, answer).take(SEARCH_LIMIT).collect()),
            at: answer.answered,
        };
        let what = "The coordinator returned an offset that is neither the group's last acknowledged commit nor a \
            later one.";
        judge.report(Anomaly::new(Kind::GroupOffsetLost, what, partition, subject), || {
            Example::in_partition(partition, expected.map(|(_, offset)| offset), detail)
        });
    }
}

impl OffsetRegister {
    /// Of the commits acknowledged before this time, the one that began last, and its offset.
    fn expected(&self, before: Stamp) -> Option<(usize, Offset)> {
        let known = &self.acknowledged[..self.acknowledged.partition_point(|(at, ..)| *at < before)];
        known.last().map(|(_, index, offset)| (*index, *offset))
    }
}

/// Whether the response came from the current coordinator. A former one keeps answering from its old state.
fn is_current(RunFacts { cluster, .. }: &RunFacts, &Answer { node, asked, answered, .. }: &Answer) -> bool {
    let mut logs = cluster.internal_logs(Coordinated::Groups);
    let sole = logs.next().filter(|_| logs.next().is_none());
    match sole.filter(|_| cluster.controller_seen_until > answered) {
        Some((_, log)) => log.leadership.led_throughout(node, asked, answered),
        None => cluster.disturbances.was_undisturbed(asked, answered),
    }
}
