//! All that is known of a campaign: `campaign.json`, and the lines of `runs.jsonl`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use highwater_report::campaign::{Outcome, State};
use highwater_runner::scenario::file::check_format;
use highwater_runner::store::input::read_whole;
use serde::{Deserialize, Serialize};

use super::plan::{MAX_SHARDS, Plan};
use super::record::Record;

pub const MANIFEST_FILE: &str = "campaign.json";
pub const LOG_FILE: &str = "runs.jsonl";
/// Of the manifest, of a line of the log and of a run's result.
pub const MAX_JSON_MIB: u64 = 64;
/// The version of both files that this release writes.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// `highwater report` made this folder, so it answers for every shard.
    pub merged: bool,
    pub plan: Plan,
    /// One, unless it is merged.
    pub parts: Vec<Part>,
}

/// How far one shard got. A campaign that is not split is its own only shard.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub shard: u32,
    pub state: State,
    /// Why it halted.
    pub problem: Option<String>,
    /// In seconds since 1970.
    pub started: u64,
    /// Over every time that it was resumed.
    pub milliseconds: u64,
    /// The part of that which counts towards the time limit.
    pub milliseconds_of_limit: u64,
    pub cut_short: u64,
}

pub struct CampaignLog {
    pub manifest: Manifest,
    /// By index, and then by whether it is the retry.
    records: BTreeMap<(u64, bool), Record>,
}

/// Where a run stands after the attempts so far.
pub enum Progress<'a> {
    NotTried,
    AwaitsRetry(&'a Record),
    Finished { record: &'a Record, first_try: Option<&'a Record> },
}

impl CampaignLog {
    pub fn new(plan: Plan, parts: Vec<Part>, merged: bool) -> Self {
        Self { manifest: Manifest { format: FORMAT, merged, plan, parts }, records: BTreeMap::new() }
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(MANIFEST_FILE).is_file()
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let (manifest, log) = (folder.join(MANIFEST_FILE), folder.join(LOG_FILE));
        let manifest = read_manifest(&manifest).with_context(|| format!("in {}", manifest.display()))?;
        let mut read = Self { manifest, records: BTreeMap::new() };
        match File::open(&log) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => read.add_lines(&log, file.with_context(|| format!("cannot read {}", log.display()))?)?,
        }
        Ok(read)
    }

    fn add_lines(&mut self, path: &Path, file: File) -> Result<()> {
        let (mut file, mut line) = (BufReader::new(file), Vec::new());
        for number in 1_u64.. {
            let place = || format!("in {}, line {number}", path.display());
            line.clear();
            let length =
                (&mut file).take(MAX_JSON_MIB << 20).read_until(b'\n', &mut line).with_context(place)?;
            ensure!(
                (length as u64) < MAX_JSON_MIB << 20,
                "{}: it is over the limit of {MAX_JSON_MIB} MiB",
                place()
            );
            // A last line without its end was being written when the campaign died.
            if !line.ends_with(b"\n") {
                break;
            }
            if !line.trim_ascii().is_empty() {
                self.add(serde_json::from_slice(&line).with_context(place)?).with_context(place)?;
            }
        }
        Ok(())
    }

    pub fn add(&mut self, record: Record) -> Result<()> {
        let (Manifest { plan, parts, .. }, attempt) = (&self.manifest, record.attempt);
        let belongs = attempt.configuration < plan.configurations.len()
            && plan.runs.is_none_or(|runs| attempt.index < runs)
            && plan.seed.checked_add(attempt.index) == Some(attempt.seed)
            && parts.iter().any(|part| part.shard == plan.shard_of(attempt.index));
        ensure!(belongs, "the run with seed {} is not one of this campaign's", attempt.seed);
        let earlier = self.records.insert((attempt.index, attempt.retry), record);
        ensure!(earlier.is_none(), "the run with seed {} comes twice", attempt.seed);
        Ok(())
    }

    pub fn plan(&self) -> &Plan {
        &self.manifest.plan
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = &Record> + DoubleEndedIterator {
        self.records.values()
    }

    pub fn holds(&self, record: &Record) -> bool {
        self.records.get(&(record.attempt.index, record.attempt.retry)) == Some(record)
    }

    pub fn progress(&self, index: u64) -> Progress<'_> {
        let Some(first) = self.records.get(&(index, false)) else { return Progress::NotTried };
        if first.outcome(self.plan()) != Outcome::Inconclusive {
            return Progress::Finished { record: first, first_try: None };
        }
        match self.records.get(&(index, true)) {
            Some(retry) => Progress::Finished { record: retry, first_try: Some(first) },
            None => Progress::AwaitsRetry(first),
        }
    }

    /// Every run that was tried, in order.
    pub fn runs(&self) -> impl Iterator<Item = Progress<'_>> {
        self.records.keys().filter(|(_, retry)| !retry).map(|(index, _)| self.progress(*index))
    }
}

fn read_manifest(path: &Path) -> Result<Manifest> {
    let json: serde_json::Value = serde_json::from_slice(&read_whole(path, MAX_JSON_MIB)?)?;
    check_format("campaign", json["format"].as_u64(), FORMAT)?;
    let manifest: Manifest = serde_json::from_value(json)?;
    let Manifest { plan, parts, merged, .. } = &manifest;
    ensure!(!plan.configurations.is_empty(), "the plan has no configuration");
    ensure!(
        plan.shards <= MAX_SHARDS
            && (parts.len() == 1 || *merged && !parts.is_empty())
            && parts.is_sorted_by(|one, next| one.shard < next.shard)
            && parts.iter().all(|part| (1..=plan.shards).contains(&part.shard)),
        "its shards do not fit its plan"
    );
    Ok(manifest)
}
