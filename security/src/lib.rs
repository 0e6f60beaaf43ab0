//! TLS, SASL and OAuth tokens, as a user's client file asks for them.
//!
//! One [`Security`] serves both librdkafka and Highwater's own connections. Secrets stay in memory: no type here
//! has `Debug`, and no error holds a value from the file other than a path or the name of a mechanism. This crate
//! knows nothing of Kafka's messages.

mod command;
mod jaas;
mod oidc;
mod properties;
mod sasl;
mod scram;
mod stores;
mod tls;
mod tokens;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use highwater_secrets::{REDACTED, scrub};

use properties::Properties;
pub use sasl::{Conversation, Sasl};
pub use tls::{Stream, Tls};
pub use tokens::{Token, Tokens};

/// The default is plaintext.
#[derive(Default)]
pub struct Security {
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

/// Where the settings come from.
pub struct Sources<'a> {
    /// Under Java's or librdkafka's names. A value may hold `${NAME}` or `${env:NAME}`.
    pub properties: &'a BTreeMap<String, String>,
    /// Where a relative path is looked for if the working folder lacks it.
    pub folder: &'a Path,
    pub token_command: Option<&'a str>,
    pub environment: &'a dyn Fn(&str) -> Option<String>,
}

impl Security {
    /// Reads every store and key, but does not fetch a token yet.
    pub fn new(sources: &Sources) -> Result<Self> {
        let properties = Properties::new(sources)?;
        let usual = if sources.token_command.is_some() { "SASL_SSL" } else { "PLAINTEXT" };
        let protocol = properties.get(&["security.protocol"])?.map(|name| name.to_ascii_uppercase());
        let (has_tls, has_sasl) = match protocol.as_deref().unwrap_or(usual) {
            "PLAINTEXT" => (false, false),
            "SSL" => (true, false),
            "SASL_PLAINTEXT" => (false, true),
            "SASL_SSL" => (true, true),
            _ => bail!("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"),
        };
        ensure!(
            has_sasl || sources.token_command.is_none(),
            "--token-command needs security.protocol=SASL_SSL or SASL_PLAINTEXT"
        );
        let tls = has_tls.then(|| Tls::new(&properties)).transpose()?;
        let sasl = has_sasl.then(|| Sasl::new(&properties, sources.token_command)).transpose()?;
        Ok(Self { tls, sasl })
    }

    /// Such as `SASL_SSL with SCRAM-SHA-512`.
    pub fn describe(&self) -> String {
        let certificate = self.tls.as_ref().filter(|tls| tls.has_identity()).map(|_| "a client certificate");
        let means = Vec::from_iter(self.sasl.as_ref().map(Sasl::mechanism).into_iter().chain(certificate));
        let protocol = self.protocol(self.tls.is_some());
        if means.is_empty() {
            protocol.to_owned()
        } else {
            format!("{protocol} with {}", means.join(" and "))
        }
    }

    /// The same security under librdkafka's names. Without `tls`, something else must add that layer.
    pub fn librdkafka_settings(&self, tls: bool) -> BTreeMap<String, String> {
        let tls = self.tls.as_ref().filter(|_| tls);
        let mut settings = vec![("security.protocol", self.protocol(tls.is_some()).to_owned())];
        settings.extend(tls.into_iter().flat_map(|tls| tls.librdkafka_settings.clone()));
        settings.extend(self.sasl.iter().flat_map(Sasl::librdkafka_settings));
        settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }

    pub fn tokens(&self) -> Option<Arc<Tokens>> {
        self.sasl.as_ref()?.tokens()
    }

    /// For text from a broker or another program.
    pub fn scrub(&self, text: &str) -> String {
        let tokens = self.tokens().map(|tokens| tokens.recent()).unwrap_or_default();
        // A long run has too many tokens to hide them all permanently, so only the recent ones are replaced.
        let tokens = tokens.iter().filter(|token| !token.is_empty());
        scrub(&tokens.fold(text.to_owned(), |text, token| text.replace(token, REDACTED)))
    }

    fn protocol(&self, tls: bool) -> &'static str {
        match (tls, self.sasl.is_some()) {
            (false, false) => "PLAINTEXT",
            (true, false) => "SSL",
            (false, true) => "SASL_PLAINTEXT",
            (true, true) => "SASL_SSL",
        }
    }
}
