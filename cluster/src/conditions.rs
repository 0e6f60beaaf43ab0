//! Faults that a node reads from a file: a shifted clock and, without the sandbox, failing or delayed writes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use highwater_interfaces::DiskFault;

use crate::layout::Site;

/// Where distributions put libfaketime's build for programs with threads.
const FAKETIME_FOLDERS: &[&str] = &[
    "/usr/lib/x86_64-linux-gnu/faketime",
    "/usr/lib/aarch64-linux-gnu/faketime",
    "/usr/lib64/faketime",
    "/usr/lib/faketime",
    "/usr/local/lib/faketime",
];

#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub clock_shift_ms: i64,
    pub disk: Option<DiskFault>,
}

/// Who reads the file.
#[derive(Clone)]
pub enum ConditionsReader {
    /// It writes a copy of the file once it has applied it.
    BundledBroker,
    /// The library at this path, loaded into the node. It shifts only the clock, and reads the file once a second.
    Faketime(PathBuf),
}

impl ConditionsReader {
    /// None unless libfaketime is installed, and moves the clock of `date`.
    pub fn faketime() -> Option<Self> {
        let mut libraries =
            FAKETIME_FOLDERS.iter().map(|folder| Path::new(folder).join("libfaketimeMT.so.1"));
        let library = libraries.find(|library| library.is_file())?;
        let shown = Command::new("date")
            .arg("+%s")
            .env("LD_PRELOAD", &library)
            .env("FAKETIME", "+1d")
            .output()
            .ok()?;
        let shown = Duration::from_secs(str::from_utf8(&shown.stdout).ok()?.trim().parse().ok()?);
        (shown > SystemTime::UNIX_EPOCH.elapsed().ok()? + Duration::from_secs(3600))
            .then_some(Self::Faketime(library))
    }

    pub fn env(&self, site: &Site) -> Vec<(OsString, OsString)> {
        let variables: Vec<(&str, OsString)> = match self {
            Self::BundledBroker => vec![("HIGHWATER_CONDITIONS", file(site).into())],
            Self::Faketime(library) => vec![
                ("LD_PRELOAD", library.into()),
                ("FAKETIME_TIMESTAMP_FILE", file(site).into()),
                ("FAKETIME_CACHE_DURATION", "1".into()),
                // Without both, a JVM's timed waits spin.
                ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
                ("FAKETIME_FORCE_MONOTONIC_FIX", "0".into()),
                ("NO_FAKE_STAT", "1".into()),
            ],
        };
        variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    pub fn tell(&self, site: &Site, conditions: Conditions) -> Result<()> {
        let (path, fresh) = (file(site), file(site).with_added_extension("new"));
        let written =
            std::fs::write(&fresh, self.text(conditions)).and_then(|()| std::fs::rename(&fresh, &path));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn has_heard(&self, site: &Site, conditions: Conditions) -> bool {
        let receipt = || std::fs::read_to_string(file(site).with_added_extension("seen"));
        match self {
            Self::BundledBroker => receipt().is_ok_and(|text| text == self.text(conditions)),
            Self::Faketime(_) => true,
        }
    }

    fn text(&self, Conditions { clock_shift_ms, disk }: Conditions) -> String {
        let disk = match (self, disk) {
            (Self::Faketime(_), _) => return format!("{:+.3}\n", clock_shift_ms as f64 / 1e3),
            (_, Some(DiskFault::Full)) => "disk-full 1\n".to_owned(),
            (_, Some(DiskFault::Slow(delay))) => format!("disk-delay-ms {}\n", delay.as_millis()),
            (_, None) => String::new(),
        };
        format!("clock-ms {clock_shift_ms}\n{disk}")
    }
}

fn file(site: &Site) -> PathBuf {
    site.scratch_dir().join("conditions")
}
