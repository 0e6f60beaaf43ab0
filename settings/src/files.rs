//! Turns files into text, and remembers what was read.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::entry::Place;

pub const MAX_BYTES: u64 = 32 << 20;

/// A file that the settings came from.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Input {
    pub name: String,
    pub sha256: String,
}

#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    pub name: Rc<str>,
    /// Its position among the files read.
    order: usize,
    /// The line number of its first line. Unless `lines_follow`, every line is reported as that one.
    first_line: usize,
    lines_follow: bool,
    /// With Unix line ends.
    pub text: String,
}

impl File {
    /// A file that lies within another, as in a ConfigMap.
    pub fn within(start: &Place, lines_follow: bool, name: &str, text: &str) -> Self {
        let Place { order, line, file } = start.clone();
        Self { path: name.into(), name: file, order, first_line: line, lines_follow, text: text.to_owned() }
    }

    pub fn place(&self, line: usize) -> Place {
        let line = self.first_line + if self.lines_follow { line.saturating_sub(1) } else { 0 };
        Place { order: self.order, line, file: self.name.clone() }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// In lower case, without its folder.
    pub fn base_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    pub fn is_blank(&self) -> bool {
        self.text
            .lines()
            .map(str::trim)
            .all(|line| matches!(line, "" | "---") || line.starts_with(['#', '!']))
    }

    pub fn numbered_lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.text.lines())
    }
}

#[derive(Default)]
pub struct Files {
    /// From the command line.
    pub given: Vec<PathBuf>,
    pub inputs: Vec<Input>,
}

impl Files {
    pub fn read(&mut self, path: &Path) -> Result<File> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {}", path.display()))?;
        let name_is_ambiguous =
            self.given.iter().any(|other| other != path && other.file_name() == path.file_name());
        let name =
            path.file_name().filter(|_| !name_is_ambiguous).unwrap_or(path.as_os_str()).to_string_lossy();
        ensure!(bytes.len() as u64 <= MAX_BYTES, "{name} is over the limit of 32 MiB for a settings file");
        // A byte-order mark overrides the encoding that is named here.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!text.contains('\0'), "{name} is not text in UTF-8, or in UTF-16 with a byte-order mark");
        let sha256 = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        let input = Input { name: name.to_string(), sha256 };
        if !self.inputs.contains(&input) {
            self.inputs.push(input);
        }
        // Text that was copied from a web page or a chat has no-break spaces.
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
        let order = self.inputs.len();
        Ok(File { path: path.to_owned(), name: name.into(), order, first_line: 1, lines_follow: true, text })
    }

    /// Reads the file from the command line that has the same name as `path`, if there is one.
    pub fn read_same_name(&mut self, path: &Path) -> Result<Option<File>> {
        let found = self.given.iter().find(|given| given.file_name() == path.file_name());
        found.cloned().map(|given| self.read(&given)).transpose()
    }
}
