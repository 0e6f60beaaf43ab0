//! The secrets that this process has seen.
//!
//! They are kept in one place because any program may repeat any of them: a controller logs a topic's settings, and a
//! driver the password that a broker refused.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, Once};

use aho_corasick::AhoCorasick;

use crate::names::{is_harmless, suggests_a_secret};
use crate::parts::{embedded, forms};
use crate::{REDACTED, lock};

struct Hidden {
    values: BTreeSet<String>,
    /// Built when it is first needed after a change.
    finder: Option<Arc<AhoCorasick>>,
}

static HIDDEN: Mutex<Hidden> = Mutex::new(Hidden { values: BTreeSet::new(), finder: None });

/// From now on, [`scrub`] and every log blank this value and its parts.
pub fn hide(secret: &str) {
    let mut hidden = lock(&HIDDEN);
    if hidden.values.insert(secret.to_owned()) {
        hidden.finder = None;
    }
}

/// Hides the value of a setting, unless it is harmless.
pub fn hide_setting(key: &str, value: &str) {
    if !is_harmless(key, value) {
        hide(value);
    }
}

/// Hides the whole value if its name suggests a secret, and otherwise the secrets within it.
pub fn hide_variable(name: &str, value: &str) {
    if suggests_a_secret(name) { hide(value) } else { hide_embedded(value) }
}

/// Hides what is plainly a secret in any text, such as a command: a URL's password, a PEM block, or `password=…`.
pub fn hide_embedded(text: &str) {
    for secret in embedded(text) {
        hide(secret);
        hide(&percent_encoding::percent_decode_str(secret).decode_utf8_lossy());
    }
}

/// A child inherits the environment, and may print it.
pub fn hide_environment() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        for (name, value) in std::env::vars_os() {
            hide_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
    });
}

/// For another process of this program to [`hide`].
pub fn hidden_values() -> Vec<String> {
    lock(&HIDDEN).values.iter().cloned().collect()
}

/// Blanks every hidden value. It is for other programs' text: a short password would garble a message of our own.
pub fn scrub(text: &str) -> String {
    String::from_utf8_lossy(&scrub_bytes(text.as_bytes())).into_owned()
}

pub(crate) fn scrub_bytes(text: &[u8]) -> Vec<u8> {
    let (mut scrubbed, mut copied) = (Vec::with_capacity(text.len()), None);
    for secret in secrets_in(text) {
        // Secrets that touch or overlap become one blank, so that no end of one is left in view.
        if copied.is_none_or(|end| end < secret.start) {
            scrubbed.extend(&text[copied.unwrap_or(0)..secret.start]);
            scrubbed.extend(REDACTED.as_bytes());
        }
        copied = copied.max(Some(secret.end));
    }
    scrubbed.extend(&text[copied.unwrap_or(0)..]);
    scrubbed
}

fn secrets_in(text: &[u8]) -> Vec<Range<usize>> {
    let Some(finder) = finder() else { return Vec::new() };
    let is_digit = |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_digit);
    let is_in_a_number = |found: &Range<usize>| {
        text[found.clone()].iter().all(u8::is_ascii_digit)
            && (is_digit(found.start.checked_sub(1)) || is_digit(Some(found.end)))
    };
    let found = finder.find_overlapping_iter(text).map(|found| found.range());
    let mut found = Vec::from_iter(found.filter(|found| !is_in_a_number(found)));
    found.sort_by_key(|found| found.start);
    found
}

fn finder() -> Option<Arc<AhoCorasick>> {
    let Hidden { values, finder } = &mut *lock(&HIDDEN);
    let build = || {
        let forms = BTreeSet::from_iter(values.iter().flat_map(|value| forms(value)));
        Arc::new(AhoCorasick::new(forms).expect("settings are far smaller than its limit of 2 GiB"))
    };
    (!values.is_empty()).then(|| finder.get_or_insert_with(build).clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_blanks(secret: &str, texts: &[&str]) {
        hide(secret);
        texts.iter().for_each(|text| assert_eq!(scrub(&format!("<{text}>")), "<[redacted]>"));
    }

    #[test]
    fn secrets_that_overlap_are_blanked_whole() {
        hide("walrus");
        hide("tusk-and-more");
        assert_blanks("walrus-tusk", &["walrus", "walrus-tusk", "walrus-tusk-and-more"]);
    }

    #[test]
    fn a_part_is_blanked_by_itself() {
        assert_blanks(r#"Module required user=otter password="sea \"lion\"";"#, &["otter", r#"sea "lion""#]);
        assert_blanks("https://me:k%40yak@host/path", &["k%40yak", "k@yak"]);
        assert_blanks("${NOT_SET_ANYWHERE:-narwhal}", &["narwhal"]);
        assert_blanks("${env:CARGO_PKG_DESCRIPTION}", &[env!("CARGO_PKG_DESCRIPTION")]);
        assert_blanks("top-line\r\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC", &["top-line", "MIIEvQIBADANBgkq"]);
    }

    #[test]
    fn an_escaped_secret_is_blanked() {
        let escaped = [r#"é\"\\&seal"#, r#"\u00e9\"\\&seal"#, r#"\u00e9"\\&seal"#, r"é&quot;\&amp;seal"];
        assert_blanks(r#"é"\&seal"#, &[&escaped[..], &["%C3%A9%22%5C%26seal"]].concat());
    }

    #[test]
    fn a_log_keeps_its_words_and_numbers() {
        ["true", "abc", "7351", "org.apache.kafka.common.PlainLoginModule required a=b;"]
            .into_iter()
            .for_each(hide);
        let line = "true abc 173510 at org.apache.kafka.common.Node, required";
        assert_eq!(scrub(&format!("{line} 7351")), format!("{line} [redacted]"));
    }

    #[test]
    fn a_variable_with_a_plain_name_keeps_all_but_its_secrets() {
        let options =
            "-Xmx1g -Dtrust.storePassword=heron1 -Ddb=jdbc:pg://db/x?ssl=on&password=heron2 --token heron3";
        hide_variable("JAVA_OPTS", options);
        assert_eq!(
            scrub(options),
            ["1", "2", "3"].iter().fold(options.to_owned(), |text, number| {
                text.replace(&format!("heron{number}"), REDACTED)
            })
        );
    }
}
