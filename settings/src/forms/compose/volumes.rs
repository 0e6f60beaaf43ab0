//! A service's volumes and configs, and the files that they bring into its container.

use std::path::Path;

use anyhow::Result;

use super::Scope;
use crate::entry::{Entry, Place};
use crate::forms::container::{SettingsFile, is_named_for_a_node};
use crate::forms::deployment::DeployedContainer;
use crate::forms::{Context, properties};
use crate::tree::Node;

impl Scope<'_> {
    pub fn apply_mounts(
        &self,
        node: &Node,
        service: &mut DeployedContainer,
        context: &mut Context,
    ) -> Result<()> {
        for tmpfs in node.items_of("tmpfs") {
            let text = self.expand(tmpfs.text().unwrap_or_default());
            service.mounts.add(text.split(':').next().unwrap_or_default(), false, &tmpfs.place);
        }
        for volume in node.items_of("volumes") {
            let field = |key| self.expand(volume.text_at(key).unwrap_or_default());
            let short = volume.text().map(|text| self.expand(text));
            let (source, target) =
                match short.as_deref().map(|text| Vec::from_iter(text.split(':'))).as_deref() {
                    Some([source, target, ..]) => (source.to_string(), target.to_string()),
                    Some(alone) => (String::new(), alone.concat()),
                    None => (field("source"), field("target")),
                };
            let named_kind = self.volumes.and_then(|all| all.get(&source)?.text_at("driver_opts/type"));
            let is_in_memory = field("type") == "tmpfs" || matches!(named_kind, Some("tmpfs" | "ramfs"));
            service.mounts.add(&target, !is_in_memory, &volume.place);
            self.take_file((&source, target), &volume.place, service, context)?;
        }
        for config in node.items_of("configs") {
            let source = config.text_at("source").and_then(|name| self.configs?.get(name)?.text_at("file"));
            if let Some((source, target)) = source.zip(config.text_at("target")) {
                self.take_file((source, target.to_owned()), &config.place, service, context)?;
            }
        }
        Ok(())
    }

    /// A mount may hold a node's settings, or a script that the container runs.
    fn take_file(
        &self,
        (source, target): (&str, String),
        place: &Place,
        service: &mut DeployedContainer,
        context: &mut Context,
    ) -> Result<()> {
        let (container, Context { files, declared, .. }) = (&mut service.container, context);
        let mut path = self.folder.join(source);
        let words = container.entrypoint.iter().chain(&container.command).map(|command| &command.value);
        let scripts = words.flat_map(|command| regex!(r"[\w./-]+\.sh\b").find_iter(command));
        let on_this_mount = |script: regex_lite::Match| match Path::new(script.as_str()).strip_prefix(&target)
        {
            Ok(rest) if rest != "" => Some(path.join(rest)),
            _ => Path::new(&target).ends_with(script.as_str().trim_start_matches("./")).then(|| path.clone()),
        };
        for script in Vec::from_iter(scripts.filter_map(on_this_mount).filter(|script| script.is_file())) {
            let file = files.read(&script)?;
            container.scripts.push(Entry::new("script", &file.text, file.place(1)));
        }
        if target == "/mnt/shared/config" {
            path.push("server.properties");
        } else if !is_named_for_a_node(&target) && !is_named_for_a_node(source) {
            return Ok(());
        }
        match if path.is_file() { Some(files.read(&path)?) } else { files.read_same_name(&path)? } {
            Some(file) => {
                let entries = properties::documents(&file).concat();
                declared.unread.watch_entries(&entries);
                container.files.push(SettingsFile { path: target, entries });
            }
            None => service.missing.push((place.clone(), "this mounted file of settings cannot be read")),
        }
        Ok(())
    }
}
