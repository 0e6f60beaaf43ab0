//! The client's side of each SASL mechanism.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use openssl::hash::MessageDigest;

use crate::Tokens;
use crate::properties::Properties;
use crate::scram::Scram;

const SUPPORTED: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER";

pub struct Sasl {
    mechanism: &'static str,
    credentials: Credentials,
}

enum Credentials {
    Password { user: String, password: String },
    Tokens(Arc<Tokens>),
}

/// One attempt to log in.
pub struct Conversation {
    /// The client's first message.
    pub opening: Vec<u8>,
    scram: Option<Scram>,
}

impl Sasl {
    pub(crate) fn new(properties: &Properties, token_command: Option<&str>) -> Result<Self> {
        let named =
            properties.get(&["sasl.mechanism", "sasl.mechanisms"])?.map(|name| name.to_ascii_uppercase());
        let mechanism = match (named.as_deref(), token_command) {
            (Some("OAUTHBEARER"), _) | (None | Some("AWS_MSK_IAM"), Some(_)) => {
                let tokens = Arc::new(Tokens::new(properties, token_command)?);
                return Ok(Self { mechanism: "OAUTHBEARER", credentials: Credentials::Tokens(tokens) });
            }
            (Some("GSSAPI"), _) => {
                bail!("GSSAPI (Kerberos) is not supported; use a listener with {SUPPORTED}")
            }
            (None, _) => bail!(
                "sasl.mechanism is not set, and its default GSSAPI is not supported; set it to {SUPPORTED}"
            ),
            (Some("AWS_MSK_IAM"), None) => bail!(
                "AWS_MSK_IAM is a plug-in of the Java client. MSK takes the same identity over OAUTHBEARER: add \
                 --token-command with a command that prints a token from AWS's signer"
            ),
            (Some(_), Some(_)) => bail!("--token-command needs sasl.mechanism=OAUTHBEARER"),
            (Some("PLAIN"), _) => "PLAIN",
            (Some("SCRAM-SHA-256"), _) => "SCRAM-SHA-256",
            (Some("SCRAM-SHA-512"), _) => "SCRAM-SHA-512",
            _ => bail!("sasl.mechanism must be {SUPPORTED}"),
        };
        if properties.get(&["jaas:tokenauth"])?.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            bail!("delegation tokens (tokenauth) are not supported; log in with a user and a password");
        }
        let missing = |what| format!("{mechanism} needs a {what}: in sasl.jaas.config, or as sasl.{what}");
        let user =
            properties.get(&["sasl.username", "jaas:username"])?.with_context(|| missing("username"))?;
        let password =
            properties.secret(&["sasl.password", "jaas:password"])?.with_context(|| missing("password"))?;
        Ok(Self { mechanism, credentials: Credentials::Password { user, password } })
    }

    pub fn mechanism(&self) -> &'static str {
        self.mechanism
    }

    pub async fn begin(&self) -> Result<Conversation> {
        let digest = match self.mechanism {
            "SCRAM-SHA-256" => Some(MessageDigest::sha256()),
            "SCRAM-SHA-512" => Some(MessageDigest::sha512()),
            _ => None,
        };
        let (opening, scram) = match (&self.credentials, digest) {
            (Credentials::Password { user, password }, None) => (format!("\0{user}\0{password}"), None),
            (Credentials::Password { user, password }, Some(digest)) => {
                let scram = Scram::new(digest, user, password)?;
                (scram.opening(), Some(scram))
            }
            (Credentials::Tokens(tokens), _) => {
                let tokens = tokens.clone();
                let token = tokio::task::spawn_blocking(move || tokens.current()).await??;
                let extensions = token.extensions.iter().map(|(name, value)| format!("{name}={value}\x01"));
                (format!("n,,\x01auth=Bearer {}\x01{}\x01", token.value, String::from_iter(extensions)), None)
            }
        };
        Ok(Conversation { opening: opening.into_bytes(), scram })
    }

    pub(crate) fn tokens(&self) -> Option<Arc<Tokens>> {
        if let Credentials::Tokens(tokens) = &self.credentials { Some(tokens.clone()) } else { None }
    }

    pub(crate) fn librdkafka_settings(&self) -> Vec<(&'static str, String)> {
        let mut settings = vec![("sasl.mechanisms", self.mechanism.to_owned())];
        if let Credentials::Password { user, password } = &self.credentials {
            settings.extend([("sasl.username", user.clone()), ("sasl.password", password.clone())]);
        }
        settings
    }
}

impl Conversation {
    /// The reply to the server's message. None once the login has succeeded.
    pub fn answer(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>> {
        let challenge = String::from_utf8_lossy(challenge);
        match &mut self.scram {
            Some(scram) => Ok(scram.answer(&challenge)?.map(String::into_bytes)),
            None if challenge.is_empty() => Ok(None),
            // OAUTHBEARER sends its refusal as a challenge.
            None => bail!("the token was refused: {challenge}"),
        }
    }
}
