//! Changing the settings of a topic, of one broker, or of all brokers.

use std::collections::BTreeMap;

use highwater_wire::ResponseError::*;
use highwater_wire::StrBytes;
use highwater_wire::kraft::{BROKER_RESOURCE, MetadataRecord, TOPIC_RESOURCE};
use highwater_wire::protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use highwater_wire::protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use highwater_wire::protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::Controller;
use crate::api::{self, Refusal};
use crate::check_topic_setting;
use crate::config::{MIN_ISR, check_dynamic_setting};
use crate::context::Context;

const SET: i8 = 0;
const DELETE: i8 = 1;

impl Controller {
    pub(super) fn alter_configs(
        &mut self,
        ctx: &Context,
        request: &IncrementalAlterConfigsRequest,
    ) -> IncrementalAlterConfigsResponse {
        let responses = request.resources.iter().map(|resource| {
            let (code, message) = api::status(&self.alter_resource(ctx, resource, request.validate_only));
            AlterConfigsResourceResponse::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone())
                .with_error_code(code)
                .with_error_message(message)
        });
        IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
    }

    fn alter_resource(
        &mut self,
        ctx: &Context,
        resource: &AlterConfigsResource,
        dry_run: bool,
    ) -> Result<(), Refusal> {
        let (kind, name) = (resource.resource_type, resource.resource_name.as_str());
        let is_known = [TOPIC_RESOURCE, BROKER_RESOURCE].contains(&kind);
        Refusal::unless(is_known, InvalidRequest, "Only topics and brokers have settings here.")?;
        let mut changes = BTreeMap::new();
        for config in &resource.configs {
            let is_new = changes.insert(config.name.as_str(), new_value(kind, config)?).is_none();
            Refusal::unless(is_new, InvalidRequest, format!("{}: it is named twice", config.name))?;
        }
        if kind == TOPIC_RESOURCE {
            let (_, topic) = self.image.topic_named(name).ok_or_else(|| Refusal::unknown_topic(name))?;
            changes.retain(|key, value| topic.settings.get(*key) != value.as_ref());
        } else {
            let exists = name.is_empty() || name.parse().is_ok_and(|id| self.image.brokers.contains_key(&id));
            Refusal::unless(exists, BrokerIdNotRegistered, format!("Broker {name} is not registered."))?;
            let is_shared = changes.get(MIN_ISR).is_none_or(|value| name.is_empty() && value.is_some());
            let message =
                "With the ELR on, all brokers must share one min.insync.replicas, which cannot be deleted.";
            Refusal::unless(is_shared || !self.elr_is_enabled(), InvalidConfig, message)?;
        }
        if !dry_run {
            changes.into_iter().for_each(|(key, value)| self.write_setting(ctx, kind, name, key, value));
        }
        Ok(())
    }

    pub(super) fn write_setting(
        &mut self,
        ctx: &Context,
        resource_type: i8,
        resource: &str,
        key: &str,
        value: Option<String>,
    ) {
        let (resource_name, name) = (resource.to_owned(), key.to_owned());
        self.write(ctx, MetadataRecord::Config { resource_type, resource_name, name, value });
        // Records committed under another minimum may be missing from the ELR's members. For the brokers' default,
        // the name is empty, which means every topic.
        if key == MIN_ISR && self.elr_is_enabled() {
            self.write(ctx, MetadataRecord::ClearElr { topic: resource.to_owned() });
        }
    }
}

fn new_value(resource_type: i8, config: &AlterableConfig) -> Result<Option<String>, Refusal> {
    let key = config.name.as_str();
    match (config.config_operation, &config.value) {
        (DELETE, _) => Ok(None),
        (_, None) => Err(Refusal::new(InvalidRequest, format!("{key}: it needs a value"))),
        (SET, Some(value)) if resource_type == TOPIC_RESOURCE => checked_value(key, Some(value)).map(Some),
        (SET, Some(value)) => match check_dynamic_setting(key, value) {
            Ok(()) => Ok(Some(value.to_string())),
            Err(error) => Err(Refusal::new(InvalidRequest, error.to_string())),
        },
        _ => Err(Refusal::new(InvalidConfig, format!("{key}: it can only be set or deleted"))),
    }
}

pub(super) fn checked_value(key: &str, value: Option<&StrBytes>) -> Result<String, Refusal> {
    let value = value.ok_or_else(|| Refusal::new(InvalidConfig, format!("{key}: it needs a value")))?;
    check_topic_setting(key, value).map_err(|error| Refusal::new(InvalidConfig, error.to_string()))?;
    Ok(value.to_string())
}
