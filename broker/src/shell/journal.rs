//! A record of what is durable, from which a power loss can be emulated on an ordinary file system.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

const VARIABLE: &str = "HIGHWATER_FSYNC_JOURNAL";

pub(super) struct Journal(Option<File>);

impl Journal {
    pub fn from_environment() -> Result<Self> {
        std::env::var_os(VARIABLE).map_or(Ok(Self(None)), |path| Self::at(path.as_ref()))
    }

    pub fn at(path: &Path) -> Result<Self> {
        let file = File::options().append(true).create(true).open(path);
        Ok(Self(Some(
            file.with_context(|| format!("cannot open {}, which {VARIABLE} names", path.display()))?,
        )))
    }

    /// A single write, so that a kill leaves whole lines.
    pub fn record(&mut self, line: fmt::Arguments) -> std::io::Result<()> {
        self.0.as_mut().map_or(Ok(()), |file| file.write_all(format!("{line}\n").as_bytes()))
    }
}
