//! The ways to make a scenario smaller. Each lists its candidates, boldest first, and all are smaller than what it was
//! given, so the search ends.

use std::time::Duration;

use highwater_history::Partition;
use highwater_nemesis::{Length, Step};
use highwater_runner::scenario::{AcksList, ExtraList, Scenario};

use super::steps::{count_faults, episodes, renumber_partitions, without};

/// A wait this short is removed or left alone. Halving it further would make a test that depends on the machine.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const SHORTEST_TIME: Duration = Duration::from_secs(1);

pub type Reduction = fn(&Scenario, &[Step]) -> Vec<Scenario>;

/// In the order of what they save.
pub const ALL: &[Reduction] = &[
    less_time,
    fewer_episodes,
    fewer_faults,
    fewer_extras,
    fewer_partitions,
    fewer_clients,
    fewer_other_steps,
    shorter_waits,
];

/// Short stretches of a long plan: those around the `suspect` fault, and then every single episode, nearest first.
pub fn excerpts(scenario: &Scenario, steps: &[Step], suspect: usize) -> Vec<Scenario> {
    let episodes = episodes(steps);
    let mut faults_so_far = 0;
    let holds_suspect = |episode: &&[Step]| {
        faults_so_far += count_faults(episode);
        faults_so_far > suspect
    };
    let centre = episodes.iter().position(holds_suspect).unwrap_or(0);
    let mut others: Vec<_> = (0..episodes.len()).filter(|index| *index != centre).collect();
    others.sort_by_key(|index| index.abs_diff(centre));
    let around = [centre..centre + 1, centre..centre + 2, centre.saturating_sub(1)..centre + 1];
    let mut ranges: Vec<_> =
        around.into_iter().chain(others.into_iter().map(|index| index..index + 1)).collect();
    ranges.retain(|range| range.end <= episodes.len() && range.len() < episodes.len());
    ranges.into_iter().map(|range| scenario.with_steps(&episodes[range].concat())).collect()
}

fn less_time(scenario: &Scenario, _: &[Step]) -> Vec<Scenario> {
    let Some(Length(time)) = scenario.time.filter(|time| time.0 > SHORTEST_TIME) else { return Vec::new() };
    let halved = Duration::from_secs(time.as_secs() / 2).max(SHORTEST_TIME);
    [SHORTEST_TIME, halved].map(|time| Scenario { time: Some(Length(time)), ..scenario.clone() }).into()
}

/// Without a half, then a quarter and so on. Later ones go first: that leaves a simulated run the same up to there.
fn fewer_episodes(scenario: &Scenario, steps: &[Step]) -> Vec<Scenario> {
    let episodes = episodes(steps);
    let sizes =
        std::iter::successors(Some(episodes.len() / 2), |size| Some(size / 2)).take_while(|size| *size > 0);
    let cuts = sizes.flat_map(|size| {
        (1..=episodes.len()).rev().step_by(size).map(move |end| end.saturating_sub(size)..end)
    });
    cuts.map(|cut| scenario.with_steps(&[&episodes[..cut.start], &episodes[cut.end..]].concat().concat()))
        .collect()
}

fn fewer_faults(scenario: &Scenario, steps: &[Step]) -> Vec<Scenario> {
    without_each(scenario, steps, |step| matches!(step, Step::Fault(_)))
}

fn fewer_other_steps(scenario: &Scenario, steps: &[Step]) -> Vec<Scenario> {
    without_each(scenario, steps, |step| !matches!(step, Step::Fault(_)))
}

fn without_each(scenario: &Scenario, steps: &[Step], chosen: fn(&Step) -> bool) -> Vec<Scenario> {
    let indices = (0..steps.len()).rev().filter(|index| chosen(&steps[*index]));
    indices.map(|index| scenario.with_steps(&without(steps, index))).collect()
}

fn fewer_extras(scenario: &Scenario, _: &[Step]) -> Vec<Scenario> {
    let extras = scenario.extras.as_ref().map_or(&[][..], |extras| &extras.0);
    let without_extra = |index: usize| ExtraList([&extras[..index], &extras[index + 1..]].concat());
    (0..extras.len())
        .map(|index| Scenario { extras: Some(without_extra(index)), ..scenario.clone() })
        .collect()
}

fn fewer_partitions(scenario: &Scenario, steps: &[Step]) -> Vec<Scenario> {
    let present = scenario.partitions.unwrap_or(1);
    let mut counts = vec![1, present / 2, present - 1];
    counts.retain(|count| (1..present).contains(count));
    counts.dedup();
    let with_count = |count: u32| {
        let mut fewer = scenario.with_steps(&renumber_partitions(steps, |index| index % count as Partition));
        fewer.partitions = Some(count);
        fewer
    };
    counts.into_iter().map(with_count).collect()
}

fn fewer_clients(scenario: &Scenario, _: &[Step]) -> Vec<Scenario> {
    let producers = scenario.acks.as_ref().map_or(&[][..], |acks| &acks.0);
    let spare = if producers.len() > 1 { producers.len() } else { 0 };
    let without_producer = |index: usize| AcksList([&producers[..index], &producers[index + 1..]].concat());
    let mut candidates: Vec<_> = (0..spare)
        .map(|index| Scenario { acks: Some(without_producer(index)), ..scenario.clone() })
        .collect();
    candidates
        .extend((scenario.consumers != Some(1)).then(|| Scenario { consumers: Some(1), ..scenario.clone() }));
    candidates
}

fn shorter_waits(scenario: &Scenario, steps: &[Step]) -> Vec<Scenario> {
    let halve = |(index, step): (usize, &Step)| {
        let Step::Wait(length) = step else { return None };
        let half = Some(Duration::from_millis(length.as_millis() as u64 / 2))
            .filter(|half| *half >= SHORTEST_WAIT)?;
        Some(scenario.with_steps(&[&steps[..index], &[Step::Wait(half)], &steps[index + 1..]].concat()))
    };
    steps.iter().enumerate().filter_map(halve).collect()
}
