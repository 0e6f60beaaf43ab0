//! The folder for temporary files.

use anyhow::{Context, Result};

/// Call it before any work that needs one. Later, its absence would look like a run that failed.
pub fn check() -> Result<()> {
    tempfile::tempfile().map(drop).with_context(|| {
        let folder = std::env::temp_dir();
        format!(
            "cannot write in the temporary folder {}; create it, or set TMPDIR to another",
            folder.display()
        )
    })
}
