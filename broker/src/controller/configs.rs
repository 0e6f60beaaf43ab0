//! Changing a topic's settings.

use highwater_wire::kraft::{MetadataRecord, TOPIC_RESOURCE};
use highwater_wire::protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use highwater_wire::protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use highwater_wire::protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
use highwater_wire::{ResponseError, StrBytes};

use super::Controller;
use crate::api::{self, Refusal};
use crate::check_topic_setting;
use crate::context::Context;

pub(super) const MIN_ISR: &str = "min.insync.replicas";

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
        let only_topics = "The bundled broker can change only the settings of topics while it runs.";
        Refusal::unless(
            resource.resource_type == TOPIC_RESOURCE,
            ResponseError::InvalidRequest,
            only_topics,
        )?;
        let name = resource.resource_name.as_str();
        let (id, _) = self.image.topic_named(name).ok_or_else(|| Refusal::unknown_topic(name))?;
        let values = resource.configs.iter().map(new_value).collect::<Result<Vec<_>, _>>()?;
        for (config, value) in resource.configs.iter().zip(values) {
            let key = config.name.as_str();
            if dry_run || self.image.topics[&id].settings.get(key) == value.as_ref() {
                continue;
            }
            self.write_topic_setting(ctx, name, key, value);
        }
        Ok(())
    }

    pub(super) fn write_topic_setting(
        &mut self,
        ctx: &Context,
        topic: &str,
        key: &str,
        value: Option<String>,
    ) {
        let (resource_name, name) = (topic.to_owned(), key.to_owned());
        self.write(ctx, MetadataRecord::Config { resource_type: TOPIC_RESOURCE, resource_name, name, value });
        // Records committed under another minimum may be missing from the ELR's members.
        if key == MIN_ISR && self.elr_is_enabled() {
            self.write(ctx, MetadataRecord::ClearElr { topic: topic.to_owned() });
        }
    }
}

fn new_value(config: &AlterableConfig) -> Result<Option<String>, Refusal> {
    match config.config_operation {
        SET => checked_value(&config.name, config.value.as_ref()).map(Some),
        DELETE => Ok(None),
        _ => Err(Refusal::new(
            ResponseError::InvalidConfig,
            format!("{}: it can only be set or deleted", config.name),
        )),
    }
}

pub(super) fn checked_value(key: &str, value: Option<&StrBytes>) -> Result<String, Refusal> {
    let value = value
        .ok_or_else(|| Refusal::new(ResponseError::InvalidConfig, format!("{key}: it needs a value")))?;
    check_topic_setting(key, value)
        .map_err(|error| Refusal::new(ResponseError::InvalidConfig, error.to_string()))?;
    Ok(value.to_string())
}
