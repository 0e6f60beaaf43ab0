//! One Kafka's jars, wherever they came from, and the Java that runs them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::java::Java;
use super::{cache, fetchable_version, maven, supported_version};

#[derive(Clone, Debug)]
pub struct Distribution {
    release: String,
    pub(super) dir: PathBuf,
    pub(super) jars: Vec<PathBuf>,
    classpath: OsString,
    pub(super) java: Java,
}

impl Distribution {
    /// An Apache release such as `4.1.2`, fetched unless it is cached.
    pub fn release(release: &str, progress: &mut dyn FnMut(&str)) -> Result<Self> {
        let version = fetchable_version(release)?;
        let dir = cache::root()?.join("kafka").join(release);
        cache::folder(&dir, progress, |partial, progress| {
            // Maven's own complaint about a missing Java would be harder to act on.
            let kafka = format!("Kafka {release}");
            Java::find(version.oldest_java(), &kafka)?;
            maven::fetch(&kafka, &maven::server_artifacts(release, version), partial, progress)
        })?;
        Self::folder(&dir)
    }

    /// An unpacked release, or a source tree after `./gradlew jar`.
    pub fn folder(dir: &Path) -> Result<Self> {
        ensure!(
            dir.is_dir(),
            "{} is neither a folder nor a version; use kafka:4.1.2, or the path of an unpacked release or a built \
             source tree",
            dir.display()
        );
        let dir = dir.canonicalize()?;
        let jars =
            if dir.join("libs").is_dir() { jars_in(&dir.join("libs")) } else { source_tree_jars(&dir) };
        let release = release_of(&dir, &jars)?;
        let java = Java::find(supported_version(&release)?.oldest_java(), &format!("Kafka {release}"))?;
        let classpath = std::env::join_paths(&jars).with_context(|| {
            format!("Java cannot load jars from {}; move it to a path with no colon", dir.display())
        })?;
        Ok(Self { release, dir, jars, classpath, java })
    }

    /// Such as `4.1.2`.
    pub fn version(&self) -> &str {
        &self.release
    }

    /// The server's jars and the tools'.
    pub fn classpath(&self) -> &std::ffi::OsStr {
        &self.classpath
    }

    /// Runs one of Kafka's own programs, such as `org.apache.kafka.tools.TopicCommand`.
    pub fn tool(&self, main_class: &str) -> Command {
        let mut command = Command::new(&self.java.program);
        command.args(super::QUICK_JVM).arg("-cp").arg(&self.classpath).arg(main_class);
        command
    }

    /// The cache folder for what is made from exactly these jars by exactly this Java.
    pub(super) fn derived_dir(&self) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        self.java.hash(&mut hasher);
        for jar in &self.jars {
            let metadata = jar.metadata().with_context(|| format!("cannot read {}", jar.display()))?;
            (jar, metadata.len(), metadata.modified()?).hash(&mut hasher);
        }
        Ok(cache::root()?.join("derived").join(format!("{}-{:016x}", self.release, hasher.finish())))
    }
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(super) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(super) fn jars_in(dir: &Path) -> Vec<PathBuf> {
    const NOT_CODE: [&str; 5] = ["-test.jar", "-sources.jar", "-src.jar", "-javadoc.jar", "-scaladoc.jar"];
    let is_code = |name: &str| name.ends_with(".jar") && !NOT_CODE.iter().any(|end| name.ends_with(end));
    entries(dir).into_iter().filter(|path| is_code(file_name(path))).collect()
}

/// Gradle copies the other modules' jars next to the third-party ones. A module's own jar may be newer, and wins.
fn source_tree_jars(root: &Path) -> Vec<PathBuf> {
    let mut by_name = BTreeMap::new();
    for module in ["tools", "clients", "core"] {
        let wanted = |dir: &PathBuf| file_name(dir) == "libs" || file_name(dir).starts_with("dependant-libs");
        let dirs = entries(&root.join(module).join("build")).into_iter().filter(wanted);
        by_name.extend(dirs.flat_map(|dir| jars_in(&dir)).map(|jar| (file_name(&jar).to_owned(), jar)));
    }
    let modules = entries(root).into_iter().flat_map(|module| entries(&module).into_iter().chain([module]));
    for jar in modules.flat_map(|module| jars_in(&module.join("build/libs"))) {
        by_name.entry(file_name(&jar).to_owned()).and_modify(|copy| *copy = jar);
    }
    by_name.into_values().collect()
}

/// The server's jar is named like `kafka_2.13-4.1.2.jar`.
fn release_of(dir: &Path, jars: &[PathBuf]) -> Result<String> {
    let releases: Vec<&str> = (jars.iter())
        .filter_map(|jar| {
            Some(file_name(jar).strip_prefix("kafka_")?.strip_suffix(".jar")?.split_once('-')?.1)
        })
        .collect();
    let name = dir.display();
    match releases[..] {
        [release] => Ok(release.to_owned()),
        [] if dir.join("gradlew").exists() => bail!("{name} has not been built; run `./gradlew jar` there"),
        [] => {
            bail!("{name} holds no Kafka: there is no libs/kafka_*.jar or core/build/libs/kafka_*.jar in it")
        }
        _ => bail!("{name} holds several builds of Kafka ({}); remove all but one", releases.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_tree_gives_each_jar_once_and_prefers_a_modules_own() {
        let used = [
            "clients/build/libs/kafka-clients-4.2.0-SNAPSHOT.jar",
            "storage/api/build/libs/kafka-storage-api-4.2.0-SNAPSHOT.jar",
            "core/build/libs/kafka_2.13-4.2.0-SNAPSHOT.jar",
            "core/build/dependant-libs-2.13.16/scala-library-2.13.16.jar",
        ];
        let unused = [
            "core/build/dependant-libs-2.13.16/kafka-storage-api-4.2.0-SNAPSHOT.jar",
            "core/build/libs/kafka_2.13-4.2.0-SNAPSHOT-test.jar",
            "streams/build/libs/kafka-streams-4.2.0-SNAPSHOT.jar",
        ];
        let root = tempfile::tempdir().unwrap();
        for path in used.iter().chain(&unused).map(|jar| root.path().join(jar)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let jars = source_tree_jars(root.path());
        assert_eq!(jars, used.map(|jar| root.path().join(jar)));
        assert_eq!(release_of(root.path(), &jars).unwrap(), "4.2.0-SNAPSHOT");
    }
}
