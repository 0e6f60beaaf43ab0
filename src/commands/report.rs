use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use highwater_campaign::{CampaignLog, left_in, merge};
use highwater_checker::RunResult;
use highwater_history::Reader;
use highwater_report::Setup;
use highwater_runner::stderr::say;
use highwater_runner::store::input::{self, Format};
use highwater_runner::store::{CheckOptions, check_input, check_path};
use highwater_runner::store::{PAGE_FILE, replace_file};
use highwater_runner::temp_folder;

use crate::flags::{CheckFlags, Output};

/// Within the first `PAGE_HEAD` bytes of every page of ours.
const PAGE_MARK: &str = "Highwater</title>";
const PAGE_HEAD: u64 = 16 << 10;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The folders of a campaign's shards; or one run or history, as `check` takes it.
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// The folder to write in; for a run, it may also name the .html file [default: for shards, a new one under
    /// results/runs; for a run, that of its history].
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub rules: CheckFlags,
}

pub fn report(args: &ReportArgs) -> Result<ExitCode> {
    if let [path] = &args.paths[..]
        && !CampaignLog::is_in(path)
    {
        return report_on_run(path, args);
    }
    ensure!(
        args.rules.options() == CheckOptions::default(),
        "a campaign cannot be judged by other rules afterwards, since its passing runs keep no history"
    );
    super::campaign::conclude(&merge(&args.paths, args.out.as_deref())?, &args.output)
}

fn report_on_run(path: &Path, args: &ReportArgs) -> Result<ExitCode> {
    let (result, page) = match (input::locate(path), left_in(path)) {
        (Ok(history), _) => judge(&history, &args.rules.options())?,
        // A campaign has pruned it.
        (Err(_), Some(result)) => {
            ensure!(
                args.rules.options().guarantee.is_none_or(|guarantee| guarantee == result.guarantee),
                "{} has no history left to judge by another guarantee",
                path.display()
            );
            let page = Setup::default().result_page(&result);
            (result, page)
        }
        (Err(_), None) if holds_shards(path) => {
            bail!(
                "{0} holds the folders of campaigns; to merge them as shards, name each: {0}/*",
                path.display()
            )
        }
        (Err(error), None) => return Err(error.context("this is neither a campaign's folder nor a run's")),
    };
    let file = match &args.out {
        Some(out) if out.extension().is_some_and(|ending| ending == "html") && !out.is_dir() => out.clone(),
        Some(out) => out.join(PAGE_FILE),
        None if path.is_dir() => path.join(PAGE_FILE),
        None if path.is_file() => path.with_file_name(PAGE_FILE),
        None => PAGE_FILE.into(),
    };
    write(&file, &page)?;
    say("Report", &file.display().to_string());
    super::conclude(&result, &args.output)
}

fn holds_shards(folder: &Path) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| CampaignLog::is_in(&entry.path()))
}

/// The history is read twice: the timeline is drawn around the findings.
fn judge(history: &Path, options: &CheckOptions) -> Result<(RunResult, String)> {
    let unreadable = || format!("cannot read {}", input::describe(history));
    let (result, input) = if history.is_file() {
        (check_path(history, options)?, input::open(history))
    } else {
        // It is copied as it is checked, so that a stream which is no history is refused before it fills the disk.
        temp_folder::check()?;
        let copy = tempfile::NamedTempFile::new()?;
        let checked =
            input::open_copying(history, copy.reopen()?).and_then(|input| check_input(input, options));
        (checked.with_context(unreadable)?, input::open(copy.path()))
    };
    let input = input.with_context(unreadable)?;
    let page = if input.format == Format::Highwater {
        let (mut header, entries) = Reader::new(input.bytes).with_context(unreadable)?;
        header.guarantee = result.guarantee;
        Setup::default().run_page(&result, &header, entries.map_while(Result::ok))
    } else {
        Setup::default().result_page(&result)
    };
    Ok((result, page))
}

/// Replaces nothing but an earlier page of a run.
fn write(file: &Path, page: &str) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    ensure!(!file.exists() || file.is_file(), "{} is not a plain file; choose another --out", file.display());
    if let Ok(earlier) = File::open(file) {
        let mut head = Vec::new();
        earlier
            .take(PAGE_HEAD)
            .read_to_end(&mut head)
            .with_context(|| format!("cannot read {}", file.display()))?;
        let is_a_campaigns = CampaignLog::is_in(folder) && file.ends_with(PAGE_FILE);
        ensure!(
            head.is_empty() || String::from_utf8_lossy(&head).contains(PAGE_MARK) && !is_a_campaigns,
            "{} is not a run's page, and would be lost; choose another --out",
            file.display()
        );
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    replace_file(file, page)
}
