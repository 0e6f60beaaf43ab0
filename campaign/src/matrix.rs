//! The campaign file: a matrix of targets, workloads, settings and scenarios.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use highwater_checker::Verdict;
use highwater_nemesis::Length;
use highwater_runner::scenario::builtin;
use highwater_runner::scenario::file::{check_format, format_of, key_of_a_campaign, parse_toml, read_file};
use highwater_runner::{Scenario, TargetSpec, Workload};
use serde::Deserialize;

/// The version of the format that this release reads.
const FORMAT: u32 = 1;
/// In a list of scenarios, random faults from the seed.
const RANDOM: &str = "random";
const MAX_COMBINATIONS: usize = 1_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CampaignFile {
    #[serde(rename = "format")]
    _format: Option<u32>,
    pub name: Option<String>,
    pub seed: Option<u64>,
    pub runs: Option<u64>,
    pub time_limit: Option<Length>,
    pub jobs: Option<u32>,
    pub fail_fast: bool,
    pub allow: Vec<String>,
    defaults: Scenario,
    // The keys of a `Block` again, because errors in a flattened struct lose their line.
    targets: Option<Vec<TargetSpec>>,
    workloads: Option<Vec<Workload>>,
    settings: Option<Vec<Scenario>>,
    scenarios: Option<Vec<PathBuf>>,
    expect: Option<Verdict>,
    matrix: Vec<Block>,
    /// Paths in the file are relative to this.
    #[serde(skip)]
    folder: PathBuf,
    /// The scenario that stands for the whole file. It may have come from a pipe, which cannot be read again.
    #[serde(skip)]
    only: Option<Scenario>,
}

/// One cross product. What it leaves out comes from the top of the file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Block {
    targets: Option<Vec<TargetSpec>>,
    workloads: Option<Vec<Workload>>,
    settings: Option<Vec<Scenario>>,
    scenarios: Option<Vec<PathBuf>>,
    expect: Option<Verdict>,
}

/// One cell of the matrix.
pub struct Combination {
    /// What `highwater run` would be given to load `base`. None for random faults.
    pub source: Option<PathBuf>,
    pub base: Scenario,
    /// Everything that the file lays over `base`.
    pub overlay: Scenario,
    /// The entry of `settings` within that.
    pub settings: Scenario,
    pub expect: Option<Verdict>,
}

impl CampaignFile {
    /// A built-in scenario or a scenario file stands for a matrix of one.
    pub fn load(source: &Path) -> Result<Self> {
        let scenario = match source.to_str().and_then(builtin::find) {
            Some(scenario) => scenario,
            None => {
                let bytes = read_file(source)?;
                let file = str::from_utf8(&bytes).map_or(Ok(None), Self::parse);
                if let Some(file) = file.with_context(|| format!("in {}", source.display()))? {
                    return Ok(Self { folder: source.parent().unwrap_or(Path::new("")).to_owned(), ..file });
                }
                Scenario::from_file(source, &bytes)?
            }
        };
        let source = if source == Path::new(RANDOM) { Path::new(".").join(source) } else { source.into() };
        Ok(Self {
            seed: scenario.seed,
            scenarios: Some(vec![source]),
            only: Some(scenario),
            ..Self::default()
        })
    }

    /// None if the text has no key that marks a campaign.
    fn parse(text: &str) -> Result<Option<Self>> {
        let table: toml::Table = parse_toml(text)?;
        if key_of_a_campaign(&table).is_none() {
            return Ok(None);
        }
        check_format("campaign", format_of(&table), FORMAT)?;
        let file: Self = parse_toml(text)?;
        let lists = file.matrix.iter().map(|block| &block.settings).chain([&file.settings]);
        for settings in lists.flatten().flatten().chain([&file.defaults]) {
            ensure!(settings.seed.is_none(), "a seed belongs at the top of the file, as the first of many");
            if let Some(key) = settings.key_beyond_flags()? {
                bail!("{key} is no setting; put it in a scenario file, and name that file under scenarios");
            }
        }
        let mut expected = file.matrix.iter().map(|block| block.expect).chain([file.expect]);
        ensure!(
            !expected.any(|verdict| verdict == Some(Verdict::Inconclusive)),
            "expect must be pass or violation: an inconclusive run proves nothing, so it is never a success"
        );
        Ok(Some(file))
    }

    pub fn combinations(&self) -> Result<Vec<Combination>> {
        let whole = [Block::default()];
        let mut combinations = Vec::new();
        for block in if self.matrix.is_empty() { &whole[..] } else { &self.matrix } {
            let targets = axis("targets", &block.targets, &self.targets)?;
            let workloads = axis("workloads", &block.workloads, &self.workloads)?;
            let settings = axis("settings", &block.settings, &self.settings)?;
            let scenarios = axis("scenarios", &block.scenarios, &self.scenarios)?;
            let sizes = [targets.len(), workloads.len(), settings.len(), scenarios.len()];
            ensure!(
                sizes.into_iter().fold(1, usize::saturating_mul) <= MAX_COMBINATIONS - combinations.len(),
                "the matrix has more than {MAX_COMBINATIONS} combinations; split the campaign"
            );
            for scenario in scenarios {
                let source = scenario.and_then(|entry| self.source_of(entry));
                let base = match &self.only {
                    Some(only) => only.clone(),
                    None => source.as_deref().map(Scenario::load).transpose()?.unwrap_or_default(),
                };
                for settings in settings.iter().map(|entry| entry.cloned().unwrap_or_default()) {
                    for overlay in self.overlays(&settings, &targets, &workloads) {
                        combinations.push(Combination {
                            source: source.clone(),
                            base: base.clone(),
                            overlay,
                            settings: settings.clone(),
                            expect: block.expect.or(self.expect),
                        });
                    }
                }
            }
        }
        Ok(combinations)
    }

    fn source_of(&self, entry: &Path) -> Option<PathBuf> {
        match entry.to_str() {
            Some(RANDOM) => None,
            Some(name) if builtin::find(name).is_some() => Some(entry.to_owned()),
            _ => Some(self.folder.join(entry)),
        }
    }

    fn overlays(
        &self,
        settings: &Scenario,
        targets: &[Option<&TargetSpec>],
        workloads: &[Option<&Workload>],
    ) -> Vec<Scenario> {
        let common = self.defaults.overlaid(settings);
        let pairs =
            targets.iter().flat_map(|target| workloads.iter().map(move |workload| (target, workload)));
        let overlays = pairs.map(|(target, workload)| {
            let mut overlay = common.clone();
            overlay.target = target.cloned().or(overlay.target);
            overlay.workload = workload.copied().or(overlay.workload);
            overlay.anchor_paths(&self.folder);
            overlay
        });
        overlays.collect()
    }
}

/// An axis that is not given has one entry, which sets nothing.
fn axis<'a, T>(key: &str, own: &'a Option<Vec<T>>, top: &'a Option<Vec<T>>) -> Result<Vec<Option<&'a T>>> {
    let Some(entries) = own.as_ref().or(top.as_ref()) else { return Ok(vec![None]) };
    ensure!(!entries.is_empty(), "{key} is an empty list, so nothing would run; fill it or leave it out");
    Ok(entries.iter().map(Some).collect())
}
