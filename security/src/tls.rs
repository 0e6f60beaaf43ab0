//! TLS: the trusted authorities, the client certificate and the handshake.

use std::path::PathBuf;
use std::pin::Pin;

use anyhow::{Context, Result, anyhow, bail, ensure};
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::store::{X509Lookup, X509StoreBuilder};
use openssl::x509::{X509, X509VerifyResult};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_openssl::SslStream;

use crate::properties::Properties;
use crate::stores::{self, Passwords, Store, Wanted};

/// `X509_V_ERR_HOSTNAME_MISMATCH` and `X509_V_ERR_IP_ADDRESS_MISMATCH`.
const WRONG_NAME: [i32; 2] = [62, 64];

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct Tls {
    connector: SslConnector,
    verifies_name: bool,
    has_identity: bool,
    pub(crate) librdkafka_settings: Vec<(&'static str, String)>,
}

enum Trust {
    Certificates(Vec<X509>),
    /// A folder of certificates that are named by their hashes.
    Folder(PathBuf),
    Anyone,
}

impl Tls {
    pub(crate) fn new(properties: &Properties) -> Result<Self> {
        let name_check = properties.given(&["ssl.endpoint.identification.algorithm"])?;
        let verifies_name = name_check.is_none_or(|name| !matches!(&*name.to_ascii_lowercase(), "" | "none"));
        let mut settings = vec![(
            "ssl.endpoint.identification.algorithm",
            if verifies_name { "https" } else { "none" }.to_owned(),
        )];
        let (mut builder, mut trusted) =
            (SslConnector::builder(SslMethod::tls_client())?, X509StoreBuilder::new()?);
        match trust(properties)? {
            Trust::Certificates(authorities) => {
                settings.push(("ssl.ca.pem", as_pem(&authorities)?));
                authorities.into_iter().try_for_each(|authority| trusted.add_cert(authority))?;
            }
            Trust::Folder(folder) => {
                let folder = folder.to_string_lossy().into_owned();
                trusted
                    .add_lookup(X509Lookup::hash_dir())?
                    .add_dir(&folder, openssl::ssl::SslFiletype::PEM)?;
                settings.push(("ssl.ca.location", folder));
            }
            Trust::Anyone => {
                builder.set_verify(SslVerifyMode::NONE);
                settings.push(("enable.ssl.certificate.verification", "false".to_owned()));
            }
        }
        builder.set_cert_store(trusted.build());
        let identity = identity(properties)?;
        if let Some((key, chain)) = &identity {
            builder.set_certificate(&chain[0]).context("OpenSSL refuses the client certificate")?;
            chain[1..].iter().try_for_each(|issuer| builder.add_extra_chain_cert(issuer.clone()))?;
            builder.set_private_key(key).context("OpenSSL refuses the client's key")?;
            settings.push(("ssl.certificate.pem", as_pem(chain)?));
            settings.push(("ssl.key.pem", String::from_utf8(key.private_key_to_pem_pkcs8()?)?));
        }
        let (connector, has_identity) = (builder.build(), identity.is_some());
        Ok(Self { connector, verifies_name, has_identity, librdkafka_settings: settings })
    }

    pub fn has_identity(&self) -> bool {
        self.has_identity
    }

    /// Under TLS 1.3, a server that refuses the client's certificate says so only at the first read.
    pub async fn handshake(&self, host: &str, stream: impl Stream + 'static) -> Result<Box<dyn Stream>> {
        let session = self.connector.configure()?.verify_hostname(self.verifies_name).into_ssl(host)?;
        let mut stream = SslStream::new(session, stream)?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(Box::new(stream)) };
        let verdict = stream.ssl().verify_result();
        if WRONG_NAME.contains(&verdict.as_raw()) {
            bail!(
                "its certificate is not valid for {host}; use a name that the certificate lists, or set \
                 ssl.endpoint.identification.algorithm to an empty value"
            );
        }
        ensure!(
            verdict == X509VerifyResult::OK,
            "its certificate is not trusted ({}); give its CA with ssl.truststore.location or ssl.ca.location",
            verdict.error_string()
        );
        let reason = error.ssl_error().and_then(|stack| stack.errors().first()?.reason());
        Err(match reason.filter(|reason| reason.contains("alert")) {
            Some(alert) => {
                anyhow!("it refused the TLS handshake ({alert}); does it require a client certificate?")
            }
            None => {
                anyhow!("the TLS handshake failed; does this listener use TLS, as security.protocol says?")
            }
        })
    }
}

