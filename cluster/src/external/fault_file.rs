//! The TOML file of `--fault-commands`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::{FaultKind, Layer, NodeId};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::programs::check_runnable;
use crate::toml_file::{self, duration};

const NODE: &str = "{{node}}";
const ID: &str = "{{id}}";
const HOST: &str = "{{host}}";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Commands {
    apply: Vec<String>,
    undo: Vec<String>,
}

#[derive(Default)]
struct Tables {
    timeout: Option<Timeout>,
    nodes: BTreeMap<String, String>,
    faults: BTreeMap<FaultKind, Commands>,
}

#[derive(Deserialize)]
struct Timeout(#[serde(deserialize_with = "duration")] Duration);

#[derive(Deserialize)]
#[serde(try_from = "String")]
enum Key {
    Timeout,
    Nodes,
    Fault(FaultKind),
}

impl TryFrom<String> for Key {
    type Error = anyhow::Error;

    fn try_from(key: String) -> Result<Self> {
        let kinds = FaultKind::ALL.iter().filter(|kind| kind.layer() != Layer::Kafka);
        let mut keys = vec![("timeout", Self::Timeout), ("nodes", Self::Nodes)];
        keys.extend(kinds.map(|kind| (kind.name(), Self::Fault(*kind))));
        let names = Vec::from_iter(keys.iter().map(|(name, _)| *name)).join(", ");
        let found = keys.into_iter().find_map(|(name, known)| (name == key).then_some(known));
        found.with_context(|| format!("unknown field `{key}`, expected one of {names}"))
    }
}

/// By hand, because errors under `#[serde(flatten)]` lose their line numbers.
impl<'de> Deserialize<'de> for Tables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Tables {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key()? {
            match key {
                Key::Timeout => self.timeout = Some(map.next_value()?),
                Key::Nodes => self.nodes = map.next_value()?,
                Key::Fault(kind) => drop(self.faults.insert(kind, map.next_value()?)),
            }
        }
        Ok(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Apply,
    Undo,
}

#[derive(Clone, Default)]
pub struct FaultCommands {
    /// How long one command may take.
    pub(super) timeout: Duration,
    /// Absolute.
    pub(super) path: PathBuf,
    nodes: BTreeMap<NodeId, String>,
    faults: BTreeMap<FaultKind, Commands>,
}

impl FaultCommands {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::from_tables(toml_file::read(path)?, &std::path::absolute(path)?);
        read().with_context(|| format!("--fault-commands {}", path.display()))
    }

    fn from_tables(tables: Tables, path: &Path) -> Result<Self> {
        let (faults, timeout) = (tables.faults, tables.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0));
        ensure!(!faults.is_empty(), "it names no fault; add a table such as [kill], with apply and undo");
        for (kind, Commands { apply, undo }) in &faults {
            check_command(apply).with_context(|| format!("[{kind}] apply"))?;
            check_command(undo).with_context(|| format!("[{kind}] undo"))?;
        }
        let mut nodes = BTreeMap::new();
        for (id, name) in tables.nodes {
            let id = id
                .parse()
                .ok()
                .with_context(|| format!("[nodes] is keyed by broker id, and {id:?} is not one"))?;
            check_name(&name).with_context(|| format!("[nodes] {id}"))?;
            ensure!(nodes.insert(id, name).is_none(), "[nodes] names broker {id} twice");
        }
        Ok(Self { timeout, path: path.to_owned(), nodes, faults })
    }

    /// The folder of the file, where the commands run.
    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn makes(&self, kind: FaultKind) -> bool {
        self.faults.contains_key(&kind)
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = FaultKind> {
        self.faults.keys().copied()
    }

    /// The name of each broker under `[nodes]`.
    pub fn nodes(&self) -> &BTreeMap<NodeId, String> {
        &self.nodes
    }

    /// Fails if a program for these faults is missing, so that none is applied that could not be undone.
    pub fn check_programs(&self, faults: &[FaultKind]) -> Result<()> {
        for (kind, Commands { apply, undo }) in self.faults.iter().filter(|(kind, _)| faults.contains(kind)) {
            for (key, words) in [("apply", apply), ("undo", undo)] {
                check_runnable(&words[0], self.folder())
                    .with_context(|| format!("--fault-commands, [{kind}] {key}"))?;
            }
        }
        Ok(())
    }

    /// The program and its arguments, with their placeholders still in.
    pub fn template(&self, kind: FaultKind, direction: Direction) -> &[String] {
        self.faults.get(&kind).map_or(&[], |commands| match direction {
            Direction::Apply => &commands.apply,
            Direction::Undo => &commands.undo,
        })
    }

    /// `host` is the one that the broker advertises.
    pub(super) fn command(
        &self,
        kind: FaultKind,
        direction: Direction,
        id: NodeId,
        host: &str,
    ) -> Result<Vec<String>> {
        let fill = |word: &String| match word.as_str() {
            ID => Ok(id.to_string()),
            HOST => {
                check_name(host).map(|()| host.to_owned()).with_context(|| format!("the host of broker {id}"))
            }
            NODE => self
                .nodes
                .get(&id)
                .cloned()
                .with_context(|| format!("--fault-commands has no name for broker {id} under [nodes]")),
            _ => Ok(word.clone()),
        };
        self.template(kind, direction).iter().map(fill).collect()
    }
}

fn check_command(words: &[String]) -> Result<()> {
    ensure!(
        words.first().is_some_and(|program| !program.is_empty()),
        "the command is empty; write it as [\"program\", \"argument\"]"
    );
    for (place, word) in words.iter().enumerate() {
        ensure!(!word.contains('\0'), "word {} holds a NUL", place + 1);
        if [NODE, ID, HOST].contains(&word.as_str()) {
            let is_code = place == 0
                || (words[place - 1] == "-c" && words[..place].iter().any(|word| word.ends_with("sh")));
            ensure!(!is_code, "{word} cannot be the program or the script");
        } else if let Some(inside) = [NODE, ID, HOST].iter().find(|placeholder| word.contains(**placeholder))
        {
            bail!(
                "{inside} must be a whole argument, so that no shell reads a name as code. For a script, write \
                 [\"sh\", \"-c\", \"... \\\"$1\\\" ...\", \"sh\", \"{inside}\"]"
            );
        } else if let Some(name) = word.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")) {
            // Docker's and kubectl's own templates start with a dot or a function.
            let is_word = name.trim().chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            ensure!(!is_word, "{word} is not a placeholder; those are {NODE}, {ID} and {HOST}");
        }
    }
    Ok(())
}

