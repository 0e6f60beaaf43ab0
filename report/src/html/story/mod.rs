//! The story of each example: what the history shows of its record, and of the logs around its offset.
//!
//! `trail` collects the evidence, `blame` picks the election that took a lost record, and `steps` and `logs` tell it.

mod blame;
mod cluster_steps;
mod late_request;
mod logs;
mod producers;
mod scene;
mod script;
mod steps;
mod trail;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};

use highwater_checker::{Kind, RunResult};
use highwater_history::{Entry, Event, Header, Partition, Stamp};
use maud::{Markup, html};

use super::in_flight::Sending;
use super::words::trouble;
use scene::Scene;
use script::Script;
use steps::Step;
use trail::Trail;

/// Examples beyond these are listed without a story.
const MAX_STORIES: usize = 80;
/// The checker rounds the times in its words to this.
const ROUNDING: Stamp = 10_000_000;

/// The index of a finding, and of one of its examples.
pub type ExampleId = (usize, usize);

/// An example's story as HTML, with the stretch of the run that it spans.
#[derive(Default)]
pub struct Told {
    pub html: Markup,
    pub span: Option<(Stamp, Stamp)>,
}

struct Story {
    kind: Kind,
    /// None for an example outside any partition, such as a crash.
    trail: Option<Trail>,
    /// The times that the checker's words give.
    mentioned: Vec<Stamp>,
    /// The event that the example is, if it is one.
    event: Option<Step>,
}

#[derive(Default)]
pub struct Stories {
    stories: BTreeMap<ExampleId, Story>,
    scene: Scene,
    /// None for random faults.
    script: Option<Script>,
    /// Mentioned times that the fold has yet to reach.
    ahead: BTreeSet<(Stamp, Option<Partition>)>,
}

impl Stories {
    pub fn new(result: &RunResult, header: &Header) -> Self {
        let mut ids: Vec<ExampleId> = (result.findings.iter().enumerate())
            .flat_map(|(finding, it)| (0..it.examples.len()).map(move |example| (finding, example)))
            .collect();
        // Every finding's first example comes before any second one.
        ids.sort_by_key(|(finding, example)| (*example, *finding));
        let script = result.scenario.as_ref().map(|_| Script::default());
        let mut all = Self { scene: Scene::new(&header.target), script, ..Self::default() };
        for id in ids.into_iter().take(MAX_STORIES) {
            let finding = &result.findings[id.0];
            let example = &finding.examples[id.1];
            let mentioned = mentioned_times(&example.detail);
            all.ahead.extend(mentioned.iter().map(|t| (*t, example.partition)));
            all.scene.watch(example.partition);
            let story =
                Story { kind: finding.kind, trail: Trail::new(finding, example), mentioned, event: None };
            all.stories.insert(id, story);
        }
        all
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.scene.partitions()
    }

    /// Calls `keep_detail` when this entry is a moment in some story.
    pub fn push(
        &mut self,
        entry: &Entry,
        sending: Option<Sending>,
        mut keep_detail: impl FnMut(Option<Partition>),
    ) {
        while let Some((_, partition)) = self.ahead.first().copied().filter(|(t, _)| *t <= entry.t) {
            self.ahead.pop_first();
            keep_detail(partition);
        }
        for trail in self.stories.values_mut().filter_map(|story| story.trail.as_mut()) {
            if trail.push(entry, sending, &self.scene) {
                keep_detail(Some(trail.partition));
            }
        }
        if let Some(story) = self.story_of_event(entry) {
            story.event = trouble(&entry.event).map(|(_, text)| Step::trouble(entry.t, text));
            keep_detail(story.trail.as_ref().map(|trail| trail.partition));
        }
        self.script.iter_mut().for_each(|script| script.push(entry, &self.scene));
        self.scene.push(entry);
    }

    /// A scenario's faults in order, as plain text.
    pub fn script(&self) -> Vec<String> {
        self.script.iter().flat_map(Script::lines).collect()
    }

    pub fn tell(&self, id: ExampleId) -> Told {
        let Some(story) = self.stories.get(&id) else { return Told::default() };
        let blame = story.trail.as_ref().and_then(blame::blame);
        let (mut steps, left_out) =
            story.trail.as_ref().map(|trail| steps::of(trail, blame.as_ref())).unwrap_or_default();
        steps.extend(story.event.clone());
        steps.sort_by_key(|step| step.t);
        let times =
            || steps.iter().filter(|step| !step.is_final).map(|step| step.t).chain(story.mentioned.clone());
        let tables = html! {
            @if let Some(trail) = &story.trail {
                @for transaction in &trail.transactions { (transaction.html()) }
                (logs::html(trail, blame.as_ref()))
            }
        };
        let html = html! {
            @if !steps.is_empty() { (steps::html(&steps, left_out)) }
            @if !tables.0.is_empty() { div { (tables) } }
        };
        Told { html, span: times().min().zip(times().max()) }
    }

    /// The first example that is such an event and has none yet. The checker keeps them in the same order.
    fn story_of_event(&mut self, entry: &Entry) -> Option<&mut Story> {
        let kind = match entry.event {
            Event::Exited { .. } => Kind::BrokerCrash,
            Event::MetadataLost { .. } => Kind::LostMetadata,
            Event::NoRecovery { .. } => Kind::NoRecovery,
            Event::Corrupt { .. } => Kind::CorruptRecord,
            _ => return None,
        };
        // Not every exit is a crash, but a crash's example gives its time.
        let is_then = |story: &Story| {
            kind != Kind::BrokerCrash
                || story.mentioned.first().is_some_and(|t| t.abs_diff(entry.t) <= ROUNDING)
        };
        self.stories.values_mut().find(|story| story.kind == kind && story.event.is_none() && is_then(story))
    }
}

/// The times in `read at 1.25s`. Only the first line is the checker's; a node's log may follow.
fn mentioned_times(detail: &str) -> Vec<Stamp> {
    let line = detail.lines().next().unwrap_or_default();
    let time = |after_at: &str| {
        let digits = after_at.split_once('s')?.0;
        let seconds: f64 =
            digits.parse().ok().filter(|_| digits.starts_with(|c: char| c.is_ascii_digit()))?;
        Some((seconds * 1e9) as Stamp)
    };
    line.split("at ").skip(1).filter_map(time).take(4).collect()
}
