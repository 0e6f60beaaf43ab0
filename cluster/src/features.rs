//! What a running cluster says of its own version, in the features of its answer to ApiVersions.

use highwater_history::{Target, Version};
use highwater_wire::kraft::ELR_FEATURE;
use highwater_wire::protocol::messages::ApiVersionsResponse;

const METADATA_VERSION: &str = "metadata.version";

/// The first level of `metadata.version` that each release line has.
const LINES: &[(i16, Version)] = &[
    (4, Version::new(3, 3)),
    (8, Version::new(3, 4)),
    (9, Version::new(3, 5)),
    (12, Version::new(3, 6)),
    (15, Version::new(3, 7)),
    (20, Version::new(3, 8)),
    (21, Version::new(3, 9)),
    (22, Version::new(4, 0)),
    (26, Version::new(4, 1)),
    (28, Version::new(4, 2)),
    (30, Version::new(4, 3)),
    (31, Version::new(4, 4)),
    (34, OPEN_LINE),
];
/// Kafka 4.4 tells where this line's levels begin, but not where they end.
const OPEN_LINE: Version = Version::new(4, 5);

fn line_of(level: i16) -> Option<Version> {
    LINES.iter().rev().find(|(first, _)| *first <= level).map(|(_, line)| *line)
}

fn finalized(versions: &ApiVersionsResponse, name: &str) -> Option<i16> {
    let feature = versions.finalized_features.iter().find(|feature| feature.name.as_str() == name);
    feature.map(|feature| feature.max_version_level)
}

/// The release line of the broker that answered. For one later than any in the table, the last is a lower bound.
pub fn release(versions: &ApiVersionsResponse) -> Option<Version> {
    let feature =
        versions.supported_features.iter().find(|feature| feature.name.as_str() == METADATA_VERSION);
    line_of(feature?.max_version)
}

fn name(line: Version) -> String {
    format!("{line}{}", if line == OPEN_LINE { " or later" } else { "" })
}

pub fn has_elr(versions: &ApiVersionsResponse) -> bool {
    finalized(versions, ELR_FEATURE).is_some_and(|level| level > 0)
}

pub fn apply(versions: &ApiVersionsResponse, target: &mut Target) {
    target.version = release(versions).map(name);
    // During an upgrade brokers differ, but none is older than the level that the cluster has finalized.
    let oldest = finalized(versions, METADATA_VERSION).and_then(line_of);
    target.strict_min_isr = oldest.is_some_and(Version::has_strict_min_isr);
    target.elr = has_elr(versions);
}

#[cfg(test)]
mod tests {
    use highwater_wire::protocol::messages::api_versions_response::SupportedFeatureKey;

    use super::*;

    #[test]
    fn a_release_is_named_by_its_highest_level_and_an_unknown_one_is_not_taken_for_an_older() {
        for (level, expected) in [(27, "4.1"), (29, "4.2"), (30, "4.3"), (33, "4.4"), (40, "4.5 or later")] {
            let feature =
                SupportedFeatureKey::default().with_name(METADATA_VERSION.into()).with_max_version(level);
            let mut target = Target::named("cluster".to_owned());
            apply(&ApiVersionsResponse::default().with_supported_features(vec![feature]), &mut target);
            assert_eq!(target.version.as_deref(), Some(expected));
        }
    }
}
