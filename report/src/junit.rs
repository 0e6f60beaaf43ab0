//! JUnit's XML. It keeps to what both the Jenkins schema and the stricter Ant one allow, so the root has no totals
//! and a case has no output of its own.
//!
//! Maud's output is well-formed XML as long as every element has braces, and so an end tag.

use maud::{Markup, html};

use crate::text::visible;

#[derive(Default)]
pub struct Suite {
    pub name: String,
    pub properties: Vec<(String, String)>,
    pub cases: Vec<Case>,
    pub output: Vec<String>,
}

#[derive(Default)]
pub struct Case {
    pub name: String,
    pub seconds: f64,
    pub status: Status,
    /// This and `details` are written unless the case passed.
    pub message: String,
    pub details: String,
}

/// A failure and an error each hold their `type` attribute.
#[derive(Default)]
pub enum Status {
    #[default]
    Passed,
    Skipped,
    Failure(String),
    Error(&'static str),
}

impl Case {
    /// One that took no time and has no details.
    pub fn new(name: &str, status: Status, message: String) -> Self {
        Self { name: name.to_owned(), status, message, ..Self::default() }
    }

    fn xml(&self, suite: &str) -> Markup {
        let Self { name, seconds, status, message, details } = self;
        html! {
            testcase classname=(suite) name=(name) time=(format!("{seconds:.3}")) {
                @match status {
                    Status::Passed => {},
                    Status::Skipped => skipped message=(message) { (details) },
                    Status::Failure(kind) => failure type=(kind) message=(message) { (details) },
                    Status::Error(kind) => error type=(kind) message=(message) { (details) },
                }
            }
        }
    }
}

impl Suite {
    fn xml(&self, id: usize, timestamp: &str) -> Markup {
        let count = |is: fn(&Status) -> bool| self.cases.iter().filter(|case| is(&case.status)).count();
        let seconds: f64 = self.cases.iter().map(|case| case.seconds).sum();
        html! {
            testsuite id=(id) package="highwater" name=(self.name) hostname="localhost" timestamp=(timestamp)
                tests=(self.cases.len())
                failures=(count(|status| matches!(status, Status::Failure(_))))
                errors=(count(|status| matches!(status, Status::Error(_))))
                skipped=(count(|status| matches!(status, Status::Skipped)))
                time=(format!("{seconds:.3}"))
            {
                properties { @for (name, value) in &self.properties { "\n" property name=(name) value=(value) {} } }
                @for case in &self.cases { "\n" (case.xml(&self.name)) }
                "\n" system-out { (self.output.join("\n")) }
                system-err {}
            }
        }
    }
}

/// `started` is a time in UTC, as RFC 3339 writes it.
pub fn render(suites: &[Suite], started: &str) -> String {
    let started = started.trim_end_matches('Z');
    let root = html! {
        testsuites { @for (id, suite) in suites.iter().enumerate() { "\n" (suite.xml(id, started)) } }
    };
    // XML cannot hold most control characters, not even as character references.
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", visible(&root.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_xml_forbids_is_spelled_out_in_attributes_and_in_text() {
        let text = "]]>\"&\0\x1b\u{ffff}é";
        let xml = render(&[Suite { name: text.into(), output: vec![text.into()], ..Suite::default() }], "");
        assert_eq!(xml.matches(r"]]&gt;&quot;&amp;\u{0}\u{1b}\u{ffff}é").count(), 2, "{xml}");
    }
}
