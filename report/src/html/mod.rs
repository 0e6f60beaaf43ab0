//! `report.html`: one file that shows what happened in a run.

// Until the pages that stand on it land.
#[allow(dead_code)]
pub(crate) mod page;
