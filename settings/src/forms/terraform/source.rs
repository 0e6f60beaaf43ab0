//! One file of Terraform, parsed.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::{Block, Body};

use crate::entry::Place;
use crate::files::File;

/// A JSON file is parsed as the value of an attribute of this name, which makes it valid HCL.
const WHOLE: &str = "__json";

#[derive(Clone)]
pub struct Source {
    pub file: File,
    pub body: Body,
    line_ends: Vec<usize>,
}

impl Source {
    pub fn parse(mut file: File) -> Result<Self> {
        // The parser takes no spaces after a heredoc's marker.
        file.text = Vec::from_iter(file.text.split('\n').map(str::trim_end)).join("\n");
        if file.base_name().ends_with(".json") {
            file.text = format!("{WHOLE} = {}", file.text.trim_start());
        }
        let body = hcl_edit::parser::parse_body(&file.text).map_err(|error| {
            anyhow!(
                "{}: this is not valid Terraform: {}",
                file.place(error.location().line()),
                error.message()
            )
        })?;
        Ok(Self { body, ..Self::without_body(file) })
    }

    pub fn without_body(file: File) -> Self {
        let line_ends = file.text.match_indices('\n').map(|(at, _)| at).collect();
        Self { file, body: Body::new(), line_ends }
    }

    pub fn place(&self, span: Option<Range<usize>>) -> Place {
        let start = span.map_or(0, |span| span.start);
        self.file.place(self.line_ends.partition_point(|end| *end < start) + 1)
    }

    pub fn holds_variables(&self) -> bool {
        self.file.base_name().trim_end_matches(".json").ends_with(".tfvars")
    }

    /// The variables and locals that it gives a value.
    pub fn values(&self) -> impl Iterator<Item = (String, &Expression)> {
        let locals = self.body.get_blocks("locals").flat_map(|block| block.body.attributes());
        let locals = locals.map(|local| (format!("local.{}", local.key.as_str()), &local.value));
        let assigned = self.body.attributes().filter(|variable| variable.key.as_str() != WHOLE);
        let assigned = assigned.map(|variable| (variable.key.as_str(), &variable.value));
        let json = self.body.get_attribute(WHOLE).and_then(|whole| whole.value.as_object());
        let in_json = json.into_iter().flatten().filter_map(|(key, value)| match key {
            ObjectKey::Expression(key) => Some((key.as_str()?, value.expr())),
            ObjectKey::Ident(_) => None,
        });
        let variables = assigned.chain(in_json).map(|(name, value)| (format!("var.{name}"), value));
        self.of_variables("default").chain(locals).chain(variables)
    }

    pub fn types(&self) -> impl Iterator<Item = (String, &Expression)> {
        self.of_variables("type")
    }

    fn of_variables(&self, attribute: &'static str) -> impl Iterator<Item = (String, &Expression)> {
        self.body.get_blocks("variable").filter_map(move |block| {
            Some((
                format!("var.{}", block.labels.first()?.as_str()),
                &block.body.get_attribute(attribute)?.value,
            ))
        })
    }

    pub fn local_modules(&self) -> impl Iterator<Item = PathBuf> {
        self.body.blocks().filter_map(|block| self.local_module(block))
    }

    /// The folder that a block calls, if it is on this machine.
    pub fn local_module(&self, block: &Block) -> Option<PathBuf> {
        let source = block.body.get_attribute("source")?.value.as_str()?;
        (block.has_ident("module") && source.starts_with('.')).then(|| self.file.folder().join(source))
    }
}
