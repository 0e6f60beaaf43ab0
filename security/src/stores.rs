//! Certificates and keys from PEM, PKCS12 and JKS. The format is detected from the content, since Java's default
//! store type reads both PKCS12 and JKS, and files are often misnamed.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::X509;

const JKS_MAGIC: &[u8] = &[0xfe, 0xed, 0xfe, 0xed];
const JCEKS_MAGIC: &[u8] = &[0xce, 0xce, 0xce, 0xce];
const PEM_WIDTH: usize = 64;

#[derive(Default)]
pub struct Store {
    pub key: Option<PKey<Private>>,
    /// If there is a key, its own chain.
    pub certificates: Vec<X509>,
}

#[derive(Clone, Copy, Default)]
pub struct Passwords<'a> {
    pub store: Option<&'a str>,
    pub key: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Identity,
    Authorities,
}

pub fn read(bytes: &[u8], passwords: Passwords, wanted: Wanted) -> Result<Store> {
    let text = String::from_utf8_lossy(bytes);
    if bytes.starts_with(JKS_MAGIC) {
        read_jks(bytes, passwords, wanted)
    } else if bytes.starts_with(JCEKS_MAGIC) {
        bail!("it is a JCEKS store; convert it with keytool -importkeystore -deststoretype PKCS12")
    } else if text.contains("-----BEGIN ") {
        read_pem(&text, passwords.key.or(passwords.store), wanted)
    } else if let Ok(certificate) = X509::from_der(bytes) {
        Ok(Store { key: None, certificates: vec![certificate] })
    } else {
        read_pkcs12(bytes, passwords.store.or(passwords.key))
    }
}

fn read_pem(text: &str, password: Option<&str>, wanted: Wanted) -> Result<Store> {
    let mut store = Store::default();
    let text = text.replace("\\n", "\n");
    for block in text.split("-----BEGIN ").skip(1) {
        let (label, rest) = block.split_once("-----").context("a PEM block has no end")?;
        let (body, _) = rest.split_once("-----END ").context("a PEM block has no end")?;
        let block = format!("-----BEGIN {label}-----{}-----END {label}-----\n", rewrapped(body));
        if label == "CERTIFICATE" {
            let certificate = X509::from_pem(block.as_bytes());
            store.certificates.push(certificate.ok().context("a certificate in it is damaged")?);
        } else if label.ends_with("PRIVATE KEY") && wanted == Wanted::Identity {
            // With no passphrase at all, OpenSSL would ask on the terminal.
            let password = password.unwrap_or_default().replace('\0', "");
            let key = PKey::private_key_from_pem_passphrase(block.as_bytes(), password.as_bytes());
            store.key =
                Some(key.ok().context("its key is damaged, or ssl.key.password is wrong or missing")?);
        }
    }
    Ok(store)
}

/// A value in a properties file has lost its line ends.
fn rewrapped(body: &str) -> String {
    if body.contains("Proc-Type:") {
        return body.to_owned();
    }
    let characters: Vec<char> = body.chars().filter(|it| !it.is_whitespace()).collect();
    characters.chunks(PEM_WIDTH).fold("\n".to_owned(), |text, line| text + &String::from_iter(line) + "\n")
}

fn read_pkcs12(bytes: &[u8], password: Option<&str>) -> Result<Store> {
    /// Java 8 and OpenSSL 1 encrypt certificates with RC2.
    static OLD_CIPHERS: LazyLock<Option<Provider>> =
        LazyLock::new(|| Provider::try_load(None, "legacy", true).ok());
    let archive = Pkcs12::from_der(bytes).ok().context("it is neither PEM, PKCS12 nor JKS")?;
    let password = password.unwrap_or_default().replace('\0', "");
    let parsed = archive.parse2(&password).ok().or_else(|| {
        OLD_CIPHERS.as_ref()?;
        archive.parse2(&password).ok()
    });
    let parsed = parsed.context("its password is wrong or missing")?;
    let certificates = parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect();
    Ok(Store { key: parsed.pkey, certificates })
}

fn read_jks(bytes: &[u8], passwords: Passwords, wanted: Wanted) -> Result<Store> {
    // The library widens each byte to one of Java's characters.
    let narrowed =
        |password: Option<&str>| Vec::from_iter(password.unwrap_or_default().chars().map(|it| it as u8));
    let mut entries = jks::KeyStore::new();
    match entries.load(bytes, &narrowed(passwords.store)) {
        // As in Java, the password only guards against tampering, and may be left out.
        Err(jks::KeyStoreError::InvalidDigest) => ensure!(passwords.store.is_none(), "its password is wrong"),
        loaded => loaded.map_err(|_| anyhow!("it is a damaged JKS store"))?,
    }
    let certificate = |stored: &jks::Certificate| {
        X509::from_der(&stored.content).ok().context("a certificate in it is damaged")
    };
    let mut aliases = entries.aliases();
    aliases.sort();
    let mut store = Store::default();
    for alias in &aliases {
        if wanted == Wanted::Authorities {
            let trusted = entries.get_trusted_certificate_entry(alias).map(|entry| vec![entry.certificate]);
            let found = trusted.or_else(|_| entries.get_private_key_entry_certificate_chain(alias));
            store.certificates.extend(found.unwrap_or_default().first().map(certificate).transpose()?);
        } else if entries.is_private_key_entry(alias) {
            let entry = entries.get_private_key_entry(alias, &narrowed(passwords.key.or(passwords.store)));
            let entry = entry.ok().context("ssl.key.password is wrong or missing")?;
            let key = PKey::private_key_from_der(&entry.private_key).ok().context("its key is damaged")?;
            let certificates = entry.certificate_chain.iter().map(certificate).collect::<Result<_>>()?;
            return Ok(Store { key: Some(key), certificates });
        }
    }
    Ok(store)
}