/// ssh hands its arguments to a shell, and a leading dash would make an option of a name.
fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@:/=".contains(c));
    ensure!(
        is_plain && !name.is_empty() && !name.starts_with('-'),
        "{name:?} must be letters, digits and . _ - @ : / =, and not start with a dash"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<FaultCommands> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), text).unwrap();
        FaultCommands::read(file.path())
    }

    fn error(text: &str) -> String {
        format!("{:#}", read(text).err().expect("the file is refused"))
    }

    #[test]
    fn names_are_whole_arguments() {
        let file = "nodes.7 = 'kafka-0'\n[kill]\napply = ['k', '{{node}}', '{{id}}', '{{host}}', '{{.Id}}']\nundo = ['u']";
        let commands = read(file).unwrap();
        let command = |id, host| commands.command(FaultKind::Kill, Direction::Apply, id, host);
        assert_eq!(command(7, "b.example").unwrap(), ["k", "kafka-0", "7", "b.example", "{{.Id}}"]);
        assert!(command(8, "b.example").unwrap_err().to_string().contains("no name for broker 8"));
        assert!(command(7, "a;reboot").is_err() && command(7, "-oProxyCommand=x").is_err());
    }

    #[test]
    fn refuses_a_name_that_a_shell_would_read() {
        let with = |apply: &str| error(&format!("[kill]\napply = {apply}\nundo = ['u']"));
        assert!(with("['sh', '-c', 'kill {{node}}']").contains("must be a whole argument"));
        assert!(with("['bash', '-c', '{{host}}']").contains("cannot be the program or the script"));
        assert!(with("['k', '{{nod}}']").contains("is not a placeholder"));
        assert!(error("nodes.1 = '$(x)'\n[kill]\napply = ['k']\nundo = ['u']").contains("[nodes] 1"));
    }

    #[test]
    fn errors_name_the_cause_and_quote_no_command() {
        assert!(error("").contains("names no fault"));
        assert!(error("[kill]\napply = ['k']").contains("missing field `undo`"));
        assert!(error("[kil]\napply = ['k']").contains("line 1: unknown field `kil`"));
        assert!(
            error("timeout = '1s'\n[elect]")
                .contains("line 2: unknown field `elect`, expected one of timeout")
        );
        assert!(error("\ntimeout = 5").contains("line 2: expected a time"));
        let as_string = error("[kill]\napply = 'k --password hunter2'\nundo = ['u']");
        assert!(
            as_string.contains("line 2: expected a list") && !as_string.contains("hunter2"),
            "{as_string}"
        );
    }
}
