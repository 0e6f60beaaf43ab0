//! Fetches a release's jars with the user's own Maven, so that their mirrors and credentials apply.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use highwater_history::Version;
use highwater_sandbox::processes::ending_with_parent;

use super::checksums::{is_cut_short, sha1};
use super::option;

const PLUGIN: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1";
/// Where Maven lists the jars by their paths in its local repository.
const CLASSPATH: &str = "classpath.txt";
const NO_OTHERS: &str =
    "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>";
/// Kafka's artifacts leave the choice of a logger to whoever runs them.
const LOG4J1_BINDING: Artifact = ["org.slf4j", "slf4j-reload4j", "1.7.36"];
const LOG4J2_BINDING: Artifact = ["org.apache.logging.log4j", "log4j-slf4j-impl", "2.25.3"];

/// A group, a name and a version. A name such as `kafka-storage:test` means that one jar, without what it depends on.
pub type Artifact<'a> = [&'a str; 3];

pub fn server_artifacts(release: &str, version: Version) -> [Artifact<'_>; 3] {
    let binding = if version.uses_log4j2() { LOG4J2_BINDING } else { LOG4J1_BINDING };
    [["org.apache.kafka", "kafka_2.13", release], ["org.apache.kafka", "kafka-tools", release], binding]
}

/// Fills `dir/libs`, as in an unpacked release. `what` names the first artifact for the user.
pub fn fetch(what: &str, artifacts: &[Artifact], dir: &Path, progress: &mut dyn FnMut(&str)) -> Result<()> {
    fs::write(dir.join("pom.xml"), pom(artifacts))?;
    run(what, artifacts[0], dir, None, progress)?;
    let Some(damaged) = damaged_jars(dir)? else { return Ok(()) };
    // Maven never checks what it has already, and its repository is not ours to change.
    progress(&format!("damaged in Maven's local repository: {damaged}; downloading without that repository"));
    let fresh = tempfile::tempdir_in(dir)?;
    fs::remove_dir_all(dir.join("libs"))?;
    run(what, artifacts[0], dir, Some(fresh.path()), progress)
        .with_context(|| format!("damaged in Maven's local repository: {damaged}"))?;
    match damaged_jars(dir)? {
        Some(damaged) => bail!("your Maven mirror sends damaged jars of {what}: {damaged}"),
        None => Ok(()),
    }
}

/// The jars of the last run of Maven that do not match the checksums they came with, as a list.
fn damaged_jars(dir: &Path) -> Result<Option<String>> {
    let classpath =
        fs::read_to_string(dir.join(CLASSPATH)).context("Maven did not list the jars that it fetched")?;
    fs::remove_file(dir.join(CLASSPATH))?;
    let is_damaged = |jar: &&Path| {
        let published = fs::read_to_string(jar.with_added_extension("sha1")).unwrap_or_default();
        // Some repositories put the file's name beside the sum.
        let is_a_sum = |word: &&str| word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        match published.split_whitespace().find(is_a_sum) {
            Some(published) => !sha1(jar).is_ok_and(|sum| sum.eq_ignore_ascii_case(published)),
            None => is_cut_short(jar),
        }
    };
    let jars = classpath.trim().split(':').filter(|path| path.ends_with(".jar")).map(Path::new);
    Ok(jars.filter(is_damaged).map(|jar| jar.display().to_string()).reduce(|list, jar| list + ", " + &jar))
}

fn run(
    what: &str,
    artifact: Artifact,
    dir: &Path,
    repository: Option<&Path>,
    progress: &mut dyn FnMut(&str),
) -> Result<()> {
    let (output, writer) = std::io::pipe()?;
    let mut maven = ending_with_parent(&mut Command::new("mvn"))
        .args(["copy-dependencies", "build-classpath"].map(|goal| format!("{PLUGIN}:{goal}")))
        .args(["--batch-mode", "-DincludeScope=runtime", "-DoutputDirectory=libs"])
        .arg(format!("-Dmdep.outputFile={CLASSPATH}"))
        .args(repository.map(|folder| option("-Dmaven.repo.local=", folder)))
        .current_dir(dir)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .with_context(|| {
            let instead =
                if what.starts_with("Kafka") { ", or unpack a release and use --target kafka:DIR" } else { "" };
            format!(
                "fetching {what} needs Maven, and `mvn` cannot be run; install it (on Debian or Ubuntu: sudo apt \
                 install maven){instead}"
            )
        })?;
    progress(&format!("fetching {what} with Maven (once)"));
    let mut lines = Vec::new();
    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line).into_owned();
        if let Some(jar) = downloaded_jar(&line) {
            progress(&format!("fetched {jar}"));
        }
        lines.push(line);
    }
    if maven.wait()?.success() { Ok(()) } else { explain_failure(what, artifact, &lines) }
}

fn pom(artifacts: &[Artifact]) -> String {
    let dependencies: String = (artifacts.iter())
        .map(|[group, artifact, version]| {
            let (artifact, only) = match artifact.split_once(':') {
                Some((name, classifier)) => {
                    (name, format!("<classifier>{classifier}</classifier>{NO_OTHERS}"))
                }
                None => (*artifact, String::new()),
            };
            format!(
                "<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>\
                 <version>{version}</version>{only}</dependency>\n"
            )
        })
        .collect();
    format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>highwater</groupId><artifactId>kafka</artifactId>\
         <version>1</version><packaging>pom</packaging>\n<dependencies>\n{dependencies}</dependencies></project>\n"
    )
}

fn downloaded_jar(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once("Downloaded from ")?;
    rest.split_whitespace().find(|word| word.ends_with(".jar"))?.rsplit('/').next()
}

fn explain_failure(what: &str, [_, name, version]: Artifact, lines: &[String]) -> Result<()> {
    let first_error = lines.iter().find(|line| line.contains("[ERROR]")).or(lines.last());
    let said = first_error.map_or("nothing", |line| line.trim());
    let missing =
        said.contains("Could not find artifact org.apache.kafka") || said.contains("was not found in");
    if missing && said.contains(&format!("{name}:jar:{version}")) {
        bail!("there is no {what} in your Maven repositories; name a released version, such as 4.1.2");
    }
    bail!("Maven could not fetch {what}; check the network and your Maven settings. It said:\n{said}")
}
