//! What the commands need to know of a target, from its spelling or its description.

use anyhow::Result;
use highwater_cluster::TargetSpec;
use highwater_cluster::external::Address;
use highwater_history::{Target, Version};

pub const BUNDLED: &str = "bundled";
/// It is no [`TargetSpec`], which knows only real clusters.
pub const SIMULATOR: &str = "sim";

pub fn is_external(target: &str) -> bool {
    target.starts_with("external:")
}

/// None if it is no external target, and an error if it is a mistyped one.
pub fn external_addresses(target: &str) -> Result<Option<Vec<Address>>> {
    match target.parse() {
        Ok(TargetSpec::External(addresses)) => Ok(Some(addresses)),
        Err(error) if target.starts_with("external") => Err(error),
        _ => Ok(None),
    }
}

/// The release of Kafka that it is, or behaves as.
pub fn release(target: &Target) -> Option<Version> {
    target.version.as_deref()?.parse().ok()
}
