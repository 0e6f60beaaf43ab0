//! Reads a node's `server.properties`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::NodeConfig;

const MAX_BYTES: u64 = 1 << 20;

pub(super) fn read(path: &Path) -> Result<NodeConfig> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
    let properties = highwater_properties::read(str::from_utf8(&bytes)?).into_iter();
    let properties = properties.map(|read| read.map(|property| (property.key, property.value)));
    Ok(NodeConfig::from_properties(&properties.collect::<Result<_, _>>()?)?)
}
