//! The options of a `sasl.jaas.config` line: `Module required name="value" …;`.

use anyhow::{Context, Result, bail, ensure};

pub fn options(line: &str) -> Result<Vec<(String, String)>> {
    let (module, rest) = word(line.trim_start());
    let (flag, mut rest) = word(rest.trim_start());
    let is_flag = ["required", "requisite", "sufficient", "optional"].contains(&&*flag.to_ascii_lowercase());
    ensure!(!module.is_empty() && is_flag, "it must begin with a login module and the word required");
    let mut options = Vec::new();
    loop {
        rest = rest.trim_start();
        if rest.is_empty() || rest.starts_with(';') {
            return Ok(options);
        }
        let (name, after) = word(rest);
        let number = options.len() + 1;
        let after = after.trim_start().strip_prefix('=').filter(|_| !name.is_empty());
        let after = after.with_context(|| format!("option {number} is not of the form name=\"value\""))?;
        let (value, after) = value(after.trim_start()).with_context(|| format!("option {number}"))?;
        options.push((name.to_owned(), value));
        rest = after;
    }
}

fn word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|it: char| it.is_whitespace() || "=;\"'".contains(it)).unwrap_or(text.len()))
}

fn value(text: &str) -> Result<(String, &str)> {
    let mut characters = text.chars();
    let Some(quote) = characters.next().filter(|first| matches!(first, '"' | '\'')) else {
        let (value, rest) = word(text);
        return Ok((value.to_owned(), rest));
    };
    let mut value = String::new();
    while let Some(character) = characters.next() {
        match character {
            '\\' => value.extend(characters.next()),
            _ if character == quote => return Ok((value, characters.as_str())),
            _ => value.push(character),
        }
    }
    bail!("its quote is never closed")
}
