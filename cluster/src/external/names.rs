//! The names of what a run makes. They are odd enough that nothing else has one.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use highwater_interfaces::control_topic;

/// After the prefix: the date, the time and a random number.
const PATTERN: &str = "dddddddd-dddddd-xxxxxxxx";
/// Kafka allows 249 characters, and the rest of a name needs some.
const LONGEST_PREFIX: usize = 200;

#[derive(Clone, Debug)]
pub struct Prefix(String);

impl Prefix {
    pub const DEFAULT: &str = "highwater-";

    pub fn new(text: Option<&str>) -> Result<Self> {
        let text = text.unwrap_or(Self::DEFAULT);
        ensure!(
            is_topic_name(text) && text.len() <= LONGEST_PREFIX,
            "--topic-prefix must be 1 to {LONGEST_PREFIX} letters, digits, dots, underscores and dashes, not {text:?}"
        );
        Ok(Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn new_run_name(&self) -> String {
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let stamp = now.replace(['-', ':', 'Z'], "").replace('T', "-");
        format!("{}{stamp}-{:08x}", self.0, fastrand::u32(..))
    }

    /// The name of the run that made this topic or group, if one did.
    pub fn run_of<'a>(&self, name: &'a str, suffixes: &[&str]) -> Option<&'a str> {
        let (stamp, suffix) = name.strip_prefix(&self.0)?.split_at_checked(PATTERN.len())?;
        let fits = stamp.chars().zip(PATTERN.chars()).all(|(found, wanted)| match wanted {
            'd' => found.is_ascii_digit(),
            'x' => matches!(found, '0'..='9' | 'a'..='f'),
            _ => found == wanted,
        });
        let run = &name[..name.len() - suffix.len()];
        let number = suffix.rsplit('-').next().and_then(|digits| digits.parse().ok());
        let is_control = number.is_some_and(|number| name == control_topic(run, number));
        (fits && (suffixes.contains(&suffix) || is_control)).then_some(run)
    }
}

pub fn is_topic_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_runs_own_names_are_taken_for_its_own() {
        let prefix = Prefix::new(None).unwrap();
        let run = prefix.new_run_name();
        let run_of = |name: &str| prefix.run_of(name, &["", "-output"]).map(str::to_owned);
        assert_eq!(run_of(&run), Some(run.clone()));
        assert_eq!(run_of(&format!("{run}-output")), Some(run.clone()));
        assert_eq!(run_of(&format!("{run}-control-12")), Some(run.clone()));
        for other in [
            &format!("{run}-copy-12"),
            "highwater-",
            "highwater-orders",
            &format!("{run}-copy"),
            &format!("dr.{run}"),
            &run[..run.len() - 1],
        ] {
            assert_eq!(run_of(other), None, "{other}");
        }
    }
}
