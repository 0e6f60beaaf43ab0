//! What each placeholder of a command file stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use highwater_interfaces::Listener;

use super::{Commands, template};
use crate::layout::{Layout, Member, Site};
use crate::properties;

#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub commands: &'a Commands,
    pub layout: &'a Layout,
    pub site: &'a Site,
    /// None while the configuration itself is filled, and if there is none.
    pub config_file: Option<&'a Path>,
}

impl Values<'_> {
    /// Adds the name of each placeholder that it meets to `used`.
    pub fn fill(&self, text: &str, used: &mut BTreeSet<String>) -> Result<String> {
        let known = self.all()?;
        template::fill(text, |name| {
            used.insert(name.to_owned());
            if let Some(variable) = name.strip_prefix("env.") {
                return std::env::var(variable)
                    .ok()
                    .with_context(|| format!("set the environment variable {variable}"));
            }
            known.get(name).cloned().with_context(|| {
                let names: Vec<&str> = known.keys().map(String::as_str).chain(["env.NAME"]).collect();
                format!("there is no placeholder {{{{{name}}}}} here; choose from {}", names.join(", "))
            })
        })
    }

    fn all(&self) -> Result<BTreeMap<String, String>> {
        let Self { commands, layout, site, config_file } = *self;
        let mut all = properties::settings(&[
            ("cluster_id", &layout.cluster_id),
            ("bootstrap_servers", &layout.addresses(Listener::Client)),
            ("peers", &layout.addresses(Listener::Replication)),
            ("voters", &layout.voters()),
            ("elr", &commands.elr.to_string()),
            ("settings", highwater_properties::write(&commands.settings).trim_end()),
            ("host", &site.host.to_string()),
            ("data_dir", text(&site.data_dir())?),
            ("node_dir", text(&site.dir)?),
            ("file_dir", text(&commands.dir)?),
            ("highwater", text(&commands.executable)?),
        ]);
        all.extend(commands.settings.iter().map(|(key, value)| (format!("setting.{key}"), value.clone())));
        if let Some(path) = config_file {
            all.insert("config_file".to_owned(), text(path)?.to_owned());
        }
        all.extend(own_addresses(site));
        for service in &layout.sites {
            if let Member::Service(name) = &service.member {
                all.insert(format!("service.{name}.host"), service.host.to_string());
                all.insert(format!("service.{name}.port"), service.endpoints[0].bind.port().to_string());
            }
        }
        Ok(all)
    }
}

fn own_addresses(site: &Site) -> Vec<(String, String)> {
    let Some(id) = site.member.id() else {
        return vec![("port".to_owned(), site.endpoints[0].bind.port().to_string())];
    };
    let mut values = vec![("id".to_owned(), id.to_string())];
    for end in &site.endpoints {
        let listener = end.listener.name().to_lowercase();
        values.extend([
            (format!("{listener}_port"), end.bind.port().to_string()),
            (format!("advertised_{listener}_host"), end.advertised.ip().to_string()),
            (format!("advertised_{listener}_port"), end.advertised.port().to_string()),
        ]);
    }
    values
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))
}
