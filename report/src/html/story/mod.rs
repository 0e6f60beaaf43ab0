//! The story of each example: what the history shows of its record, and of the logs around its offset.
//!
//! `evidence` collects the events, `loss_cause` picks the election that lost the record, and `steps` and `logs`
//! write the HTML.

mod cluster_state;
mod cluster_steps;
mod evidence;
mod late_request;
mod logs;
mod loss_cause;
mod producers;
mod scenario_faults;
mod steps;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};

use highwater_checker::availability::SendInfo;
use highwater_checker::{Kind, RunResult};
use highwater_history::{Entry, Event, Header, Partition, Stamp};
use maud::{Markup, html};

use super::words::problem;
use cluster_state::ClusterState;
use evidence::Evidence;
use scenario_faults::ScenarioFaults;
use steps::Step;

/// Examples beyond these are listed without a story.
const MAX_STORIES: usize = 80;
/// The checker rounds the times in its messages to this.
const ROUNDING: Stamp = 10_000_000;

/// The index of a finding, and of one of its examples.
pub type ExampleId = (usize, usize);

/// An example's story as HTML, with the times of its first and last step.
#[derive(Default)]
pub struct StoryHtml {
    pub html: Markup,
    pub span: Option<(Stamp, Stamp)>,
}

struct Story {
    kind: Kind,
    /// None for an example outside any partition, such as a crash.
    evidence: Option<Evidence>,
    /// The times that the checker's message mentions.
    mentioned: Vec<Stamp>,
    /// For an example that is a single event, such as a crash, that event.
    event: Option<Step>,
}

#[derive(Default)]
pub struct Stories {
    stories: BTreeMap<ExampleId, Story>,
    cluster: ClusterState,
    /// None for random faults.
    scenario_faults: Option<ScenarioFaults>,
    /// Mentioned times that the history has not reached yet.
    ahead: BTreeSet<(Stamp, Option<Partition>)>,
}

impl Stories {
    pub fn new(result: &RunResult, header: &Header) -> Self {
        let mut ids: Vec<ExampleId> = (result.findings.iter().enumerate())
            .flat_map(|(finding, it)| (0..it.examples.len()).map(move |example| (finding, example)))
            .collect();
        // Every finding's first example comes before any second one.
        ids.sort_by_key(|(finding, example)| (*example, *finding));
        let scenario_faults = result.scenario.as_ref().map(|_| ScenarioFaults::default());
        let mut all = Self { cluster: ClusterState::new(&header.target), scenario_faults, ..Self::default() };
        for id in ids.into_iter().take(MAX_STORIES) {
            let finding = &result.findings[id.0];
            let example = &finding.examples[id.1];
            let mentioned = mentioned_times(&example.detail);
            all.ahead.extend(mentioned.iter().map(|t| (*t, example.partition)));
            all.cluster.watch(example.partition);
            let story = Story {
                kind: finding.kind,
                evidence: Evidence::new(finding, example),
                mentioned,
                event: None,
            };
            all.stories.insert(id, story);
        }
        all
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.cluster.partitions()
    }

    /// Calls `keep_detail` if this entry is a step in some story.
    pub fn push(
        &mut self,
        entry: &Entry,
        sending: Option<SendInfo>,
        mut keep_detail: impl FnMut(Option<Partition>),
    ) {
        while let Some((_, partition)) = self.ahead.first().copied().filter(|(t, _)| *t <= entry.t) {
            self.ahead.pop_first();
            keep_detail(partition);
        }
        for evidence in self.stories.values_mut().filter_map(|story| story.evidence.as_mut()) {
            if evidence.push(entry, sending, &self.cluster) {
                keep_detail(Some(evidence.partition));
            }
        }
        if let Some(story) = self.story_of_event(entry) {
            story.event = problem(&entry.event).map(|(_, text)| Step::problem(entry.t, text));
            keep_detail(story.evidence.as_ref().map(|evidence| evidence.partition));
        }
        self.scenario_faults.iter_mut().for_each(|faults| faults.push(entry, &self.cluster));
        self.cluster.push(entry);
    }

    /// A scenario's faults in order, as plain text.
    pub fn scenario_faults(&self) -> Vec<String> {
        self.scenario_faults.iter().flat_map(ScenarioFaults::lines).collect()
    }

    pub fn render(&self, id: ExampleId) -> StoryHtml {
        let Some(story) = self.stories.get(&id) else { return StoryHtml::default() };
        let loss_cause = story.evidence.as_ref().and_then(loss_cause::find);
        let (mut steps, left_out) = story
            .evidence
            .as_ref()
            .map(|evidence| steps::of(evidence, loss_cause.as_ref()))
            .unwrap_or_default();
        steps.extend(story.event.clone());
        steps.sort_by_key(|step| step.t);
        let times =
            || steps.iter().filter(|step| !step.is_final).map(|step| step.t).chain(story.mentioned.clone());
        let tables = html! {
            @if let Some(evidence) = &story.evidence {
                @for transaction in &evidence.transactions { (transaction.html()) }
                (logs::html(evidence, loss_cause.as_ref()))
            }
        };
        let html = html! {
            @if !steps.is_empty() { (steps::html(&steps, left_out)) }
            @if !tables.0.is_empty() { div { (tables) } }
        };
        StoryHtml { html, span: times().min().zip(times().max()) }
    }

    /// The first story of this kind that still lacks its event. The checker lists examples in history order.
    fn story_of_event(&mut self, entry: &Entry) -> Option<&mut Story> {
        let kind = match entry.event {
            Event::Exited { .. } => Kind::BrokerCrash,
            Event::MetadataLost { .. } => Kind::LostMetadata,
            Event::NoRecovery { .. } => Kind::NoRecovery,
            Event::Logged { .. } => Kind::UnexpectedError,
            Event::Corrupt { .. } => Kind::CorruptRecord,
            _ => return None,
        };
        // Not every exit or logged problem is a finding, but the example of one gives its time.
        let is_at_this_time = |story: &Story| {
            !matches!(kind, Kind::BrokerCrash | Kind::UnexpectedError)
                || story.mentioned.first().is_some_and(|t| t.abs_diff(entry.t) <= ROUNDING)
        };
        self.stories
            .values_mut()
            .find(|story| story.kind == kind && story.event.is_none() && is_at_this_time(story))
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
