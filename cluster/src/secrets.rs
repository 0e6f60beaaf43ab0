//! Keeps passwords and the like out of the run folder, which people attach to bug reports.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

const REDACTED: &str = "[redacted]";
const SECRET_WORDS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "jaas",
    "secret",
    "token",
    "credential",
    "keystore.key",
    "private.key",
    "api.key",
    "apikey",
    "access.key",
    "master.key",
    "user.info",
];
/// Blanking a shorter value everywhere would wreck a log.
const SHORTEST_SCRUBBED: usize = 4;
const LONGEST_LINE_BYTES: u64 = 16 << 20;

/// Whether a setting or variable of this name may hold a secret.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], ".");
    SECRET_WORDS.iter().any(|word| name.contains(word))
        && !name.ends_with(".ms")
        && !name.ends_with(".seconds")
}

#[derive(Default)]
pub struct Secrets {
    /// Longest first: blanking a secret that is part of another would leave the rest of that one in view.
    values: Vec<String>,
    /// Holds the real copy of each file that has a secret in it.
    private: Option<TempDir>,
}

impl Secrets {
    /// Remembers the value if the name says that it is a secret.
    pub fn note(&mut self, name: &str, value: &str) {
        if !is_secret(name) {
            return;
        }
        let value = value.trim().trim_end_matches(',');
        // A JAAS line holds its password in quotes, and a log may show that alone.
        let quoted = value.split(['"', '\'']).skip(1).step_by(2);
        // Logs are scrubbed line by line, and a key in PEM form has many.
        let lines = value.lines().map(str::trim).filter(|line| *line != value);
        let parts =
            std::iter::once(value).chain(lines).chain(quoted).filter(|part| part.len() >= SHORTEST_SCRUBBED);
        self.values.extend(parts.filter(|part| part.parse::<bool>().is_err()).map(str::to_owned));
        self.values.sort_by_key(|value| Reverse(value.len()));
    }

    /// Writes the file with its secrets redacted, and returns the path that the node must read.
    pub fn write_config(&mut self, path: &Path, text: &str) -> io::Result<PathBuf> {
        let redacted: String = text.split_inclusive('\n').map(|line| self.redact(line)).collect();
        let redacted = self.scrub(&redacted);
        fs::write(path, &redacted)?;
        if redacted == text {
            return Ok(path.to_owned());
        }
        let private = match &mut self.private {
            Some(dir) => dir,
            empty => empty.insert(private_dir()?),
        };
        let real = tempfile::tempdir_in(private)?.keep().join(path.file_name().unwrap_or_default());
        fs::write(&real, text)?;
        Ok(real)
    }

    /// Handles `name=value` and `name: value`, which covers properties, YAML, TOML and most JSON.
    fn redact(&mut self, line: &str) -> String {
        match line.split_once(['=', ':']) {
            Some((name, value)) if is_secret(name.trim()) && !value.trim().is_empty() => {
                self.note(name.trim(), value);
                format!("{}{REDACTED}\n", &line[..=name.len()])
            }
            _ => line.to_owned(),
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        self.values.iter().fold(text.to_owned(), |text, value| text.replace(value, REDACTED))
    }

    /// A log that cannot be rewritten, as on a full disk, is deleted: it may hold a secret.
    pub fn scrub_file(&self, path: &Path) -> io::Result<()> {
        if self.values.is_empty() || !path.exists() {
            return Ok(());
        }
        self.rewrite(path).or_else(|error| {
            fs::remove_file(path)?;
            Err(io::Error::other(format!("{error}, so it was deleted")))
        })
    }

    /// A broker may have logged more than fits in memory.
    fn rewrite(&self, path: &Path) -> io::Result<()> {
        let mut log = BufReader::new(fs::File::open(path)?);
        let mut draft = BufWriter::new(NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?);
        let mut line = Vec::new();
        while log.by_ref().take(LONGEST_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            draft.write_all(self.scrub(&String::from_utf8_lossy(&line)).as_bytes())?;
            line.clear();
        }
        let draft = draft.into_inner().map_err(io::IntoInnerError::into_error)?;
        draft.as_file().set_permissions(log.get_ref().metadata()?.permissions())?;
        draft.persist(path).map(drop).map_err(|failed| failed.error)
    }

    pub fn delete_private_files(&self) -> io::Result<()> {
        self.private.iter().filter(|dir| dir.path().exists()).try_for_each(fs::remove_dir_all)
    }
}

/// Readable by this user alone, and in memory where the machine offers that.
fn private_dir() -> io::Result<TempDir> {
    use std::os::unix::fs::PermissionsExt;
    let mut builder = tempfile::Builder::new();
    builder.prefix("highwater-").permissions(fs::Permissions::from_mode(0o700));
    builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_contains_another_is_scrubbed_whole() {
        let mut secrets = Secrets::default();
        secrets.note("ssl.key.password", "kafka");
        secrets.note("ssl.keystore.password", "kafka-hunter2");
        assert_eq!(secrets.scrub("kafka-hunter2 and kafka"), "[redacted] and [redacted]");
    }

    #[test]
    fn a_secret_of_several_lines_is_scrubbed_from_a_log() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("node.log");
        fs::write(&log, "key is first-half\nsecond-half.\nno newline").unwrap();
        let mut secrets = Secrets::default();
        secrets.note("ssl.keystore.key", "first-half\nsecond-half");
        secrets.scrub_file(&log).unwrap();
        assert_eq!(fs::read_to_string(&log).unwrap(), "key is [redacted]\n[redacted].\nno newline");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
