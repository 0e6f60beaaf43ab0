//! The HTML pages in headless Chromium.

mod browser;
mod campaign_page;
mod run_page;

use std::path::Path;
use std::process::Command;

/// `path` is the last argument. Returns what was printed.
fn highwater(arguments: &str, path: &Path) -> Vec<u8> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_highwater"));
    let output = command.args(arguments.split_whitespace()).arg(path).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
