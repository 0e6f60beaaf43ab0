//! The shell of every HTML page: one file that loads nothing, and runs nothing but its own script.

use std::fmt::{self, Display, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use highwater_checker::Verdict;
use sha2::{Digest, Sha256};

use super::markup::badge;
use crate::text::is_invisible;

const SHARED_STYLE: &str = include_str!("../../assets/page.css");
const THEME_SCRIPT: &str = include_str!("../../assets/theme.js");

pub struct Page<'a> {
    /// Plain text.
    pub title: &'a str,
    /// The HTML inside `<main>`, with all foreign text put through [`Text`]. The page's policy forbids `style`
    /// attributes and event handlers.
    pub body: &'a str,
    /// Stylesheets that follow `assets/page.css`.
    pub styles: &'a [&'a str],
    /// JavaScript modules, each after those that it imports. They are joined, so they share one namespace.
    pub scripts: &'a [&'a str],
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let style = unix_lines(&[&[SHARED_STYLE], self.styles].concat().concat());
        let script: String =
            [THEME_SCRIPT].iter().chain(self.scripts).map(|code| without_imports(code)).collect();
        let script = unix_lines(&script);
        format!(
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src '{}'; script-src '{}'; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{} · Highwater</title>
<style>{style}</style>
</head>
<body>
<header class="masthead"><span class="brand">Highwater</span><button type="button" id="theme" hidden></button></header>
<main>
{}
</main>
<script type="module">{script}</script>
</body>
</html>
"#,
            hash_source(&style),
            hash_source(&script),
            Text(self.title),
            self.body,
        )
    }
}

/// The heading of a page: the verdict in a word, then `headline`, which is plain text.
pub fn verdict_heading(verdict: Verdict, headline: &str) -> String {
    format!("<h1 class=\"verdict {verdict}\">{} {}</h1>\n", badge(verdict, verdict.name()), Text(headline))
}

/// Prints its content so that it stays text, in an element or in a quoted attribute.
pub struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match character {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '"' => out.write_str("&quot;"),
            '\'' => out.write_str("&#39;"),
            _ if is_invisible(character) => write!(out, "{}", character.escape_default()),
            _ => out.write_char(character),
        })
    }
}

fn hash_source(content: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(content)))
}

/// A browser hashes a script after it has normalised the line ends, which a checkout may have changed.
fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Imports are there for the reader and the linter. In the page, what they name is already in scope.
fn without_imports(module: &str) -> String {
    let mut in_import = false;
    let is_kept = |line: &&str| {
        let is_import = in_import || line.starts_with("import ");
        in_import = is_import && !line.trim_end().ends_with(';');
        !is_import
    };
    module.split_inclusive('\n').filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_end_an_element_or_an_attribute() {
        assert_eq!(
            Text("</p><a b='c' d=\"e\">&\0\u{202e}é\n").to_string(),
            "&lt;/p&gt;&lt;a b=&#39;c&#39; d=&quot;e&quot;&gt;&amp;\\u{0}\\u{202e}é\n"
        );
    }

    #[test]
    fn imports_are_left_out_however_they_are_wrapped() {
        let module =
            "import { a } from \"./a.js\";\nimport {\n  b,\n} from \"./b.js\";\nexport const c = a + b;\n";
        assert_eq!(without_imports(module), "export const c = a + b;\n");
    }
}
