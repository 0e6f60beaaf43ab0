//! The forms in which a secret can appear in another program's output: in parts, or escaped.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex_lite::Regex;

use crate::names::suggests_a_secret;

/// Blanking a shorter value everywhere would wreck a log.
const SHORTEST: usize = 4;
/// A key or a token is also looked for in pieces of this length, since a message may quote only its start.
const PIECE: usize = 16;
const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const DRIVER_ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static URL_USER: LazyLock<Regex> = LazyLock::new(|| regex(r#"://([^\s/:@]*:)?([^\s/]+)@"#));
static PEM: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)-----BEGIN[^-]*-----(.*?)(-----END|$)"));
static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(?:--([\w.-]+) +|([\w.-]+) *= *)(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\s;&,"']+))"#)
});
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$\{(?:env:)?(\w+)(?::?-([^}]*))?\}"));

/// Each `name=value` and `--name value`, even within another's value.
fn options(text: &str) -> Vec<(&str, &str)> {
    let (mut found, mut from) = (Vec::new(), 0);
    while let Some(groups) = OPTION.captures_at(text, from) {
        let mut groups = groups.iter().skip(1).flatten();
        let Some((name, value)) = groups.next().zip(groups.next()) else { break };
        found.push((name.as_str(), value.as_str()));
        from = name.end();
    }
    found
}

/// The secrets that can be recognised in any text: a URL's password, a PEM block, or an option such as `password=…`.
pub(crate) fn embedded(text: &str) -> Vec<&str> {
    let has = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    // This cheap test rejects nearly every value, so most runs never compile the patterns.
    if !has(&["@", "=", "--"]) {
        return Vec::new();
    }
    // In a URL without a password, a long user name may be a token.
    let passwords = URL_USER.captures_iter(text).filter(|url| url.get(1).is_some() || url[2].len() >= PIECE);
    let passwords = passwords.filter_map(|url| url.get(2));
    let blocks = PEM.captures_iter(text).filter_map(|block| block.get(1));
    let named = options(text).into_iter().filter(|(name, _)| suggests_a_secret(name)).map(|(_, value)| value);
    passwords.chain(blocks).map(|found| found.as_str()).chain(named).collect()
}

/// Everything to look for. No form spans lines, since a log is scrubbed line by line.
pub(crate) fn forms(secret: &str) -> Vec<String> {
    let parts = parts(secret);
    let lines = parts.iter().flat_map(|part| part.lines()).flat_map(|line| line.split("\\n")).map(str::trim);
    let lines = lines.filter(|line| line.len() >= SHORTEST && line.to_lowercase().parse::<bool>().is_err());
    lines.flat_map(|line| spellings(line).into_iter().chain(pieces(line))).collect()
}

fn parts(secret: &str) -> Vec<String> {
    let mut parts = vec![secret.to_owned(), secret.trim().trim_end_matches(',').to_owned()];
    // A JAAS line holds its password as an option, and a log may show that alone.
    parts.extend(secret.split(['"', '\'']).skip(1).step_by(2).map(str::to_owned));
    let options = options(secret).into_iter().map(|(_, value)| value);
    parts.extend(
        options.flat_map(|value| [value.to_owned(), value.replace("\\\"", "\"").replace("\\\\", "\\")]),
    );
    let embedded = embedded(secret).into_iter();
    parts.extend(
        embedded.flat_map(|it| [it.to_owned(), percent_decode_str(it).decode_utf8_lossy().into_owned()]),
    );
    // A parser that gives up quotes the rest of the line.
    let line = secret.lines().next().unwrap_or_default();
    parts.extend(line.match_indices(' ').take(PIECE).map(|(at, _)| line[at..].to_owned()));
    for variable in VARIABLE.captures_iter(secret) {
        parts.extend(std::env::var(&variable[1]).ok());
        parts.extend(variable.get(2).map(|default| default.as_str().to_owned()));
    }
    parts
}

/// As it is, and as JSON, TOML, properties, HTML, URLs and the client drivers' protocol escape it.
fn spellings(line: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(line).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let in_ascii = |text: &str| -> String {
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        text.encode_utf16().map(escape).collect()
    };
    let html = line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    vec![
        line.to_owned(),
        json.to_owned(),
        in_ascii(json),
        in_ascii(&line.replace('\\', "\\\\")),
        html.replace('\'', "&#39;"),
        html.replace('\'', "&#x27;"),
        html,
        utf8_percent_encode(line, URL_ESCAPED).to_string(),
        utf8_percent_encode(line, DRIVER_ESCAPED).to_string(),
    ]
}

/// A run of letters alone may be a class's name, which a log needs.
fn pieces(line: &str) -> impl Iterator<Item = String> {
    let runs = line.split(|it: char| !it.is_ascii_alphanumeric() && it != '+');
    let runs = runs.filter(|run| run.len() >= PIECE && run.contains(|it: char| it.is_ascii_digit()));
    runs.flat_map(|run| {
        let last = run.len() - PIECE;
        (0..last).step_by(PIECE).chain([last]).map(|at| run[at..at + PIECE].to_owned())
    })
}
