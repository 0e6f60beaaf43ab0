//! `{{name}}` placeholders. Single braces stay as they are, since JSON, YAML and shells all use them.

use anyhow::{Context, Result};

/// Values are not searched for placeholders in their turn.
pub fn fill(text: &str, mut value_of: impl FnMut(&str) -> Result<String>) -> Result<String> {
    let mut filled = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("{{") {
        // In `{{{id}}}` the outer braces are text.
        let inner = after.trim_start_matches('{');
        let (name, tail) = inner.split_once("}}").context("a `{{` has no `}}` after it")?;
        filled.extend([before, &after[..after.len() - inner.len()], &value_of(name.trim())?]);
        rest = tail;
    }
    Ok(filled + rest)
}

#[cfg(test)]
mod tests {
    use super::fill;

    #[test]
    fn only_double_braces_are_filled_and_only_once() {
        let filled = fill("${HOME} {\"a\":{\"b\":{{ x }}}} {{{y}}}", |name| Ok(format!("{{{{{name}!}}}}")));
        assert_eq!(filled.unwrap(), "${HOME} {\"a\":{\"b\":{{x!}}}} {{{y!}}}");
        assert!(fill("{{id}", |_| Ok(String::new())).is_err());
    }
}
