//! JUnit's XML. It keeps to what both the Jenkins schema and the stricter Ant one allow, so the root has no totals
//! and a case has no output of its own.

use crate::html::page::Text;
use crate::text::visible;

pub struct Suite {
    pub name: String,
    pub properties: Vec<(String, String)>,
    pub cases: Vec<Case>,
    pub output: Vec<String>,
}

pub struct Case {
    pub name: String,
    pub seconds: f64,
    pub remark: Option<Remark>,
}

pub struct Remark {
    /// `failure`, `error` or `skipped`.
    pub element: &'static str,
    pub kind: String,
    pub message: String,
    pub text: String,
}

/// `started` is a time in UTC, as RFC 3339 writes it.
pub fn render(suites: &[Suite], started: &str) -> String {
    let started = started.trim_end_matches('Z');
    let suites: String = suites.iter().enumerate().map(|(id, suite)| suite.xml(id, started)).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{suites}</testsuites>\n")
}

impl Suite {
    fn xml(&self, id: usize, timestamp: &str) -> String {
        let count = |element| {
            self.cases
                .iter()
                .filter(|case| case.remark.as_ref().is_some_and(|remark| remark.element == element))
                .count()
        };
        let name = escaped(&self.name);
        let mut xml = format!(
            "  <testsuite id=\"{id}\" package=\"highwater\" name=\"{name}\" hostname=\"localhost\" \
             timestamp=\"{timestamp}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" time=\"{:.3}\">\n",
            self.cases.len(),
            count("failure"),
            count("error"),
            count("skipped"),
            self.cases.iter().map(|case| case.seconds).sum::<f64>(),
        );
        xml += "    <properties>\n";
        for (name, value) in &self.properties {
            xml += &format!("      <property name=\"{}\" value=\"{}\"/>\n", escaped(name), escaped(value));
        }
        xml += "    </properties>\n";
        xml.extend(self.cases.iter().map(|case| case.xml(&name)));
        let output = escaped(&self.output.join("\n"));
        xml + &format!("    <system-out>{output}</system-out>\n    <system-err/>\n  </testsuite>\n")
    }
}

impl Case {
    fn xml(&self, class: &str) -> String {
        let start = format!(
            "    <testcase classname=\"{class}\" name=\"{}\" time=\"{:.3}\"",
            escaped(&self.name),
            self.seconds
        );
        let Some(Remark { element, kind, message, text }) = &self.remark else { return start + "/>\n" };
        let kind = if kind.is_empty() { String::new() } else { format!(" type=\"{}\"", escaped(kind)) };
        let (message, text) = (escaped(message), escaped(text));
        format!(
            "{start}>\n      <{element}{kind} message=\"{message}\">{text}</{element}>\n    </testcase>\n"
        )
    }
}

/// XML has no way to write most control characters, not even as references.
fn escaped(foreign: &str) -> String {
    Text(visible(foreign)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_xml_forbids_is_spelled_out() {
        assert_eq!(escaped("]]>\"&\0\x1b\u{ffff}é"), r"]]&gt;&quot;&amp;\u{0}\u{1b}\u{ffff}é");
    }
}
