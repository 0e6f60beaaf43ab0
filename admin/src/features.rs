//! Requests about `metadata.version` and the other features.

use std::collections::BTreeMap;

use highwater_wire::protocol::messages::update_features_request::FeatureUpdateKey;
use highwater_wire::protocol::messages::{ApiKey, UpdateFeaturesRequest};

use crate::cluster::api_versions_request;
use crate::error::check_with;
use crate::{AdminClient, Result, millis, text};

#[derive(Clone, Copy)]
pub struct Feature {
    /// The cluster's, as far as this node has heard.
    pub level: i16,
    /// The highest that this node supports.
    pub highest: i16,
}

impl AdminClient<'_> {
    pub async fn features(self) -> Result<BTreeMap<String, Feature>> {
        // Before v4 the answer can leave out the features that may be off.
        let versions = self.send(0..=4, api_versions_request()).await?;
        let features = versions.supported_features.iter().map(|supported| {
            let finalized = versions.finalized_features.iter().find(|it| it.name == supported.name);
            let level = finalized.map_or(0, |it| it.max_version_level);
            (supported.name.to_string(), Feature { level, highest: supported.max_version })
        });
        Ok(features.collect())
    }

    /// It is no error if the feature has that level already.
    pub async fn raise_feature(self, name: &str, level: i16) -> Result<()> {
        let update = FeatureUpdateKey::default().with_feature(text(name)).with_max_version_level(level);
        let request = UpdateFeaturesRequest::default().with_timeout_ms(millis(self.timeout));
        let response = self.send(0..=2, request.with_feature_updates(vec![update])).await?;
        check_with(ApiKey::UpdateFeatures, response.error_code, response.error_message)?;
        let mut results = response.results.into_iter();
        results.try_for_each(|it| check_with(ApiKey::UpdateFeatures, it.error_code, it.error_message))
    }
}
