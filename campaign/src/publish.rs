//! Keeps the four reports and the progress on stderr current, at a cost that stays in proportion to the runs.

use std::time::{Duration, Instant};

use anyhow::Result;
use highwater_report::campaign::{self as views, CampaignResult, Outcome};
use highwater_runner::stderr::say;
use highwater_runner::store::{JUNIT_FILE, PAGE_FILE, RESULT_FILE, SUMMARY_FILE};

use super::record::Record;
use super::{CampaignFolder, CampaignLog, Plan, tally};

/// Growth by one part in this many is worth a rewrite. All such rewrites together cost that many times the last.
const GROWTH: usize = 20;
/// Less growth waits this long, or as long as it takes to keep rewriting to one part in `TIME_SHARE` of the time.
const LEAST_INTERVAL: Duration = Duration::from_secs(2);
const TIME_SHARE: u32 = 200;
/// After this many lines of their own, runs are only summed up, and no more often than `SUMS_APART`.
const MAX_LINES: usize = 100;
const SUMS_APART: Duration = Duration::from_secs(10);

pub struct Publisher<'a> {
    folder: &'a CampaignFolder,
    /// How many records the files cover.
    published: usize,
    next: Instant,
    lines: usize,
    last_line: Instant,
}

impl<'a> Publisher<'a> {
    pub fn new(folder: &'a CampaignFolder) -> Self {
        Self { folder, published: 0, next: Instant::now(), lines: 0, last_line: Instant::now() }
    }

    pub fn is_due(&self, log: &CampaignLog) -> bool {
        let news = log.records().len() - self.published;
        news > 0 && (news * GROWTH >= self.published || Instant::now() >= self.next)
    }

    pub fn publish(&mut self, log: &CampaignLog) -> Result<CampaignResult> {
        let start = Instant::now();
        let result = tally::result(log, self.folder.path());
        self.folder.store_manifest(log)?;
        self.folder.replace(JUNIT_FILE, &views::junit(&result))?;
        self.folder.replace(SUMMARY_FILE, &views::markdown(&result))?;
        self.folder.replace(PAGE_FILE, &views::html(&result))?;
        self.folder.replace(RESULT_FILE, &(serde_json::to_string_pretty(&result)? + "\n"))?;
        self.published = log.records().len();
        self.next = Instant::now() + LEAST_INTERVAL.max(start.elapsed() * TIME_SHARE);
        if self.lines >= MAX_LINES && self.last_line.elapsed() >= SUMS_APART {
            self.last_line = Instant::now();
            say("So far", &result.outcomes.to_string());
        }
        Ok(result)
    }

    pub fn announce(&mut self, record: &Record, plan: &Plan) {
        if self.lines >= MAX_LINES {
            return;
        }
        (self.lines, self.last_line) = (self.lines + 1, Instant::now());
        let (attempt, outcome) = (record.attempt, record.outcome(plan));
        let why = match outcome {
            Outcome::Inconclusive if attempt.retry => {
                format!(", on its retry too: {}", record.inconclusive_reason())
            }
            Outcome::Inconclusive => format!(", to be retried: {}", record.inconclusive_reason()),
            _ => String::new(),
        };
        let name = &plan.configurations[attempt.configuration].name;
        say(outcome.name(), &format!("seed {}, {name}{why}", attempt.seed));
    }
}
