//! The Java client of one release, and a program of ours compiled against it.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use highwater_history::Version;

use super::distribution::{file_name, jars_in};
use super::java::Java;
use super::maven::{self, Artifact};
use super::{Distribution, QUICK_JVM, cache, fetchable_version, supported_version};

const OLDEST_JAVA: u32 = 11;
/// It hands the client's log to `java.util.logging`, where a program can read it.
const LOGGER: Artifact = ["org.slf4j", "slf4j-jdk14", "2.0.17"];
/// How the names of the client's jar and of its codecs' begin.
const CLIENT_JARS: &[&str] = &["kafka-clients-", "lz4-", "snappy-", "zstd-"];

pub struct JavaClient {
    release: String,
    version: Version,
    jars: Vec<PathBuf>,
    java: Java,
}

/// A compiled program.
pub struct JavaProgram {
    java: PathBuf,
    classpath: OsString,
}

impl JavaClient {
    /// For a cluster that brings no client of its own. It matches the bundled broker.
    pub const USUAL_RELEASE: &str = "4.1.2";

    /// An Apache release such as `4.1.2`, fetched unless it is cached.
    pub fn release(release: &str, progress: &mut dyn FnMut(&str)) -> Result<Self> {
        fetchable_version(release)?;
        let java = Java::find(OLDEST_JAVA, "the Java client")?;
        let jars = fetched(["org.apache.kafka", "kafka-clients", release], progress)?;
        Self::new(release, jars, java, progress)
    }

    pub fn of(kafka: &Distribution, progress: &mut dyn FnMut(&str)) -> Result<Self> {
        Self::new(kafka.version(), kafka.jars.clone(), Java::find(OLDEST_JAVA, "the Java client")?, progress)
    }

    fn new(
        release: &str,
        mut jars: Vec<PathBuf>,
        java: Java,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Self> {
        jars.retain(|jar| CLIENT_JARS.iter().any(|start| file_name(jar).starts_with(start)));
        jars.extend(fetched(LOGGER, progress)?);
        Ok(Self { release: release.to_owned(), version: supported_version(release)?, jars, java })
    }

    pub fn version(&self) -> &str {
        &self.release
    }

    pub fn has_share_groups(&self) -> bool {
        self.version.has_share_groups()
    }

    /// Each source is a file's name and its text. They are compiled once.
    pub fn compile(&self, sources: &[(&str, &str)], progress: &mut dyn FnMut(&str)) -> Result<JavaProgram> {
        let mut hasher = DefaultHasher::new();
        (sources, &self.jars, &self.java).hash(&mut hasher);
        let classes = cache::root()?.join("derived").join(format!("driver-{:016x}", hasher.finish()));
        let classpath = std::env::join_paths(self.jars.iter().chain([&classes]))
            .context("Java cannot load classes from a path with a colon; set HIGHWATER_CACHE")?;
        cache::folder(&classes, progress, |partial, progress| {
            progress(&format!("compiling the driver for the Java client {} (once)", self.release));
            sources.iter().try_for_each(|(name, text)| std::fs::write(partial.join(name), text))?;
            // Many a Java without a `javac` program still has this module.
            let mut compiler = Command::new(&self.java.program);
            compiler.args(QUICK_JVM).args([
                "-m",
                "jdk.compiler/com.sun.tools.javac.Main",
                "-proc:none",
                "-cp",
            ]);
            compiler.arg(&classpath).args(sources.iter().map(|(name, _)| name));
            let output = compiler.current_dir(partial).stdin(Stdio::null()).output()?;
            ensure!(
                output.status.success(),
                "the Java client's driver could not be compiled, which needs a JDK (on Debian or Ubuntu: sudo apt \
                 install default-jdk-headless). Java said:\n{}",
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim()
            );
            Ok(())
        })?;
        Ok(JavaProgram { java: self.java.program.clone(), classpath })
    }
}

impl JavaProgram {
    pub fn command(&self, main_class: &str) -> Command {
        let mut command = Command::new(&self.java);
        command
            .args(QUICK_JVM)
            .args(["-XX:+ExitOnOutOfMemoryError", "-cp"])
            .arg(&self.classpath)
            .arg(main_class);
        command
    }
}

fn fetched(artifact: Artifact, progress: &mut dyn FnMut(&str)) -> Result<Vec<PathBuf>> {
    let [_, name, version] = artifact;
    let dir = cache::root()?.join(name).join(version);
    cache::folder(&dir, progress, |partial, progress| {
        maven::fetch(&format!("{name} {version}"), &[artifact], partial, progress)
    })?;
    Ok(jars_in(&dir.join("libs")))
}
