//! Asks an identity provider for a token, with OAuth's client credentials.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsProvider};

use crate::properties::Properties;
use crate::tls::authorities;
use crate::tokens::{MAX_ANSWER_BYTES, TIME_LIMIT};

// Each setting under the names of the Java client, librdkafka and Strimzi.
const URL: &[&str] = &["sasl.oauthbearer.token.endpoint.url", "jaas:oauth.token.endpoint.uri"];
const ID: &[&str] = &[
    "sasl.oauthbearer.client.credentials.client.id",
    "sasl.oauthbearer.client.id",
    "jaas:clientId",
    "jaas:oauth.client.id",
];
const SECRET: &[&str] = &[
    "sasl.oauthbearer.client.credentials.client.secret",
    "sasl.oauthbearer.client.secret",
    "jaas:clientSecret",
    "jaas:oauth.client.secret",
];
const SCOPE: &[&str] = &["sasl.oauthbearer.scope", "jaas:scope", "jaas:oauth.scope"];
/// RFC 6749, 5.2. Any other text from a provider might echo the secret.
const ERRORS: &[&str] = &[
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

pub struct Endpoint {
    /// Its host and port: the rest of a URL can hold a secret.
    pub name: String,
    url: Uri,
    authorization: String,
    scope: Option<String>,
    agent: Agent,
}

impl Endpoint {
    pub fn new(properties: &Properties) -> Result<Self> {
        let url = properties
            .get(URL)?
            .with_context(|| format!("OAUTHBEARER needs {}, or --token-command", URL[0]))?;
        let url = url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.with_context(|| {
            format!("{} must be an http or https URL; for a file, use --token-command", URL[0])
        })?;
        ensure!(
            properties
                .get(&["sasl.oauthbearer.grant.type"])?
                .is_none_or(|grant| grant == "client_credentials"),
            "only the grant type client_credentials is supported; for another, use --token-command"
        );
        let id = properties
            .get(ID)?
            .with_context(|| format!("OAUTHBEARER needs clientId in sasl.jaas.config, or {}", ID[1]))?;
        let secret = (properties.secret(SECRET)?).with_context(|| {
            format!("OAUTHBEARER needs clientSecret in sasl.jaas.config, or {}", SECRET[1])
        })?;
        let trusted = (&["https.ca.pem"][..], &["https.ca.location", "jaas:ssl.truststore.location"][..]);
        let roots = match authorities(properties, trusted, "jaas:ssl.truststore.password")? {
            Some(own) => {
                let encoded = own.iter().map(|it| Ok(Certificate::from_der(&it.to_der()?).to_owned()));
                RootCerts::new_with_certs(&encoded.collect::<Result<Vec<_>>>()?)
            }
            None => RootCerts::PlatformVerifier,
        };
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build())
            .timeout_global(Some(TIME_LIMIT))
            .http_status_as_error(false)
            .max_redirects(0);
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Ok(Self {
            name: format!("{}{port}", url.host().unwrap_or_default()),
            url,
            authorization: format!(
                "Basic {}",
                openssl::base64::encode_block(format!("{id}:{secret}").as_bytes())
            ),
            scope: properties.get(SCOPE)?,
            agent: config.build().into(),
        })
    }

    pub fn ask(&self) -> Result<String> {
        let form = [("grant_type", "client_credentials")]
            .into_iter()
            .chain(self.scope.as_deref().map(|it| ("scope", it)));
        let request = self.agent.post(&self.url).header("Authorization", &self.authorization);
        let response = request.header("Accept", "application/json").send_form(form)?;
        let status = response.status();
        let answer = std::io::read_to_string(response.into_body().into_reader().take(MAX_ANSWER_BYTES))?;
        if !status.is_success() {
            let error =
                ERRORS.iter().find(|error| answer.contains(*error)).map(|error| format!(" ({error})"));
            bail!("it answered {status}{}; check the client id and secret", error.unwrap_or_default());
        }
        Ok(answer)
    }
}
