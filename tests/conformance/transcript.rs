//! What one target answered, and the checks that compare two targets.

use std::collections::BTreeMap;
use std::fmt;

use highwater_wire::ResponseError;

/// Starts an observation that says nothing about the broker, such as a request that could not be encoded.
pub const UNOBSERVED: &str = "unobserved";

#[derive(Default)]
pub struct Transcript {
    section: &'static str,
    /// Labels and observations, in the order of the script.
    lines: Vec<(String, String)>,
}

impl Transcript {
    pub fn begin(&mut self, section: &'static str) {
        self.section = section;
    }

    pub fn note(&mut self, label: &str, observation: String) {
        let label = format!("{}: {label}", self.section);
        assert!(self.get(&label).is_none(), "the script uses the label {label:?} twice");
        self.lines.push((label, observation));
    }

    fn get(&self, label: &str) -> Option<&str> {
        self.lines.iter().find(|line| line.0 == label).map(|line| line.1.as_str())
    }

    /// One paragraph for each label whose observations differ, and for the first that only one side has.
    pub fn differences(kafka: &Self, bundled: &Self) -> Vec<String> {
        let only_bundled = bundled.lines.iter().filter(|(label, _)| kafka.get(label).is_none());
        let labels = kafka.lines.iter().chain(only_bundled).map(|(label, _)| label);
        let mut is_first_gap = true;
        let differing = labels.filter(|label| match (kafka.get(label), bundled.get(label)) {
            (Some(kafka), Some(bundled)) => kafka != bundled,
            _ => std::mem::take(&mut is_first_gap),
        });
        let paragraphs = differing.map(|label| {
            let [kafka, bundled] = [kafka, bundled].map(|side| side.get(label).unwrap_or("(not reached)"));
            format!("{label}\n    kafka:   {kafka}\n    bundled: {bundled}")
        });
        paragraphs.collect()
    }

    /// Why agreeing with this transcript would prove nothing. Each landmark is a label and a part of its observation.
    pub fn gaps(&self, landmarks: &[(&str, &str)]) -> Vec<String> {
        let blank = self.lines.iter().filter(|(_, seen)| seen.is_empty() || seen.starts_with(UNOBSERVED));
        let blank = blank.map(|(label, seen)| format!("{label}: nothing was seen ({seen})"));
        let missed = landmarks.iter().filter_map(|(label, expected)| {
            let seen = self.get(label).unwrap_or("(not reached)");
            (!seen.contains(expected)).then(|| format!("{label}: expected {expected:?} in {seen:?}"))
        });
        blank.chain(missed).collect()
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|(label, seen)| writeln!(f, "{label} => {seen}"))
    }
}

pub fn error_name(code: i16) -> String {
    ResponseError::try_from_code(code).map_or("ok".to_owned(), |error| format!("{error:?}"))
}

/// Several results of one request, whose order in the response means nothing.
pub fn sorted(results: impl IntoIterator<Item = (String, String)>) -> String {
    format!("{:?}", results.into_iter().collect::<BTreeMap<_, _>>()).replace('"', "")
}

fn transcript_of(lines: &[(&str, &str)]) -> Transcript {
    let mut transcript = Transcript::default();
    transcript.begin("s");
    lines.iter().for_each(|(label, seen)| transcript.note(label, (*seen).to_owned()));
    transcript
}

#[test]
fn a_changed_missing_or_extra_line_is_a_difference() {
    let kafka = transcript_of(&[("same", "1"), ("changed", "2"), ("missing", "3")]);
    let bundled = transcript_of(&[("same", "1"), ("changed", "5"), ("extra", "4")]);
    assert_eq!(
        Transcript::differences(&kafka, &bundled),
        [
            "s: changed\n    kafka:   2\n    bundled: 5",
            "s: missing\n    kafka:   3\n    bundled: (not reached)",
        ]
    );
    assert_eq!(
        Transcript::differences(&transcript_of(&[("same", "1"), ("changed", "5")]), &bundled).len(),
        1
    );
}

#[test]
fn a_transcript_that_shows_nothing_has_gaps() {
    let landmarks = crate::script::LANDMARKS;
    assert_eq!(Transcript::default().gaps(landmarks).len(), landmarks.len());
    let gaps = |seen| transcript_of(&[("a", seen)]).gaps(&[("s: a", "ok")]).len();
    assert_eq!(["ok offset=1", "NotLeaderOrFollower", "", UNOBSERVED].map(gaps), [0, 1, 2, 2]);
}
