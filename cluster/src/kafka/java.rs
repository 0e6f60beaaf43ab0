//! Finding a Java that is new enough.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::cache;

#[derive(Clone, Debug, Hash)]
pub struct Java {
    pub program: PathBuf,
    pub major: u32,
    /// Tells one build from another.
    banner: String,
}

impl Java {
    /// `JAVA_HOME` comes first and then `PATH`, as in Kafka's own scripts.
    pub fn find(oldest: u32, user: &str) -> Result<Self> {
        let program = match cache::variable("JAVA_HOME") {
            Some(home) => std::path::absolute(home.join("bin/java"))?,
            None => "java".into(),
        };
        let needs = format!("{user} needs Java {oldest} or later");
        let fix = "install one (on Debian or Ubuntu: sudo apt install default-jre-headless) or point JAVA_HOME at one";
        let name = program.display();
        let output = Command::new(&program).arg("-version").stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("{needs}, and `{name}` cannot be run; {fix}"))?;
        let banner = String::from_utf8_lossy(&output.stderr).into_owned();
        let major = major_version(&banner)
            .with_context(|| format!("{needs}, and `{name} -version` says {:?}; {fix}", banner.trim()))?;
        ensure!(major >= oldest, "{needs}, and `{name}` is Java {major}; {fix}");
        Ok(Self { program, major, banner })
    }
}

fn major_version(banner: &str) -> Option<u32> {
    let (_, version) = banner.split_once(" version \"")?;
    let version = version.strip_prefix("1.").unwrap_or(version);
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::major_version;

    #[test]
    fn reads_every_style_of_version() {
        assert_eq!(major_version("java version \"1.8.0_392\""), Some(8));
        assert_eq!(
            major_version("Picked up JAVA_TOOL_OPTIONS: -Da=\"1\"\nopenjdk version \"17.0.15\""),
            Some(17)
        );
        assert_eq!(major_version("openjdk version \"26-ea\" 2026-03-17"), Some(26));
        assert_eq!(major_version("Unable to locate a Java Runtime."), None);
    }
}
