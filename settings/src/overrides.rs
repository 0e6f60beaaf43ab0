//! `--set KEY=VALUE`, which overrides every file.

use anyhow::{Context, Result, bail, ensure};

use crate::declared::Declared;
use crate::entry::{Entry, Place, put};
use crate::keys::{self, Owner};
use crate::setting_kind::SettingKind;

pub fn read(assignments: &[String], declared: &mut Declared) -> Result<()> {
    for assignment in assignments {
        let (key, value) = assignment.split_once('=').context("--set takes KEY=VALUE, such as acks=all")?;
        let entry = Entry::new(key, value, Place { order: usize::MAX, line: 0, file: "--set".into() });
        let key = entry.key.as_str();
        ensure!(
            !["log.dirs", "log.dir", "metadata.log.dir"].contains(&key),
            "--set {key} does not say whether that folder is persistent; use --storage"
        );
        declared.unread.mark_overridden(SettingKind::of(key));
        if keys::is_only_for_consumers(key) {
            let named = declared.consumers.iter_mut().map(|client| &mut client.settings);
            named.chain([&mut declared.consumer]).for_each(|layer| put(layer, entry.clone()));
        } else if keys::is_client_key(key) {
            let named = declared.producers.iter_mut().map(|client| &mut client.settings);
            named.chain([&mut declared.producer]).for_each(|layer| put(layer, entry.clone()));
        } else if keys::is_cluster_key(key) {
            if keys::is_key_of(Owner::Topic, key) {
                put(&mut declared.every_topic, entry.clone());
            }
            if keys::is_key_of(Owner::Broker, key) {
                declared.per_broker.values_mut().for_each(|layer| drop(layer.remove(key)));
                put(&mut declared.cluster_wide, entry);
            }
        } else {
            let hint = keys::nearest_of_all(key).map(|name| format!("; did you mean {name}?"));
            bail!("--set {key}: no topic, broker or client has this setting{}", hint.unwrap_or_default());
        }
    }
    Ok(())
}
