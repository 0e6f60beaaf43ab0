//! Gathers finished runs by what they found, each group with a few runs to reproduce it from.

use std::collections::BTreeMap;
use std::path::Path;

use highwater_checker::{Cause, Kind};
use highwater_report::campaign::{FindingGroup, FindingStatus, Group, KeptRun, Outcome};
use highwater_runner::scenario::trust;
use highwater_runner::scenario::{Scenario, Workload};
use highwater_runner::store::PAGE_FILE;

use super::Plan;
use super::configure::as_argument;
use super::record::Record;

const MAX_EXAMPLES: usize = 3;
/// Reasons hold times and node numbers, so there can be as many as there are runs.
const MAX_REASONS: usize = 10;
const OTHER_REASONS: &str = "other reasons, which each run's result.json gives";
const PERMITTED: &str = "The guarantee permits this. Each run's result.json says why.";

pub struct Groups<'a> {
    plan: &'a Plan,
    folder: &'a Path,
    pub findings: BTreeMap<(FindingStatus, Kind, Option<Cause>), FindingGroup>,
    /// By configuration.
    pub missed: BTreeMap<usize, Group>,
    /// By reason.
    pub unproven: BTreeMap<String, Group>,
    pub retried: BTreeMap<String, Group>,
}

impl<'a> Groups<'a> {
    pub fn new(plan: &'a Plan, folder: &'a Path) -> Self {
        let (findings, missed, unproven, retried) = Default::default();
        Self { plan, folder, findings, missed, unproven, retried }
    }

    pub fn add(&mut self, record: &Record, first_try: Option<&Record>) {
        let Self { plan, folder, .. } = *self;
        let join = |group: &mut Group, record: &Record| {
            group.runs += 1;
            if group.examples.len() < MAX_EXAMPLES {
                group.examples.push(witness(record, plan, folder));
            }
        };
        for found in &record.findings {
            let (standing, kind, cause) = (record.standing(found, plan), found.kind, found.cause);
            let finding = self.findings.entry((standing, kind, cause)).or_insert_with(|| {
                let group = Group::new(found.explanation.as_deref().unwrap_or(PERMITTED));
                FindingGroup { kind, cause, count: 0, permitted: found.permitted, standing, group }
            });
            finding.count = finding.count.saturating_add(found.count);
            if found.permitted {
                finding.group.runs += 1;
            } else {
                join(&mut finding.group, record);
            }
        }
        match (record.outcome(plan), first_try) {
            (Outcome::Inconclusive, _) => join(by_reason(&mut self.unproven, record), record),
            (_, Some(first)) => join(by_reason(&mut self.retried, first), first),
            _ => {}
        }
        if record.outcome(plan) == Outcome::Failed && record.expects_violation(plan) {
            let configuration = record.attempt.configuration;
            let name = &plan.configurations[configuration].name;
            let group = || Group::new(&format!("{name} was expected to show a violation, and passed."));
            join(self.missed.entry(configuration).or_insert_with(group), record);
        }
    }
}

fn by_reason<'a>(groups: &'a mut BTreeMap<String, Group>, record: &Record) -> &'a mut Group {
    let has_room = groups.len() < MAX_REASONS || groups.contains_key(record.inconclusive_reason());
    let reason = if has_room { record.inconclusive_reason() } else { OTHER_REASONS };
    groups.entry(reason.to_owned()).or_insert_with(|| Group::new(reason))
}

pub fn witness(record: &Record, plan: &Plan, campaign: &Path) -> KeptRun {
    let (attempt, folder) = (record.attempt, record.attempt.folder());
    let configuration = &plan.configurations[attempt.configuration];
    let mut replay = vec![as_argument(&campaign.join(&folder))];
    replay.extend(flags_to_repeat(&configuration.scenario).unwrap_or_default());
    // A service's command is never stored.
    let app = if configuration.workload == Workload::App.name() { " --app \"$YOUR_COMMAND\"" } else { "" };
    KeptRun {
        seed: attempt.seed,
        configuration: configuration.name.clone(),
        page: record.page.then(|| format!("{folder}/{PAGE_FILE}")),
        folder,
        replay: command("replay", &replay) + app,
        run: format!("{} --seed {}{app}", command("run", &configuration.arguments), attempt.seed),
    }
}

/// A replay runs no program that a folder names, unless it is named again.
fn flags_to_repeat(scenario: &str) -> anyhow::Result<Vec<String>> {
    let scenario = Scenario::parse(scenario.as_bytes())?;
    let demands = trust::demands(&scenario, &Scenario::default());
    let is_demanded = |(flag, value): &(String, String)| {
        let sets = |key: &String| value.split('=').next() == Some(key);
        demands.iter().any(|demand| demand.flag == flag && demand.key.as_ref().is_none_or(sets))
    };
    let flags = scenario.as_flags()?.into_iter().filter(is_demanded);
    Ok(flags.flat_map(|(flag, value)| [format!("--{flag}"), value]).collect())
}

/// A line for a POSIX shell.
pub fn command(verb: &str, arguments: &[String]) -> String {
    let quote = |word: &String| {
        // shlex would quote these too, which makes every setting harder to read.
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:=,".contains(&byte);
        if word.bytes().all(plain) && word.starts_with(|first| first != '=') {
            return format!(" {word}");
        }
        format!(" {}", shlex::Quoter::new().allow_nul(true).quote(word).expect("only a NUL is ever refused"))
    };
    format!("highwater {verb}{}", arguments.iter().map(quote).collect::<String>())
}
