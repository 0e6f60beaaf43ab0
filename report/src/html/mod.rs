//! `report.html`: one file that shows what happened in a run.
//!
//! Every word of the page is written here as HTML, so it reads without JavaScript. The script draws the timeline
//! from a block of JSON, and shows one example at a time.

mod cycle;
mod findings;
pub(crate) mod markup;
mod overview;
pub(crate) mod page;
mod story;
mod timeline;
mod words;

use highwater_checker::RunResult;
use highwater_checker::availability::InFlight;
use highwater_history::{Entry, Header};
use maud::{PreEscaped, html};

use page::{Page, unix_lines};
use story::Stories;
use timeline::Timeline;

/// How many replicas of one partition are shown, so that no history can make the page grow without limit.
const MAX_REPLICAS: usize = 9;

const TIMELINE: &str = include_str!("../../assets/timeline.html");
const STYLES: &[&str] = &[
    include_str!("../../assets/run.css"),
    include_str!("../../assets/timeline.css"),
    include_str!("../../assets/story.css"),
];
const SCRIPTS: &[&str] = &[
    include_str!("../../assets/draw.js"),
    include_str!("../../assets/model.js"),
    include_str!("../../assets/view.js"),
    include_str!("../../assets/node-lanes.js"),
    include_str!("../../assets/chart-lanes.js"),
    include_str!("../../assets/time-lanes.js"),
    include_str!("../../assets/controls.js"),
    include_str!("../../assets/timeline.js"),
    include_str!("../../assets/examples.js"),
];

/// What the page shows but the history lacks. The history leaves out a planted bug, so that the checker cannot
/// rely on it.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// The scenario's description.
    pub description: Option<String>,
    pub bug: Option<PlantedBug>,
}

#[derive(Clone, Debug)]
pub struct PlantedBug {
    pub name: String,
    /// What it makes the broker do. None if this release has no such bug.
    pub summary: Option<String>,
}

impl Setup {
    /// The page of a run, with its timeline. `entries` is the history from which `result` was judged. It is read
    /// once, and neither the memory used nor the page grows with its length.
    pub fn run_page(
        &self,
        result: &RunResult,
        header: &Header,
        entries: impl IntoIterator<Item = Entry>,
    ) -> String {
        let mut stories = Stories::new(result, header);
        let mut timeline = Timeline::new(result, header, &stories.partitions());
        let mut in_flight = InFlight::default();
        for entry in entries {
            let sending = in_flight.push(&entry);
            timeline.push(&entry, sending);
            stories.push(&entry, sending, |partition| timeline.keep_detail(partition));
        }
        self.render(result, Some(timeline), &stories)
    }

    /// The page of a result that has no history of a cluster behind it, such as an imported one.
    pub fn result_page(&self, result: &RunResult) -> String {
        self.render(result, None, &Stories::default())
    }

    fn render(&self, result: &RunResult, timeline: Option<Timeline>, stories: &Stories) -> String {
        let body = html! {
            (overview::html(result, self, &stories.scenario_faults()))
            @if timeline.is_some() { (PreEscaped(unix_lines(TIMELINE))) }
            (findings::examples(result, stories))
        };
        let (title, timeline_data) = (overview::title(result, self), timeline.map(Timeline::into_json));
        Page { title, body, styles: STYLES, scripts: SCRIPTS, timeline_data }.render()
    }
}
