//! The shell of every HTML page: one file that loads nothing, and runs nothing but its own script.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use crate::text::visible;

const SHARED_STYLE: &str = include_str!("../../assets/page.css");
const THEME_SCRIPT: &str = include_str!("../../assets/theme.js");

#[derive(Default)]
pub struct Page<'a> {
    pub title: String,
    /// The content of `<main>`. The page's policy forbids `style` attributes and event handlers.
    pub body: Markup,
    /// Stylesheets that follow `assets/page.css`.
    pub styles: &'a [&'a str],
    /// JavaScript modules, each after those that it imports. They are joined, so they share one namespace.
    pub scripts: &'a [&'a str],
    pub timeline_data: Option<serde_json::Value>,
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let style = unix_lines(&[&[SHARED_STYLE], self.styles].concat().concat());
        let script: String =
            [THEME_SCRIPT].iter().chain(self.scripts).map(|code| without_imports(code)).collect();
        let script = unix_lines(&script);
        let policy = format!(
            "default-src 'none'; style-src '{}'; script-src '{}'; img-src data:; base-uri 'none'; \
             form-action 'none'; require-trusted-types-for 'script'",
            hash_source(&style),
            hash_source(&script)
        );
        // Only `<` can end a script element early, and in JSON it occurs only inside strings.
        let data = self.timeline_data.as_ref().map(|data| data.to_string().replace('<', "\\u003c"));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(policy);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (visible(&self.title)) " · Highwater" }
                    style { (PreEscaped(style)) }
                }
                body {
                    header.masthead { span.brand { "Highwater" } button type="button" id="theme" hidden {} }
                    main { (PreEscaped(visible(&self.body.0))) }
                    @if let Some(data) = data {
                        script type="application/json" id="timeline-data" { (PreEscaped(data)) }
                    }
                    script type="module" { (PreEscaped(script)) }
                }
            }
        };
        page.into_string()
    }
}

fn hash_source(content: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(content)))
}

/// A browser hashes a script after it has normalised the line ends, which a checkout may have changed.
pub fn unix_lines(text: &str) -> String {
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
    fn text_cannot_end_an_element_or_an_attribute_or_hide_characters() {
        let text = "</script>\"&\0\u{202e}é\n";
        let (body, timeline_data) = (html! { p title=(text) { (text) } }, Some(text.into()));
        let page = Page { title: text.to_owned(), body, timeline_data, ..Page::default() }.render();
        assert_eq!(page.matches("&lt;/script&gt;&quot;&amp;\\u{0}\\u{202e}é\n").count(), 3, "{page}");
        let data = page.split_once("timeline-data\">").unwrap().1.split_once("</script>").unwrap().0;
        assert_eq!(serde_json::from_str::<String>(data).unwrap(), text);
    }

    #[test]
    fn imports_are_left_out_however_they_are_wrapped() {
        let module =
            "import { a } from \"./a.js\";\nimport {\n  b,\n} from \"./b.js\";\nexport const c = a + b;\n";
        assert_eq!(without_imports(module), "export const c = a + b;\n");
    }
}
