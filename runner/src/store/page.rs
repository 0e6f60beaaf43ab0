//! A run folder's `report.html`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use highwater_broker::BUGS;
use highwater_checker::RunResult;
use highwater_report::{PlantedBug, Setup};
use serde::Deserialize;

use super::{HISTORY_FILE, PAGE_FILE, SCENARIO_FILE, open_history, replace_file};

/// Replaces the folder's page, whole or not at all. If the folder has no history, the page has no timeline.
pub fn write_page(folder: &Path, result: &RunResult) -> Result<()> {
    let path = folder.join(PAGE_FILE);
    let page = render(folder, result, &read_setup(folder, result));
    replace_file(&path, &page.with_context(|| format!("cannot write {}", path.display()))?)
}

/// What the folder's scenario adds to the history. Nothing, if it is missing, damaged or of another run.
fn read_setup(folder: &Path, result: &RunResult) -> Setup {
    #[derive(Deserialize)]
    struct Stored {
        seed: u64,
        description: Option<String>,
        bug: Option<String>,
    }
    let path = Some(folder.join(SCENARIO_FILE)).filter(|path| path.is_file() && result.imported.is_none());
    let stored = path.and_then(|path| toml::from_str::<Stored>(&fs::read_to_string(path).ok()?).ok());
    let Some(Stored { description, bug, .. }) = stored.filter(|stored| stored.seed == result.seed) else {
        return Setup::default();
    };
    let planted = |name: String| {
        let summary = BUGS.iter().find(|known| known.name == name).map(|known| known.summary.to_owned());
        PlantedBug { name, summary }
    };
    Setup { description, bug: bug.map(planted) }
}

fn render(folder: &Path, result: &RunResult, setup: &Setup) -> Result<String> {
    if !folder.join(HISTORY_FILE).exists() {
        return Ok(setup.result_page(result));
    }
    let (header, entries) = open_history(folder)?;
    let mut failure = None;
    let page =
        setup.run_page(result, &header, entries.map_while(|read| read.map_err(|it| failure = Some(it)).ok()));
    failure.map_or(Ok(page), |error| Err(error).context(format!("cannot read {HISTORY_FILE}")))
}
