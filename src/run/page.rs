//! A run folder's `report.html`.

use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use highwater_checker::RunResult;
use highwater_history::Reader;
use highwater_report::{result_page, run_page};

use super::{HISTORY_FILE, PAGE_FILE, replace_file};

const BUFFER_BYTES: usize = 256 << 10;

/// Replaces the folder's page, whole or not at all. If the folder has no history, the page has no timeline.
pub fn write_page(folder: &Path, result: &RunResult) -> Result<()> {
    let (history, path) = (folder.join(HISTORY_FILE), folder.join(PAGE_FILE));
    let page = render(&history, result).with_context(|| format!("cannot read {}", history.display()));
    replace_file(&path, &page.with_context(|| format!("cannot write {}", path.display()))?)
}

fn render(history: &Path, result: &RunResult) -> Result<String> {
    let file = match File::open(history) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(result_page(result)),
        opened => opened?,
    };
    let (header, entries) = Reader::new(BufReader::with_capacity(BUFFER_BYTES, file))?;
    let mut failure = None;
    let page =
        run_page(result, &header, entries.map_while(|read| read.map_err(|it| failure = Some(it)).ok()));
    failure.map_or(Ok(page), |error| Err(error.into()))
}
