//! The copy of a node's configuration that a run keeps.

use crate::REDACTED;
use crate::hidden::{hide, hide_embedded, hide_variable, scrub};
use crate::names::{is_harmless, suggests_a_secret};

/// Keeps the lines `name=value` and `name: value` that are harmless, and only the name of the others. That suits
/// properties, YAML, TOML and most JSON. Of any other line, which may be part of a value, only brackets stay.
///
/// It also hides the values whose names suggest a secret. Other values are not hidden in logs, since they may be ports or folders.
pub fn redact_config(text: &str) -> String {
    hide_embedded(text);
    let mut redacted = String::new();
    let (mut is_continued, mut is_in_secret) = (false, false);
    for line in text.split_inclusive('\n') {
        let content = line.trim();
        match split(line).filter(|_| !is_continued) {
            Some((start, name, value)) => {
                is_in_secret = suggests_a_secret(name);
                if is_harmless(name, value) || !has_words(value) {
                    // A placeholder may have put a secret here.
                    redacted += &format!("{start}{}", scrub(&line[start.len()..]));
                } else {
                    hide_variable(name, value);
                    redacted += &format!("{start}{REDACTED}\n");
                }
            }
            None if !has_words(content) || (is_heading(content) && !is_continued) => redacted += line,
            None => {
                if is_in_secret && !content.starts_with('#') {
                    hide(content.trim_start_matches("- ").trim_end_matches('\\'));
                }
                redacted += &format!("{REDACTED}\n");
            }
        }
        is_continued = content.ends_with('\\');
    }
    redacted
}

/// The line up to its value, the name, and the value.
fn split(line: &str) -> Option<(&str, &str, &str)> {
    let (name, rest) = line.split_once(['=', ':'])?;
    let name = name.trim().trim_start_matches("- ").trim_matches(['"', '\'']);
    let value = rest.trim();
    let is_base64 = line.trim_end().ends_with('=') && !has_words(value) && !is_harmless(name, "");
    let start = &line[..line.len() - rest.trim_start_matches(' ').len()];
    (is_name(name) && !is_base64).then_some((start, name, value))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
}

fn is_heading(line: &str) -> bool {
    line.starts_with('[') && line.ends_with(']') && is_name(line.trim_matches(['[', ']']))
}

/// Anything but the punctuation that opens or closes a block.
fn has_words(text: &str) -> bool {
    text.contains(|it: char| !"{}[],|>-=\"' ".contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn harmless_settings_stay_as_they_are() {
        let text = "node.id=1\nlisteners=A://h:1\n\nreplica.selector.class=\n";
        assert_eq!(redact_config(text), text);
    }

    #[test]
    fn only_the_shape_of_the_rest_stays() {
        let text = "[store]\n# was egret0\nlicence = \"egret1\"\ntls:\n  key: |\n    egret2\n    egret3==\n\
                    sasl.jaas.config=Module \\\n  port=egret4;\nnode.id=1\n";
        let expected = "[store]\n[redacted]\nlicence = [redacted]\ntls:\n  key: |\n[redacted]\n[redacted]\n\
                        sasl.jaas.config=[redacted]\n[redacted]\nnode.id=1\n";
        assert_eq!(redact_config(text), expected);
        assert_eq!(scrub("egret2 egret3== egret4"), "[redacted] [redacted] [redacted]");
    }
}
