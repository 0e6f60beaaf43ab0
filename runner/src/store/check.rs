//! From a stored history, Highwater's or Jepsen's, to its result.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use highwater_checker::{Checker, JepsenChecker, JepsenOptions, RunResult, SubVia};
use highwater_history::jepsen::{Action, Op, Step};
use highwater_history::{Guarantee, Reader, jepsen};

use super::input::{self, Format, Input};
use crate::batch_thread::BatchThread;
use crate::scenario::Length;

const BATCHES_AHEAD: usize = 4;

/// The rules to judge by, where they are not the history's own.
#[derive(Clone, Default, PartialEq)]
pub struct CheckOptions {
    pub guarantee: Option<Guarantee>,
    pub max_outage: Option<Duration>,
    /// For Jepsen's histories, as in its test's options.
    pub sub_via: Option<Vec<SubVia>>,
    /// For Jepsen's histories: draw no write-write edges.
    pub no_ww_deps: bool,
}

/// Checks whatever `highwater check` takes. An error names the file.
pub fn check_path(path: &Path, options: &CheckOptions) -> Result<RunResult> {
    let file = input::locate(path)?;
    let checked = input::open(&file).and_then(|input| check_input(input, options));
    checked.with_context(|| format!("cannot check {}", input::describe(&file)))
}

pub fn check_input(input: Input, options: &CheckOptions) -> Result<RunResult> {
    match input.format {
        Format::Highwater => check_native(input, options),
        Format::Jepsen => check_jepsen(input, options),
    }
}

fn check_native(input: Input, options: &CheckOptions) -> Result<RunResult> {
    let (mut header, mut entries) = Reader::new(input.bytes)?;
    for (flag, given) in [("--sub-via", options.sub_via.is_some()), ("--no-ww-deps", options.no_ww_deps)] {
        ensure!(!given, "{flag} is for Jepsen's histories, and this is one of Highwater's own");
    }
    header.guarantee = options.guarantee.unwrap_or(header.guarantee);
    crate::plan::check_max_outage(options.max_outage.map(Length))?;
    header.max_outage_ms = options.max_outage.map(|limit| limit.as_millis() as u64).or(header.max_outage_ms);
    let mut checker = Checker::new(header);
    while let Some(entry) = entries.next() {
        checker.push(&entry?).with_context(|| format!("line {}", entries.line()))?;
    }
    let mut result = checker.finish();
    if input.gzip_cut.was_met() {
        result.add_inconclusive_reason("the gzip stream is cut short");
    }
    Ok(result)
}

/// This thread parses while another checks.
fn check_jepsen(input: Input, options: &CheckOptions) -> Result<RunResult> {
    ensure!(
        options.guarantee.is_none(),
        "--guarantee is for Highwater's own histories; Jepsen's are judged by its rules, with --sub-via and --no-ww-deps"
    );
    ensure!(
        options.max_outage.is_none(),
        "--max-outage is for Highwater's own histories, and this is Jepsen's"
    );
    let mut rules = JepsenOptions::default();
    (rules.sub_via, rules.ww_deps) = (options.sub_via.clone(), !options.no_ww_deps);
    let take_batch = |checker: &mut JepsenChecker, ops: &[Op]| ops.iter().for_each(|op| checker.push(op));
    let mut checker = BatchThread::start(JepsenChecker::new(rules), BATCHES_AHEAD, take_batch)?;
    let mut reader = jepsen::Reader::new(input.bytes);
    for op in &mut reader {
        let op = op?;
        let records = count_records(&op);
        checker.push(op, records);
    }
    Ok(checker.finish().finish(reader.is_cut_short() || input.gzip_cut.was_met()))
}

fn count_records(op: &Op) -> usize {
    let Action::Transact { steps, .. } = &op.action else { return 0 };
    steps.iter().map(|step| if let Step::Poll { records, .. } = step { records.len() } else { 1 }).sum()
}
