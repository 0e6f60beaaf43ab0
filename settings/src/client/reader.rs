use anyhow::Result;
use highwater_history::librdkafka::parse_bool;

use super::java_name;
use crate::entry::{Entry, Layer};
use crate::{Client, Setting, Settings};

/// Reads one client's settings, and records each effective value with its source.
pub struct Reader<'a> {
    layer: &'a Layer,
    pub client: Client,
    pub settings: Settings,
}

impl<'a> Reader<'a> {
    pub fn new(layer: &'a Layer, client: Client) -> Self {
        Self { layer, client, settings: Settings::new() }
    }

    /// Of two names for one setting, librdkafka takes the later.
    pub fn given(&self, name: &str) -> Option<&'a Entry> {
        let is_it = |entry: &&Entry| {
            entry.key == name || (self.client == Client::Librdkafka && java_name(&entry.key) == name)
        };
        self.layer.values().filter(is_it).max_by_key(|entry| &entry.place)
    }

    pub fn read<T: ToString>(
        &mut self,
        name: &str,
        default: T,
        parse: impl Fn(&Entry) -> Result<T>,
    ) -> Result<T> {
        let entry = self.given(name);
        let value = entry.map_or(Ok(default), parse)?;
        self.settings.insert(name.to_owned(), Setting::new(value.to_string(), entry));
        Ok(value)
    }

    /// For a setting that affects only speed. An unresolved placeholder is then no error.
    pub fn tuning<T: ToString>(
        &mut self,
        name: &str,
        default: T,
        parse: impl Fn(&Entry) -> Result<T>,
    ) -> Result<T> {
        let Some((entry, placeholder)) =
            self.given(name).and_then(|entry| Some((entry, entry.placeholder()?)))
        else {
            return self.read(name, default, parse);
        };
        let note = format!("unresolved; the test uses {}", default.to_string());
        self.settings.insert(name.to_owned(), Setting::new(placeholder, Some(entry)).noted(note));
        Ok(default)
    }

    pub fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        let is_lenient = self.client == Client::Librdkafka;
        self.read(name, default, |entry| {
            parse_bool(&entry.value).filter(|_| is_lenient).map_or_else(|| entry.flag(), Ok)
        })
    }

    pub fn set_derived(&mut self, name: &str, value: impl ToString, why: String) {
        self.settings.insert(name.to_owned(), Setting::new(value, None).noted(why));
    }
}
