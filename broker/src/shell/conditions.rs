//! Clock and disk faults that the process emulates when the harness asks for them through a file.

use std::path::PathBuf;
use std::time::Duration;

use super::{Event, Events};

const VARIABLE: &str = "HIGHWATER_CONDITIONS";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// From lines such as `clock-ms -500`, `disk-delay-ms 40` and `disk-full 1`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Conditions {
    pub clock_shift_ms: i64,
    pub disk_delay: Duration,
    pub disk_is_full: bool,
}

impl Conditions {
    fn parse(text: &str) -> Self {
        let number = |name: &str| {
            text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<i64>().ok()).unwrap_or(0)
        };
        Self {
            clock_shift_ms: number("clock-ms"),
            disk_delay: Duration::from_millis(number("disk-delay-ms").unsigned_abs()),
            disk_is_full: number("disk-full") != 0,
        }
    }
}

/// Reports each change of the file that `HIGHWATER_CONDITIONS` names, and copies it to `FILE.seen` as confirmation.
pub(super) fn watch(events: Events) {
    let Some(path) = std::env::var_os(VARIABLE).map(PathBuf::from) else { return };
    tokio::spawn(async move {
        let mut known = String::new();
        loop {
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            if text != known {
                events.send(Event::Conditions(Conditions::parse(&text))).ok();
                std::fs::write(path.with_added_extension("seen"), &text).ok();
                known = text;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    });
}
