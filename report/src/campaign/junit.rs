//! `junit.xml`: a suite for each configuration and a case for each run. It keeps to what both the Jenkins schema
//! and the stricter Ant one allow, so the root has no totals and a case has no output of its own.

use super::markdown::visible;
use super::{CampaignResult, Outcome, RunEntry, words};
use crate::html::page::Text;

/// The first few failures of a configuration give every command. The rest name their folder.
const MAX_DETAILED: usize = 50;

struct Suite {
    name: String,
    properties: Vec<(String, String)>,
    cases: Vec<Case>,
    output: Vec<String>,
}

struct Case {
    name: String,
    seconds: f64,
    remark: Option<Remark>,
}

struct Remark {
    /// `failure`, `error` or `skipped`.
    element: &'static str,
    kind: String,
    message: String,
    text: String,
}

pub fn junit(result: &CampaignResult) -> String {
    let suite = |name: &str| Suite {
        name: name.to_owned(),
        properties: waivers(result),
        cases: Vec::new(),
        output: Vec::new(),
    };
    let mut suites: Vec<_> = result.configurations.iter().map(|entry| suite(&entry.name)).collect();
    let mut details = vec![0; suites.len()];
    for run in &result.runs {
        details[run.configuration] += usize::from(run.witness.is_some());
        let remark = remark(run, details[run.configuration] <= MAX_DETAILED);
        let suite = &mut suites[run.configuration];
        suite.cases.push(Case { name: format!("seed {}", run.seed), seconds: run.seconds, remark });
        if run.first_try.is_some() || run.outcome == Outcome::Expected {
            suite.output.push(format!("seed {} {}: {}", run.seed, run.outcome, words::run_note(run)));
        }
    }
    suites.retain(|suite| !suite.cases.is_empty());
    // One of the doubts is the inconclusive runs, which are errors already. Any other needs a case to turn CI red.
    if result.inconclusive.len() > usize::from(result.outcomes.inconclusive > 0) {
        let (message, text) = (result.inconclusive[0].clone(), result.inconclusive.join("\n"));
        let remark = Some(Remark { element: "error", kind: "inconclusive".to_owned(), message, text });
        let cases = vec![Case { name: "ran to its end".to_owned(), seconds: 0.0, remark }];
        suites.push(Suite { cases, ..suite("campaign") });
    }
    if let Some(first) = suites.first_mut() {
        first.output.push(words::headline(result));
        first.output.extend(words::reach_lines(result).map(|line| format!("The campaign reached {line}")));
        first.output.extend(result.not_checked.iter().map(|gap| format!("Not checked: {gap}")));
    }
    let started = result.started.trim_end_matches('Z');
    let suites: String = suites.iter().enumerate().map(|(id, suite)| suite.xml(id, started)).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{suites}</testsuites>\n")
}

fn waivers(result: &CampaignResult) -> Vec<(String, String)> {
    words::waivers(result).into_iter().map(|(waiver, effect)| (format!("allow {waiver}"), effect)).collect()
}

fn remark(run: &RunEntry, detailed: bool) -> Option<Remark> {
    let note = words::run_note(run);
    let (element, kind, message) = match run.outcome {
        Outcome::Passed | Outcome::Expected => return None,
        Outcome::Waived => ("skipped", "", format!("waived: {note}")),
        Outcome::Inconclusive => ("error", "inconclusive", note),
        Outcome::Failed => {
            ("failure", run.violations.first().map_or("missed-violation", String::as_str), note)
        }
    };
    let witness = run.witness.as_ref()?;
    let mut lines = Vec::new();
    if detailed {
        lines.extend(run.explanation.clone());
        lines.extend(witness.page.iter().map(|page| format!("See {page}")));
        lines.push(witness.run.clone());
    }
    lines.push(witness.replay.clone());
    Some(Remark { element, kind: kind.to_owned(), message, text: lines.join("\n") })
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
