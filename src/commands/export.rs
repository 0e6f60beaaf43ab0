use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::jepsen::Exporter;
use highwater_history::{Event, Reader};
use highwater_runner::store::input::{self, Format};

#[derive(clap::Args)]
pub struct ExportArgs {
    /// A run's folder or its history, plain or gzipped; - is standard input.
    run: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: ExportFormat,
    /// A new file to write [default: standard output].
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum ExportFormat {
    /// Jepsen's history.edn, for its Kafka workload.
    #[default]
    Edn,
}

pub fn export(ExportArgs { run, format: ExportFormat::Edn, out }: &ExportArgs) -> Result<ExitCode> {
    let history = input::locate(run)?;
    let exported = match out {
        Some(path) => {
            let file = File::create_new(path).with_context(|| format!("cannot create {}", path.display()))?;
            // Half an export would pass for a history.
            write_edn(&history, file).inspect_err(|_| drop(std::fs::remove_file(path)))
        }
        None => write_edn(&history, io::stdout().lock()),
    };
    match exported {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {}
        exported => exported.with_context(|| format!("cannot export {}", input::describe(&history)))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn beyond_the_export(event: &Event) -> Option<&'static str> {
    match event {
        Event::TxnBegin { .. } => Some("transactions"),
        Event::Consumer { group: Some(_), .. } => Some("consumer groups"),
        Event::ShareGroup { .. } => Some("a share group"),
        Event::PartitionsOrdered { .. } => Some("partitions that were made during the run"),
        Event::App { .. } => Some("a service under test"),
        Event::Subtopic(topic) if topic.compacted => Some("a compacted topic"),
        _ => None,
    }
}

fn write_edn(history: &Path, out: impl Write) -> Result<()> {
    let input = input::open(history)?;
    ensure!(input.format == Format::Highwater, "it is not one of Highwater's own histories");
    let (header, entries) = Reader::new(input.bytes)?;
    let mut exporter = Exporter::new(BufWriter::new(out), &header);
    for entry in entries {
        let entry = entry?;
        if let Some(feature) = beyond_the_export(&entry.event) {
            bail!("it has {feature}, which the export cannot express, so Jepsen would misjudge it");
        }
        exporter.push(&entry)?;
    }
    if !exporter.finish()? {
        note!(
            "warning: the run's final read is incomplete, so Jepsen may report records as unseen that were not lost"
        );
    }
    Ok(())
}