fn as_pem(certificates: &[X509]) -> Result<String> {
    certificates.iter().map(|certificate| Ok(String::from_utf8(certificate.to_pem()?)?)).collect()
}

/// Reads the store from the first setting that is set. Settings with inline text come before those that name files.
fn first_store(
    properties: &Properties,
    (texts, files): (&[&str], &[&str]),
    passwords: Passwords,
    wanted: Wanted,
) -> Result<Option<Store>> {
    let text = |key: &&str| Ok(properties.get(&[key])?.map(|text| (text.into_bytes(), (*key).to_owned())));
    let sources = texts.iter().map(text).chain(files.iter().map(|key| properties.file(key)));
    let Some((bytes, name)) = sources.filter_map(Result::transpose).next().transpose()? else {
        return Ok(None);
    };
    let store = stores::read(&bytes, passwords, wanted).with_context(|| format!("cannot use {name}"))?;
    let what = if wanted == Wanted::Identity { "client key or certificate" } else { "certificate" };
    ensure!(store.key.is_some() || !store.certificates.is_empty(), "{name} holds no {what}");
    Ok(Some(store))
}

pub(crate) fn authorities(
    properties: &Properties,
    settings: (&[&str], &[&str]),
    password: &str,
) -> Result<Option<Vec<X509>>> {
    let password = properties.secret(&[password])?;
    let passwords = Passwords { store: password.as_deref(), key: None };
    Ok(first_store(properties, settings, passwords, Wanted::Authorities)?.map(|store| store.certificates))
}

fn trust(properties: &Properties) -> Result<Trust> {
    let verification = properties.get(&["enable.ssl.certificate.verification"])?;
    if verification.is_some_and(|value| matches!(&*value.to_ascii_lowercase(), "false" | "f" | "0")) {
        return Ok(Trust::Anyone);
    }
    let location = properties.path("ssl.ca.location")?;
    if let Some(folder) = location.clone().filter(|path| path.is_dir()) {
        return Ok(Trust::Folder(folder));
    }
    let files = ["ssl.truststore.location", "ssl.ca.location"];
    // To librdkafka, `probe` means the machine's own certificates.
    let files = &files[..if location.is_some_and(|path| path.as_os_str() == "probe") { 1 } else { 2 }];
    let texts = &["ssl.truststore.certificates", "ssl.ca.pem"][..];
    if let Some(authorities) = authorities(properties, (texts, files), "ssl.truststore.password")? {
        return Ok(Trust::Certificates(authorities));
    }
    let machines = openssl_probe::probe();
    let bundle = machines.cert_file.and_then(|file| X509::stack_from_pem(&std::fs::read(file).ok()?).ok());
    (bundle.filter(|bundle| !bundle.is_empty()).map(Trust::Certificates))
        .or(machines.cert_dir.into_iter().next().map(Trust::Folder))
        .context(
            "this machine trusts no certificate authority; set ssl.truststore.location or ssl.ca.location",
        )
}

/// The client's key, and its chain with its own certificate first.
fn identity(properties: &Properties) -> Result<Option<(PKey<Private>, Vec<X509>)>> {
    let store = properties.secret(&["ssl.keystore.password"])?;
    let key = properties.secret(&["ssl.key.password"])?;
    let passwords = Passwords { store: store.as_deref(), key: key.as_deref() };
    let keys = (&["ssl.keystore.key", "ssl.key.pem"][..], &["ssl.keystore.location", "ssl.key.location"][..]);
    let chains =
        (&["ssl.keystore.certificate.chain", "ssl.certificate.pem"][..], &["ssl.certificate.location"][..]);
    let mut found = Store::default();
    for settings in [keys, chains] {
        let store = first_store(properties, settings, passwords, Wanted::Identity)?.unwrap_or_default();
        found.key = found.key.or(store.key);
        if !store.certificates.is_empty() {
            found.certificates = store.certificates;
        }
    }
    let Store { key: Some(key), certificates: mut chain } = found else {
        ensure!(found.certificates.is_empty(), "there is a client certificate, but no private key for it");
        return Ok(None);
    };
    let own = chain.iter().position(|it| it.public_key().is_ok_and(|public| public.public_eq(&key)));
    chain.swap(0, own.context("there is a private key, but no client certificate that matches it")?);
    Ok(Some((key, chain)))
}
