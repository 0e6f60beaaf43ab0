use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a machine runs. No shell is involved, and standard input is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// The executable (a path, or a name to find on `PATH`), then its arguments.
    pub argv: Vec<OsString>,
    /// Variables set on top of the harness's environment.
    pub env: Vec<(OsString, OsString)>,
    /// Where it starts. `None` is the harness's working folder.
    pub working_dir: Option<PathBuf>,
    /// The file that its standard output and error are appended to. Keep it outside the data folder.
    pub log: PathBuf,
}

impl Program {
    /// A program with the harness's environment and working folder.
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>, log: impl Into<PathBuf>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), log: log.into(), ..Self::default() }
    }
}
