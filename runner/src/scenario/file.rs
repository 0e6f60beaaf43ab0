//! Reads and writes scenario files, such as a run folder's `scenario.toml`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
pub use highwater_cluster::parse_toml;
use highwater_history::Expectation;
use serde::Serialize;

use super::{Scenario, builtin};
use crate::store::SCENARIO_FILE;
use crate::store::input::read_whole;

/// The version of the format that this release writes.
const FORMAT: u32 = 1;
/// The steps that a run of several days took must fit.
const MAX_FILE_MIB: u64 = 64;
/// No scenario file has any of these.
const CAMPAIGN_KEYS: &[&str] = &[
    "runs",
    "time-limit",
    "jobs",
    "fail-fast",
    "allow",
    "defaults",
    "targets",
    "workloads",
    "settings",
    "scenarios",
    "expect",
    "matrix",
];

impl Scenario {
    /// A built-in scenario of that name, or else a file.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        let source = source.as_ref();
        match source.to_str().and_then(builtin::find) {
            Some(scenario) => Ok(scenario),
            None => Self::from_file(source, &read_file(source)?),
        }
    }

    /// `bytes` are those of the file `source`.
    pub fn from_file(source: &Path, bytes: &[u8]) -> Result<Self> {
        let mut scenario = Self::parse(bytes).with_context(|| format!("in {}", source.display()))?;
        // The steps that a random run took are still random faults.
        if scenario.name.is_none() && !scenario.steps.is_empty() && !scenario.optional_faults {
            scenario.name = source.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        }
        scenario.anchor_paths(source.parent().unwrap_or(Path::new("")));
        Ok(scenario)
    }

    /// The text of a scenario file.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let Ok(text) = str::from_utf8(bytes) else {
            bail!("the file is not UTF-8 text, which TOML must be; save it as UTF-8");
        };
        let table = parse_toml(text)?;
        check_format("scenario", format_of(&table), FORMAT)?;
        if let Some(key) = key_of_a_campaign(&table) {
            let or_else =
                if key == "expect" { "; a scenario's expect is at-least-once or exactly-once" } else { "" };
            bail!(
                "it sets {key} as a campaign's file does, and such a file is for highwater campaign{or_else}"
            );
        }
        let scenario: Self = parse_toml(text)?;
        ensure!(scenario != Self::default(), "the file holds no setting and no step");
        scenario.steps()?;
        Ok(scenario)
    }

    /// The file form, with one step on each line and every value that may be a secret withheld.
    pub fn to_toml(&self) -> Result<String> {
        use std::mem::take;
        let mut settings = Self { format: Some(FORMAT), ..self.clone() };
        let steps = take(&mut settings.steps);
        let tables = Self {
            topic_config: take(&mut settings.topic_config),
            broker_config: take(&mut settings.broker_config),
            client_config: take(&mut settings.client_config),
            drawn: settings.drawn.take(),
            ..Self::default()
        };
        let mut text = toml::to_string(&settings)?;
        if !steps.is_empty() {
            text += "steps = [\n";
            for step in steps {
                text += "    ";
                step.serialize(toml::ser::ValueSerializer::new(&mut text))?;
                text += ",\n";
            }
            text += "]\n";
        }
        Ok(format!("{text}\n{}", toml::to_string(&tables)?).trim_end().to_owned() + "\n")
    }
}

/// A scenario's or a campaign's.
pub fn read_file(source: &Path) -> Result<Vec<u8>> {
    ensure!(
        !source.join(SCENARIO_FILE).is_file(),
        "{} is a run's folder; give it to highwater replay, or name its {SCENARIO_FILE}",
        source.display()
    );
    match read_whole(source, MAX_FILE_MIB) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => bail!(
            "{} is neither a file nor a built-in scenario; those are {}",
            source.display(),
            builtin::names().join(", ")
        ),
        read => read.with_context(|| format!("cannot read {}", source.display())),
    }
}

pub fn format_of(file: &toml::Table) -> Option<u64> {
    file.get("format")?.as_integer()?.try_into().ok()
}

/// Refuses a file from a later release. Call it before parsing, or the file's unknown keys would hide the real cause.
pub fn check_format(what: &str, format: Option<u64>, newest: u32) -> Result<()> {
    match format {
        Some(format) if format > u64::from(newest) => bail!(
            "this {what} has format {format}, and this release reads up to format {newest}; upgrade Highwater"
        ),
        _ => Ok(()),
    }
}

/// A key that no scenario has. One has `expect` too, but with a service's promise as its value.
pub fn key_of_a_campaign(file: &toml::Table) -> Option<&'static str> {
    let is_of_a_service =
        |value: &toml::Value| value.as_str().is_some_and(|it| it.parse::<Expectation>().is_ok());
    CAMPAIGN_KEYS.iter().copied().find(|key| file.get(*key).is_some_and(|value| !is_of_a_service(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        format!("{:#}", Scenario::parse(text.as_bytes()).unwrap_err())
    }

    #[test]
    fn every_builtin_survives_being_stored() {
        for name in builtin::names() {
            let scenario = builtin::find(name).unwrap();
            assert_eq!(Scenario::parse(scenario.to_toml().unwrap().as_bytes()).unwrap(), scenario);
        }
    }

    #[test]
    fn reads_values_however_people_write_them() {
        let plain = "acks = '0,all'\nfaults = 'kill, pause'\nelr = 'off'\nrate = '50'\n[topic-config]\n'flush.messages' = '1'";
        let typed = "\u{feff}acks = [0, -1]\r\nfaults = ['pause', 'kill']\r\nelr = false\r\nrate = 50\r\n\
                     topic-config.flush.messages = 1\r\n";
        assert_eq!(Scenario::parse(typed.as_bytes()).unwrap(), Scenario::parse(plain.as_bytes()).unwrap());
    }

    #[test]
    fn errors_name_the_place_and_the_cause() {
        assert!(error("seed = 1\npartitons = 2").starts_with("line 2: unknown field `partitons`"));
        assert!(
            error("steps = [{ heal = 'all' }, { fault = 'kill' }]")
                .starts_with("step 2: a fault needs the key on")
        );
        assert!(error("format = 2\nfuture = true").contains("upgrade Highwater"));
        assert!(error("# nothing").contains("no setting and no step"));
    }

    #[test]
    fn secrets_reach_neither_the_stored_file_nor_an_error() {
        let scenario =
            Scenario::parse(b"[client-config]\n'sasl.password' = 'hunter2'\n'linger.ms' = 7").unwrap();
        let stored = scenario.to_toml().unwrap();
        assert!(stored.contains("linger.ms") && !stored.contains("hunter2"), "{stored}");
        assert!(!error("[client-config]\n'sasl.password' = hunter2").contains("hunter2"));
    }
}
