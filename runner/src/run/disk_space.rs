//! Watches the disk under the run folder. The nodes' data is there too, so on a full disk they fail through no
//! fault of their own, and the run must end before that is held against them.

use std::cell::{Cell, OnceCell};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::HumanBytes;
use nix::sys::statvfs::statvfs;
use tokio::sync::Notify;

use super::spool::is_lack_of_space;

/// Left free for the end of the history, the result and the page.
const RESERVE_BYTES: u64 = 8 << 20;
/// In real time, since the simulator's ticks come thousands of times a second.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub struct DiskSpaceMonitor {
    folder: PathBuf,
    last_check: Cell<Instant>,
    /// It stays when space comes back, because the harm is done.
    shortage: OnceCell<String>,
    alarm: Notify,
}

impl DiskSpaceMonitor {
    pub fn under(folder: &Path) -> Self {
        let last_check = Cell::new(Instant::now());
        Self { folder: folder.to_owned(), last_check, shortage: OnceCell::new(), alarm: Notify::new() }
    }

    /// The shortage that an earlier check found, in words.
    pub fn shortage(&self) -> Option<&str> {
        self.shortage.get().map(String::as_str)
    }

    pub fn check(&self) -> Option<&str> {
        self.last_check.set(Instant::now());
        if self.shortage().is_none() && (self.is_below_reserve() || self.refuses_writes()) {
            self.shortage.get_or_init(|| self.describe());
            self.alarm.notify_one();
        }
        self.shortage()
    }

    pub fn check_if_due(&self) {
        if self.last_check.get().elapsed() >= CHECK_INTERVAL {
            self.check();
        }
    }

    pub async fn runs_out(&self) {
        self.alarm.notified().await;
    }

    /// A file system that reports no size, as ramfs does, has no limit to come near.
    fn is_below_reserve(&self) -> bool {
        statvfs(&self.folder).is_ok_and(|disk| {
            let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
            disk.blocks() > 0 && free < RESERVE_BYTES.into()
        })
    }

    /// Only a write shows a quota, or a lack of inodes.
    fn refuses_writes(&self) -> bool {
        let written = tempfile::tempfile_in(&self.folder).and_then(|mut file| file.write_all(&[1; 8192]));
        written.is_err_and(|error| is_lack_of_space(&error))
    }

    fn describe(&self) -> String {
        let logs = std::fs::read_dir(self.folder.join("logs")).into_iter().flatten().flatten();
        let largest = logs.filter_map(|log| Some((log.metadata().ok()?.len(), log.file_name()))).max();
        let flood = largest
            .filter(|(bytes, _)| *bytes > RESERVE_BYTES)
            .map(|(bytes, name)| format!(" (logs/{} takes {})", name.display(), HumanBytes(bytes)));
        format!("the disk that holds {} is full{}", self.folder.display(), flood.unwrap_or_default())
    }
}
