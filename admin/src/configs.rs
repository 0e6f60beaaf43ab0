//! Requests about settings.

use std::collections::BTreeMap;

use highwater_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use highwater_wire::protocol::messages::describe_configs_response::DescribeConfigsResourceResult as Entry;
use highwater_wire::protocol::messages::incremental_alter_configs_request::*;
use highwater_wire::protocol::messages::{ApiKey, DescribeConfigsRequest};

use crate::error::{check_with, first};
use crate::{AdminClient, Result, check, text};

/// Kafka's codes for where a value comes from.
const DYNAMIC_TOPIC_CONFIG: i8 = 1;
const DYNAMIC_BROKER_CONFIG: i8 = 2;
const DYNAMIC_DEFAULT_BROKER_CONFIG: i8 = 3;
const STATIC_BROKER_CONFIG: i8 = 4;
const DYNAMIC_GROUP_CONFIG: i8 = 8;
/// The operation that removes a value.
const DELETE: i8 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum ConfigResource {
    Topic = 2,
    /// Named by its id. A broker describes only itself. The empty name stands for the defaults of all brokers.
    Broker = 4,
    Group = 32,
}

/// The settings of one topic, broker or group.
pub struct Configs(Vec<Entry>);

impl Configs {
    /// The values in force, without those that the broker marks as sensitive.
    pub fn values(&self) -> BTreeMap<String, String> {
        self.values_where(|_| true)
    }

    /// The same, but only those that were set on the topic itself.
    pub fn topic_overrides(&self) -> BTreeMap<String, String> {
        self.values_where(|entry| entry.config_source == DYNAMIC_TOPIC_CONFIG)
    }

    /// The value that a request has given this very resource, which is named `name`.
    pub fn altered(&self, name: &str, key: &str) -> Option<&str> {
        let of_brokers = if name.is_empty() { DYNAMIC_DEFAULT_BROKER_CONFIG } else { DYNAMIC_BROKER_CONFIG };
        let entry = self.0.iter().find(|entry| entry.name.as_str() == key)?;
        let is_own = [DYNAMIC_TOPIC_CONFIG, of_brokers, DYNAMIC_GROUP_CONFIG].contains(&entry.config_source);
        entry.value.as_deref().filter(|_| is_own)
    }

    /// Whether the setting exists, with or without a value.
    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|entry| entry.name.as_str() == key)
    }

    /// The value in the broker's properties file, whether or not it is in force.
    pub fn in_broker_file(&self, key: &str) -> Option<&str> {
        let synonyms = &self.0.iter().find(|entry| entry.name.as_str() == key)?.synonyms;
        synonyms.iter().find(|it| it.source == STATIC_BROKER_CONFIG)?.value.as_deref()
    }

    fn values_where(&self, keep: fn(&Entry) -> bool) -> BTreeMap<String, String> {
        let kept = self.0.iter().filter(|entry| !entry.is_sensitive && keep(entry));
        kept.filter_map(|entry| Some((entry.name.to_string(), entry.value.as_ref()?.to_string()))).collect()
    }
}

impl AdminClient<'_> {
    pub async fn configs(self, kind: ConfigResource, name: &str) -> Result<Configs> {
        first(ApiKey::DescribeConfigs, self.configs_of_all(kind, &[name.to_owned()]).await?)?.1
    }

    /// Each resource's name, with its settings or its own error.
    pub async fn configs_of_all(
        self,
        kind: ConfigResource,
        names: &[String],
    ) -> Result<Vec<(String, Result<Configs>)>> {
        let resources = names.iter().map(|name| {
            let resource = DescribeConfigsResource::default().with_resource_type(kind as i8);
            resource.with_resource_name(text(name)).with_configuration_keys(None)
        });
        let request = DescribeConfigsRequest::default()
            .with_resources(resources.collect())
            .with_include_synonyms(matches!(kind, ConfigResource::Broker));
        // The source of each value came with v1.
        let results = self.send(1..=4, request).await?.results.into_iter().map(|it| {
            let configs = check(ApiKey::DescribeConfigs, it.error_code).map(|()| Configs(it.configs));
            (it.resource_name.to_string(), configs)
        });
        Ok(results.collect())
    }

    pub async fn set_config(self, kind: ConfigResource, name: &str, key: &str, value: &str) -> Result<()> {
        self.alter_configs(kind, name, &[(key.to_owned(), Some(value.to_owned()))].into()).await
    }

    /// Sets these values, and removes the settings that have none.
    pub async fn alter_configs(
        self,
        kind: ConfigResource,
        name: &str,
        changes: &BTreeMap<String, Option<String>>,
    ) -> Result<()> {
        let configs = changes.iter().map(|(key, value)| {
            let config =
                AlterableConfig::default().with_name(text(key)).with_value(value.as_deref().map(text));
            if value.is_some() { config } else { config.with_config_operation(DELETE) }
        });
        let resource = AlterConfigsResource::default().with_resource_type(kind as i8);
        let resource = resource.with_resource_name(text(name)).with_configs(configs.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let answer = first(ApiKey::IncrementalAlterConfigs, self.send(0..=1, request).await?.responses)?;
        check_with(ApiKey::IncrementalAlterConfigs, answer.error_code, answer.error_message)
    }
}
