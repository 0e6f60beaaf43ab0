//! One scenario's settings laid over another's, and the flags that would do the same.

use anyhow::Result;
use toml::{Table, Value};

use super::values::flag_text;
use super::{Config, Scenario};

/// Keys of the file form that no flag sets.
const NOT_FLAGS: &[&str] =
    &["format", "name", "description", "optional-faults", "paced-for", "drawn", "steps"];

impl Scenario {
    /// This scenario with the flags that `above` stands for. What no flag sets, such as the steps, stays.
    pub fn overlaid(&self, above: &Self) -> Self {
        let (below, above) = (self.clone(), above.clone());
        let merged = |below: Config, above: Config| Config(below.0.into_iter().chain(above.0).collect());
        // It names every field, so that the compiler asks about a new one.
        macro_rules! overlay {
            (flags: $($flag:ident)+; kept: $($kept:ident)+) => {
                Self {
                    optional_faults: below.optional_faults && above.faults.is_none(),
                    topic_config: merged(below.topic_config, above.topic_config),
                    broker_config: merged(below.broker_config, above.broker_config),
                    client_config: merged(below.client_config, above.client_config),
                    $($flag: above.$flag.or(below.$flag),)+
                    $($kept: below.$kept,)+
                }
            };
        }
        overlay! {
            flags: target sandbox seed guarantee max_outage brokers controllers replication_factor partitions elr timeouts bug
                combined log_dirs tiered upgrade_to metadata_version
                client_properties token_command topic_prefix topic like_topic fault_commands workload client
                app input output template id output_id expect app_timeout acks consumers rate record_size keys extras
                time faults overlap writeback;
            kept: format name description paced_for drawn steps
        }
    }

    /// A key of this scenario that no flag could set, other than a label.
    pub fn key_beyond_flags(&self) -> Result<Option<&'static str>> {
        let table = Table::try_from(Self { name: None, description: None, ..self.clone() })?;
        Ok(NOT_FLAGS.iter().copied().find(|key| table.contains_key(*key)))
    }

    /// Each setting as the name of its flag and that flag's value. A value that may be a secret is withheld.
    pub fn as_flags(&self) -> Result<Vec<(String, String)>> {
        let mut flags = Vec::new();
        for (key, value) in Table::try_from(self)? {
            match value {
                _ if NOT_FLAGS.contains(&key.as_str()) => {}
                Value::Table(config) => flags.extend(
                    config.iter().map(|(name, value)| (key.clone(), format!("{name}={}", flag_text(value)))),
                ),
                value => flags.push((key, flag_text(&value))),
            }
        }
        Ok(flags)
    }
}
