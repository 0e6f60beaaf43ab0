//! Whether the cluster has eligible leader replicas. They are a feature flag, so a file can only imply them.

use anyhow::{Result, ensure};
use highwater_history::Version;

use crate::Options;
use crate::declared::Declared;

#[derive(Clone, Debug, PartialEq)]
pub struct Elr {
    pub is_on: bool,
    /// Whether this cluster could have them.
    pub is_possible: bool,
    /// Whether it has them unless it was upgraded from an older release.
    pub is_usual: bool,
    /// A flag, a cluster, a file and line, or `default`.
    pub source: String,
}

pub fn find(declared: &Declared, options: &Options, version: Option<Version>) -> Result<Elr> {
    let is_possible = version.is_none_or(Version::has_elr) && !declared.has_zookeeper();
    let formatted = declared.formatted_on.as_ref();
    let (is_on, source) = match (options.elr, &options.live, formatted) {
        (Some(is_on), ..) => (is_on, "--elr".to_owned()),
        (_, Some(live), _) => (live.elr, live.source.clone()),
        (.., Some((formatted, place)))
            if is_possible && formatted.elr_by_default() && version.is_none_or(Version::elr_by_default) =>
        {
            (true, format!("{place}: on by default in a cluster formatted on 4.1 or later"))
        }
        _ => (false, "default".to_owned()),
    };
    ensure!(
        is_possible || !is_on,
        "--elr on needs Kafka 4.0 or later, and these settings are of an older one"
    );
    let is_usual = is_possible && source == "default" && version.is_some_and(Version::elr_by_default);
    Ok(Elr { is_on, is_possible, is_usual, source })
}
