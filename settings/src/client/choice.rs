//! Chooses the producer and the consumer with the weakest settings, which are the ones to verify.

use std::cmp::Reverse;

use anyhow::Result;
use highwater_history::{Acks, Version};

use super::{consumer, family, producer};
use crate::declared::{Declared, NamedClient};
use crate::entry::Layer;
use crate::{Client, Options, keys};

const MAX_LISTED: usize = 5;

/// Stores them as `declared.producer` and `declared.consumer`. Returns a warning if other producers are stronger.
pub fn choose(
    declared: &mut Declared,
    options: &Options,
    version: Option<Version>,
) -> Result<Option<String>> {
    let consumers = candidates(&declared.consumer, &declared.consumers, options);
    let risk = |client: &NamedClient| {
        let (consumer, _) =
            consumer::resolve(&client.settings, declared.spring.is_some(), Client::Java, &mut Vec::new());
        (
            consumer.is_given,
            consumer.auto_commit != Some(false),
            consumer.reset.as_deref() != Some("earliest"),
        )
    };
    if let Some(weakest) = consumers.into_iter().rev().max_by_key(risk) {
        declared.consumer = weakest.settings;
    }

    let mut ranked = Vec::new();
    for client in candidates(&declared.producer, &declared.producers, options) {
        let alone = Declared {
            producer: client.settings.clone(),
            framework: client.framework,
            ..Declared::default()
        };
        let (producer, _) =
            producer::resolve(&client.settings, family(&alone, options).0, version, &mut Vec::new())?;
        let waits_for = [Acks::None, Acks::Leader, Acks::All].iter().position(|acks| *acks == producer.acks);
        ranked.push(((waits_for, producer.idempotent), client));
    }
    // On a tie, the producer with the most explicit settings wins.
    let given = |client: &NamedClient| {
        client
            .settings
            .values()
            .filter(|entry| !entry.is_default() && keys::is_used_in_test(&entry.key))
            .count()
    };
    ranked.sort_by_key(|(promise, client)| (*promise, Reverse(given(client))));
    let Some((least, weakest)) = ranked.first() else { return Ok(None) };
    (declared.producer, declared.framework) = (weakest.settings.clone(), weakest.framework);
    let stronger = ranked.iter().filter(|(promise, _)| promise != least).map(|(_, client)| &*client.name);
    let stronger = Vec::from_iter(stronger.take(MAX_LISTED)).join(", ");
    let warning = format!(
        "of several producers, {} has the weakest settings and is verified; others are {stronger}",
        weakest.name
    );
    Ok((!stronger.is_empty()).then_some(warning))
}

/// Empty if there is no named client. Clients that are known to use a topic other than `--topic` are left out.
fn candidates(single: &Layer, named: &[NamedClient], options: &Options) -> Vec<NamedClient> {
    let is_the_topics = |client: &NamedClient| client.topic.is_some() && client.topic == options.topic;
    let has_its_own = named.iter().any(is_the_topics);
    let relevant =
        named.iter().filter(|client| !has_its_own || client.topic.is_none() || is_the_topics(client));
    let first = single.values().min_by_key(|entry| &entry.place).filter(|_| !named.is_empty());
    let single = first.map(|entry| NamedClient::new(&entry.place.file, None, single.clone()));
    single.into_iter().chain(relevant.cloned()).collect()
}
