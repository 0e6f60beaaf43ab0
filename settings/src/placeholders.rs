//! Fills in `${NAME:-default}` and its relatives. What cannot be filled in stays as `${NAME}`, never as a default.

/// Stops the expansion of a value that refers to itself.
const MAX_EXPANSIONS: u32 = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// `$NAME`, `${NAME:-default}`, `${NAME-default}`, `${NAME:?error}`, `${NAME:+other}` and `$$`.
    Compose,
    /// `${name:default}`, where a value may hold placeholders of its own.
    Spring,
}

pub fn expand(text: &str, syntax: Syntax, lookup: &dyn Fn(&str) -> Option<String>) -> String {
    Expander { syntax, lookup, budget: MAX_EXPANSIONS }.expand(text)
}

struct Expander<'a> {
    syntax: Syntax,
    lookup: &'a dyn Fn(&str) -> Option<String>,
    budget: u32,
}

impl Expander<'_> {
    fn expand(&mut self, mut rest: &str) -> String {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once('$').filter(|_| self.budget > 0) {
            expanded += before;
            let bare = regex!(r"^[A-Za-z_]\w*").find(after).filter(|_| self.syntax == Syntax::Compose);
            rest = if let Some((inner, after)) = braced(after) {
                expanded += &self.fill(inner);
                after
            } else if let Some(name) = bare {
                expanded += &self.fill(name.as_str());
                &after[name.end()..]
            } else {
                expanded.push('$');
                after.strip_prefix('$').filter(|_| self.syntax == Syntax::Compose).unwrap_or(after)
            };
        }
        expanded + rest
    }

    fn fill(&mut self, inner: &str) -> String {
        self.budget -= 1;
        let ends_name: &[char] = if self.syntax == Syntax::Spring { &[':'] } else { &[':', '-', '?', '+'] };
        let (name, rest) = inner.split_at(inner.find(ends_name).unwrap_or(inner.len()));
        let (value, unresolved) = ((self.lookup)(name), format!("${{{name}}}"));
        if self.syntax == Syntax::Spring {
            let value = value.as_deref().or(rest.strip_prefix(':'));
            return value.map_or(unresolved, |value| self.expand(value));
        }
        let value = value.filter(|value| !(rest.starts_with(':') && value.is_empty()));
        match (value, rest.trim_start_matches(':').split_at_checked(1)) {
            (Some(_), Some(("+", other))) | (None, Some(("-", other))) => self.expand(other),
            (None, Some(("+", _))) => String::new(),
            (value, _) => value.unwrap_or(unresolved),
        }
    }
}

/// What lies within the braces at the start, and what follows them.
fn braced(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('{')?;
    let mut depth = 1;
    let end = text.find(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str, syntax: Syntax) -> String {
        let known = [("SET", "3"), ("EMPTY", ""), ("loop", "${loop}${loop}")];
        expand(text, syntax, &|name| {
            known.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn follows_compose() {
        let text = "$SET ${SET:-1} ${NO:-${NO:-2}} ${EMPTY:-4} [${EMPTY-4}] ${SET:+5} ${NO:?why} $NO $$SET ${NO:--1}";
        assert_eq!(expanded(text, Syntax::Compose), "3 3 2 4 [] 5 ${NO} ${NO} $SET -1");
    }

    #[test]
    fn follows_spring() {
        assert_eq!(
            expanded("${SET:1} ${NO:-1} ${NO:${SET}} ${NO} $SET", Syntax::Spring),
            "3 -1 3 ${NO} $SET"
        );
        assert!(expanded("${loop}", Syntax::Spring).starts_with("${loop}"));
    }
}
