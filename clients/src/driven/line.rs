//! The lines that pass between Highwater and a driver: fields between tabs, with percent-escapes.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use highwater_history::{Offset, Partition};
use highwater_interfaces::{ClientSettings, Topics};
use highwater_secrets::scrub;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// A line to a driver.
pub struct Order(String);

impl Order {
    pub fn new(verb: &str, client: u32) -> Self {
        Self(format!("{verb}\t{client}"))
    }

    pub fn bytes(mut self, field: &[u8]) -> Self {
        self.0.push('\t');
        self.0.extend(percent_encode(field, ESCAPED));
        self
    }

    pub fn text(self, field: impl ToString) -> Self {
        self.bytes(field.to_string().as_bytes())
    }

    pub fn positions(
        self,
        topics: &Topics,
        positions: impl IntoIterator<Item = (Partition, Offset)>,
    ) -> Self {
        let position = |(partition, offset)| {
            let (topic, index) = topics.locate(partition);
            format!("{}:{index}:{offset}", topic.as_str())
        };
        self.text(Vec::from_iter(positions.into_iter().map(position)).join(","))
    }

    pub fn topics(self, topics: &Topics) -> Self {
        self.text(Vec::from_iter(topics.names().iter().map(|name| name.as_str())).join(","))
    }

    pub fn settings(self, settings: &ClientSettings) -> Self {
        settings.iter().fold(self, |order, (key, value)| order.text(format!("{key}={value}")))
    }

    pub fn finish(self) -> String {
        self.0 + "\n"
    }
}

/// What is left of a line from a driver.
pub struct Fields<'a>(std::vec::IntoIter<&'a [u8]>);

impl<'a> Fields<'a> {
    pub fn of(line: &'a [u8]) -> Self {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        Self(Vec::from_iter(line.split(|byte| *byte == b'\t')).into_iter())
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        Ok(percent_decode(self.0.next().context("it has too few fields")?).collect())
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    /// A message from the client library, with secrets blanked, since it can quote a setting.
    pub fn message(&mut self) -> Result<String> {
        Ok(scrub(&self.text()?))
    }

    /// None for an empty field.
    pub fn optional<T: FromStr>(&mut self) -> Result<Option<T>> {
        let text = self.text()?;
        let number =
            || text.parse().map_err(|_| anyhow!("{:?} is not a number that fits there", scrub(&text)));
        (!text.is_empty()).then(number).transpose()
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        self.optional()?.context("a field that needs a number is empty")
    }

    /// A topic and an index, in two fields.
    pub fn partition(&mut self, topics: &Topics) -> Result<Partition> {
        let (topic, index) = (self.text()?, self.number()?);
        topics.number(&topic, index).context("that client was not given this partition")
    }

    pub fn partitions(&mut self, topics: &Topics) -> Result<Vec<Partition>> {
        // A topic can gain partitions during a run. Those are left out.
        let known = |name: &str| {
            let (topic, index) = name.split_once(':')?;
            let index = index.parse::<u32>().ok()?.try_into().ok()?;
            topics.number(topic, 0).map(|_| topics.number(topic, index))
        };
        let list = self.text()?;
        let names = list.split(',').filter(|name| !name.is_empty());
        let each = names.map(|name| {
            known(name).with_context(|| format!("{:?} is no partition of that client", scrub(name)))
        });
        each.filter_map(Result::transpose).collect()
    }

    pub fn settings(&mut self) -> ClientSettings {
        let pair = |text: String| text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
        std::iter::from_fn(|| self.text().ok()).filter_map(pair).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_a_line() {
        let every_byte = Vec::from_iter(0..=u8::MAX);
        let line = Order::new("send", 7).bytes(&every_byte).bytes(b"").finish();
        assert!(line.is_ascii() && line.lines().count() == 1);
        let mut fields = Fields::of(line.trim_end_matches('\n').as_bytes());
        assert_eq!((fields.text().unwrap(), fields.number::<u32>().unwrap()), ("send".to_owned(), 7));
        assert_eq!((fields.bytes().unwrap(), fields.optional::<i64>().unwrap()), (every_byte, None));
        assert!(fields.bytes().is_err());
    }
}
