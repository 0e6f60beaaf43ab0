//! A node's configuration, from Kafka's server.properties.

mod listeners;
mod settings;
mod topic;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use highwater_wire::StrBytes;

pub use listeners::Address;
pub(crate) use listeners::Listener;
pub(crate) use settings::{
    BROKER_SETTINGS, FOLLOWER_THROTTLE, Kind, LEADER_THROTTLE, MIN_ISR, RATE_SETTINGS, Setting,
    TOPIC_SETTINGS, check_dynamic_setting, log_defaults,
};
pub use settings::{check_broker_setting, check_topic_setting};
pub(crate) use topic::{Layers, Source, TopicConfig};

use crate::BUGS;
use crate::bug::Bug;

pub(crate) type Properties = BTreeMap<String, String>;

/// A setting that is unknown, unimplemented, missing or wrong.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {cause}")]
pub struct ConfigError {
    key: String,
    cause: String,
}

impl ConfigError {
    fn new(key: &str, cause: impl Into<String>) -> Self {
        Self { key: key.to_owned(), cause: cause.into() }
    }
}

#[derive(Debug, Clone)]
pub struct NodeConfig {
    pub(crate) id: i32,
    pub(crate) is_controller: bool,
    pub(crate) log_dir: PathBuf,
    pub(crate) listeners: Vec<Listener>,
    pub(crate) advertised: Vec<Listener>,
    pub(crate) inter_broker_listener: StrBytes,
    pub(crate) controller_id: i32,
    pub(crate) controller: Listener,
    pub(crate) bug: Option<Bug>,
    /// As given. Other settings are read from here by name, by the part that needs them.
    pub(crate) properties: Properties,
}

impl NodeConfig {
    pub fn from_properties(properties: &BTreeMap<String, String>) -> Result<Self, ConfigError> {
        properties.iter().try_for_each(|(key, value)| check_broker_setting(key, value))?;
        let listeners = required(properties, "listeners", listeners::parse_listeners)?;
        let advertised = optional(properties, "advertised.listeners", listeners::parse_listeners)?;
        let (controller_id, address) =
            required(properties, "controller.quorum.voters", listeners::parse_voter)?;
        let name = required(properties, "controller.listener.names", |names| {
            Ok(single(names)?.to_uppercase().into())
        })?;
        optional(properties, "listener.security.protocol.map", listeners::check_protocols)?;
        let bug = BUGS.iter().find(|bug| bug.name == text(properties, "highwater.bug"));
        let config = Self {
            id: required(properties, "node.id", |id| id.parse().map_err(|_| "not a number".to_owned()))?,
            is_controller: required(properties, "process.roles", is_controller)?,
            log_dir: required(properties, "log.dirs", |dirs| Ok(single(dirs)?.into()))?,
            advertised: advertised.unwrap_or_else(|| listeners.clone()),
            listeners,
            inter_broker_listener: text(properties, "inter.broker.listener.name").to_uppercase().into(),
            controller_id,
            controller: Listener { name, address },
            bug: bug.map(|bug| bug.switch),
            properties: properties.clone(),
        };
        if config.is_controller { config.check_controller() } else { config.check_broker() }?;
        Ok(config)
    }

    pub(crate) fn number(&self, key: &str) -> i64 {
        text(&self.properties, key).parse().expect("numeric settings are checked and have defaults")
    }

    pub(crate) fn millis(&self, key: &str) -> Duration {
        Duration::from_millis(self.number(key) as u64)
    }

    /// None if it is empty.
    pub(crate) fn word(&self, key: &str) -> Option<&str> {
        Some(text(&self.properties, key)).filter(|word| !word.is_empty())
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        is_true(text(&self.properties, key))
    }

    fn check_controller(&self) -> Result<(), ConfigError> {
        ensure(
            self.id == self.controller_id,
            "controller.quorum.voters",
            "it must name this controller's node.id",
        )?;
        let only_own = matches!(&self.listeners[..], [only] if only.name == self.controller.name);
        ensure(only_own, "listeners", "a controller has one listener, the one in controller.listener.names")
    }

    fn check_broker(&self) -> Result<(), ConfigError> {
        let has = |list: &[Listener], name: &StrBytes| list.iter().any(|listener| listener.name == *name);
        ensure(self.id != self.controller_id, "node.id", "a broker cannot have the controller's id")?;
        ensure(
            !has(&self.listeners, &self.controller.name),
            "listeners",
            "a broker has no controller listener",
        )?;
        for Listener { name, address } in &self.advertised {
            ensure(
                has(&self.listeners, name),
                "advertised.listeners",
                format!("{name} is not in listeners"),
            )?;
            let reachable = !["", "0.0.0.0", "::"].contains(&address.host.as_str()) && address.port != 0;
            ensure(reachable, "advertised.listeners", format!("clients cannot connect to `{address}`"))?;
        }
        let inter_broker = &self.inter_broker_listener;
        let cause = format!("{inter_broker} is not an advertised listener");
        ensure(has(&self.advertised, inter_broker), "inter.broker.listener.name", cause)?;
        for limit in ["replica.lag.time.max.ms", "replica.socket.timeout.ms"] {
            let fits = self.number("replica.fetch.wait.max.ms") <= self.number(limit);
            ensure(fits, "replica.fetch.wait.max.ms", format!("it must not exceed {limit}"))?;
        }
        Ok(())
    }
}

fn text<'a>(properties: &'a Properties, key: &str) -> &'a str {
    match properties.get(key) {
        Some(value) => value.trim(),
        None => settings::broker_setting(key).expect("the code reads only listed settings").default,
    }
}

fn optional<T>(
    properties: &Properties,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, ConfigError> {
    let value = Some(text(properties, key)).filter(|value| !value.is_empty());
    value.map(parse).transpose().map_err(|cause| ConfigError::new(key, cause))
}

fn required<T>(
    properties: &Properties,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, ConfigError> {
    optional(properties, key, parse)?.ok_or_else(|| ConfigError::new(key, "this setting is required"))
}

fn ensure(holds: bool, key: &str, cause: impl Into<String>) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(ConfigError::new(key, cause)) }
}

fn single(list: &str) -> Result<&str, String> {
    if list.contains(',') {
        Err(format!("the bundled broker takes one value, not `{list}`"))
    } else {
        Ok(list)
    }
}

fn is_controller(roles: &str) -> Result<bool, String> {
    match roles {
        "controller" => Ok(true),
        "broker" => Ok(false),
        _ => Err(format!("a bundled node is either `broker` or `controller`, not `{roles}`")),
    }
}

fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}
