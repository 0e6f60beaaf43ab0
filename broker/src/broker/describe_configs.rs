//! DescribeConfigs, for topics and for this broker.

use highwater_wire::ResponseError::InvalidRequest;
use highwater_wire::kraft::{BROKER_RESOURCE, TOPIC_RESOURCE};
use highwater_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use highwater_wire::protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use highwater_wire::protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use crate::api::{self, Refusal};
use crate::config::{
    BROKER_SETTINGS, Kind, Layers, Properties, RATE_SETTINGS, Setting, Source, TOPIC_SETTINGS, log_defaults,
};
use crate::context::Context;
use crate::image::Image;

pub(super) fn describe(
    ctx: &Context,
    image: &Image,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let results = request.resources.iter().map(|resource| {
        let result = settings_of(ctx, image, resource);
        let (code, message) = api::status(&result);
        let keys = resource.configuration_keys.as_ref().filter(|keys| !keys.is_empty());
        let mut configs = result.unwrap_or_default();
        configs.retain(|config| keys.is_none_or(|keys| keys.contains(&config.name)));
        if !request.include_synonyms {
            configs.iter_mut().for_each(|config| config.synonyms.clear());
        }
        DescribeConfigsResult::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_configs(configs)
    });
    DescribeConfigsResponse::default().with_results(results.collect())
}

fn settings_of(
    ctx: &Context,
    image: &Image,
    resource: &DescribeConfigsResource,
) -> Result<Vec<DescribeConfigsResourceResult>, Refusal> {
    let (name, no_overrides) = (resource.resource_name.as_str(), Properties::new());
    let own = image.layers(&no_overrides, &ctx.config);
    let dynamic =
        |layers| log_defaults().chain(RATE_SETTINGS).filter_map(move |it| entry(it.broker_name, it, layers));
    match resource.resource_type {
        TOPIC_RESOURCE => {
            api::check_topic_name(name)?;
            let (_, topic) = image.topic_named(name).ok_or_else(|| Refusal::unknown_topic(name))?;
            let layers = image.layers(&topic.settings, &ctx.config);
            Ok(TOPIC_SETTINGS.iter().filter_map(|it| entry(it.name, it, layers)).collect())
        }
        BROKER_RESOURCE if name.is_empty() => {
            let shared = dynamic(Layers { broker: &no_overrides, ..own });
            Ok(shared.filter(|entry| entry.config_source == Source::Cluster as i8).collect())
        }
        BROKER_RESOURCE if name == ctx.config.id.to_string() => {
            let fixed = BROKER_SETTINGS.iter().filter_map(|it| entry(it.name, it, own));
            Ok(fixed.map(|entry| entry.with_read_only(true)).chain(dynamic(own)).collect())
        }
        _ => Err(Refusal::new(InvalidRequest, "A broker describes only topics and itself.")),
    }
}

fn entry(name: &'static str, setting: &Setting, layers: Layers) -> Option<DescribeConfigsResourceResult> {
    let (value, source) = layers.effective(setting)?;
    let synonyms = layers.values(setting).map(|(name, value, source)| {
        let named = DescribeConfigsSynonym::default().with_name(name.into());
        named.with_value(Some(value.to_owned().into())).with_source(source as i8)
    });
    let entry = DescribeConfigsResourceResult::default()
        // Kafka says so of these, although they can be changed.
        .with_read_only(RATE_SETTINGS.iter().any(|rate| rate.name == name))
        .with_name(name.into())
        .with_value(Some(value.into()))
        .with_config_source(source as i8)
        .with_config_type(config_type(setting.kind))
        .with_documentation(None);
    Some(entry.with_synonyms(synonyms.collect()))
}

fn config_type(kind: Kind) -> i8 {
    match kind {
        Kind::Bool => 1,
        Kind::Bug | Kind::Fixed | Kind::Text | Kind::Optional(_) => 2,
        Kind::Int(_) => 3,
        Kind::Long(_) => 5,
        Kind::Ratio => 6,
        Kind::List(_) | Kind::Replicas => 7,
    }
}
