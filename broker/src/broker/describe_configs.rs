//! DescribeConfigs, for topics and for this broker.

use highwater_wire::ResponseError::InvalidRequest;
use highwater_wire::kraft::{BROKER_RESOURCE, TOPIC_RESOURCE};
use highwater_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use highwater_wire::protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use highwater_wire::protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use crate::api::{self, Refusal};
use crate::config::{BROKER_SETTINGS, Kind, Properties, Setting, Source, TOPIC_SETTINGS};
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
    let topic_defaults = TOPIC_SETTINGS.iter().filter_map(|topic| {
        entry(topic.broker_name, topic, image.layers(&no_overrides, &ctx.config).values(topic))
    });
    match resource.resource_type {
        TOPIC_RESOURCE => {
            api::check_topic_name(name)?;
            let (_, topic) = image.topic_named(name).ok_or_else(|| Refusal::unknown_topic(name))?;
            let layers = image.layers(&topic.settings, &ctx.config);
            Ok(TOPIC_SETTINGS.iter().filter_map(|it| entry(it.name, it, layers.values(it))).collect())
        }
        BROKER_RESOURCE if name.is_empty() => {
            Ok(topic_defaults.filter(|entry| entry.config_source == Source::Cluster as i8).collect())
        }
        BROKER_RESOURCE if name == ctx.config.id.to_string() => {
            let own = BROKER_SETTINGS.iter().filter_map(|setting| {
                let given =
                    ctx.config.properties.get(setting.name).map(|value| (value.as_str(), Source::Node));
                let values = given.into_iter().chain([(setting.default, Source::Default)]);
                let values = values.filter(|(value, _)| !value.is_empty());
                entry(setting.name, setting, values.map(|(value, source)| (setting.name, value, source)))
            });
            Ok(own.chain(topic_defaults).map(|entry| entry.with_read_only(true)).collect())
        }
        _ => Err(Refusal::new(InvalidRequest, "A broker describes only topics and itself.")),
    }
}

fn entry<'a>(
    name: &'static str,
    setting: &Setting,
    values: impl Iterator<Item = (&'static str, &'a str, Source)>,
) -> Option<DescribeConfigsResourceResult> {
    let synonyms = values.map(|(name, value, source)| {
        let named = DescribeConfigsSynonym::default().with_name(name.into());
        named.with_value(Some(value.to_owned().into())).with_source(source as i8)
    });
    let synonyms: Vec<_> = synonyms.collect();

    let strongest = synonyms.first()?;
    let entry = DescribeConfigsResourceResult::default()
        .with_name(name.into())
        .with_value(strongest.value.clone())
        .with_config_source(strongest.source)
        .with_config_type(config_type(setting.kind))
        .with_documentation(None);
    Some(entry.with_synonyms(synonyms))
}

fn config_type(kind: Kind) -> i8 {
    match kind {
        Kind::Bool => 1,
        Kind::Bug | Kind::Fixed | Kind::Text | Kind::Optional(_) => 2,
        Kind::Int(_) => 3,
        Kind::Long(_) => 5,
        Kind::Ratio => 6,
        Kind::List(_) => 7,
    }
}
