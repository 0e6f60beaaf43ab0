//! Values that read the same from a flag and from a scenario file.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};
use highwater_history::{Acks, Extra, FaultKind};
use highwater_workloads::Rate;
use serde::{Deserialize, Serialize, Serializer};

const MAX_RATE: u32 = 1_000_000;

/// Lets a file give the flag's text, or the number, boolean or list that it stands for.
macro_rules! deserialize_as_flag {
    ($($name:ident),+) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                flag_text(&toml::Value::deserialize(deserializer)?).parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

deserialize_as_flag!(Switch, AcksList, ExtraList, FaultList, RateSetting);

pub(super) fn flag_text(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Array(items) if items.is_empty() => "none".to_owned(),
        toml::Value::Array(items) => items.iter().map(flag_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|word| !word.is_empty())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Switch(pub bool);

impl FromStr for Switch {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "on" | "true" => Ok(Self(true)),
            "off" | "false" => Ok(Self(false)),
            _ => bail!("expected on or off, not {text:?}"),
        }
    }
}

impl Serialize for Switch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(if self.0 { "on" } else { "off" })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AcksList(pub Vec<Acks>);

impl FromStr for AcksList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |word: &str| if word == "-1" { Ok(Acks::All) } else { word.parse() };
        let acks = words(text).map(parse).collect::<Result<Vec<_>, _>>()?;
        ensure!(!acks.is_empty(), "expected a list of 0, 1 and all");
        Ok(Self(acks))
    }
}

/// Sorted, so that the order in which they are named does not change a seed's plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FaultList(pub Vec<FaultKind>);

impl FromStr for FaultList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut kinds = match text.trim() {
            "all" => FaultKind::ALL.to_vec(),
            "none" => Vec::new(),
            list if words(list).next().is_none() => {
                bail!("the list of faults is empty; for no faults, write none")
            }
            list => words(list)
                .map(str::parse)
                .collect::<Result<_, _>>()
                .map_err(|error| anyhow!("{error}, all, none"))?,
        };
        kinds.sort();
        kinds.dedup();
        Ok(Self(kinds))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ExtraList(pub Vec<Extra>);

impl FromStr for ExtraList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim() == "none" {
            return Ok(Self(Vec::new()));
        }
        let extras = words(text).map(str::parse).collect::<Result<BTreeSet<_>, _>>();
        let extras = extras.map_err(|error| anyhow!("{error}, none"))?;
        ensure!(!extras.is_empty(), "the list of extras is empty; for no extras, write none");
        Ok(Self(Vec::from_iter(extras)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateSetting(pub Rate);

impl FromStr for RateSetting {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.parse()) {
            ("max", _) => Ok(Self(Rate::Max)),
            (_, Ok(rate @ 1..=MAX_RATE)) => Ok(Self(Rate::PerSecond(rate))),
            _ => bail!("expected a number of records a second, from 1 to {MAX_RATE}, or max; not {text:?}"),
        }
    }
}

impl Serialize for RateSetting {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Rate::PerSecond(rate) => serializer.serialize_u32(rate),
            Rate::Max => serializer.serialize_str("max"),
        }
    }
}

highwater_history::named_enum! {
    /// The brokers' timeouts, where `broker-config` does not set them.
    pub enum TimeoutsChoice as "choice of timeouts" {
        /// Shortened, so that more faults fit into a run.
        Short = "short",
        /// Kafka's defaults, so that an outage lasts as long as it would in production.
        Kafka = "kafka",
    }
}
