//! The TLS and SASL settings with which to reach an external cluster.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use highwater_security::{Security, Sources};
use highwater_settings::{ClientFile, read_client_file};

/// Reads the file and the stores that it names, and connects to nothing.
pub fn read_credentials(
    path: Option<&Path>,
    token_command: Option<&str>,
) -> Result<(Arc<Security>, ClientFile)> {
    let file = path.map(read_client_file).transpose().context("--client-properties")?.unwrap_or_default();
    let security = Security::new(&Sources {
        properties: &file.security,
        folder: path.and_then(Path::parent).unwrap_or(Path::new("")),
        token_command,
        environment: &|name| std::env::var(name).ok(),
    });
    let security = match path {
        Some(path) => security.with_context(|| format!("in {}", path.display()))?,
        None => security?,
    };
    Ok((Arc::new(security), file))
}
