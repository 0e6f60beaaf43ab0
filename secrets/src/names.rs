//! Decides from the name of a setting or variable whether its value may be a secret.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::parts::embedded;

/// The settings of Kafka up to 4.4 and of librdkafka 2.16, less those that either calls sensitive and those that take a
/// URL, a command, a certificate or an identity.
static HARMLESS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("../harmless.txt").split_whitespace().collect());

const MECHANISMS: &[&str] = &["gssapi.", "oauthbearer.", "plain.", "scram-sha-256.", "scram-sha-512."];

const SECRET_ANYWHERE: &[&str] = &[
    "access.key",
    "api.key",
    "apikey",
    "credential",
    "jaas",
    "oauthbearer.config",
    "passphrase",
    "passwd",
    "password",
    "private.key",
    "sasl.username",
    "secret",
    "token",
    "user.info",
];
/// `SIGNING_KEY` is a secret, and `KEY_FORMAT` is not.
const SECRET_AT_THE_END: &[&str] = &[
    "auth",
    "authorization",
    "certificates",
    "chain",
    "cookie",
    "dsn",
    "key",
    "keys",
    "pass",
    "pat",
    "pem",
    "pw",
    "pwd",
    "salt",
    "sig",
    "signature",
];
/// These say where a secret is, or how long it lasts.
const PLAIN_AT_THE_END: &[&str] = &["dir", "file", "ms", "path", "seconds"];

/// Whether this setting's value may be stored and shown. An unknown key's value may not.
///
/// Under any key, a value can still carry a secret: in a URL, in a placeholder's default, or on a line that has been
/// joined to it by mistake.
pub fn is_harmless(key: &str, value: &str) -> bool {
    is_harmless_key(key) && !value.contains('\n') && !value.contains("${") && embedded(value).is_empty()
}

fn is_harmless_key(key: &str) -> bool {
    let of_listener = key.strip_prefix("listener.name.").and_then(|rest| Some(rest.split_once('.')?.1));
    let of_mechanism =
        of_listener.and_then(|rest| MECHANISMS.iter().find_map(|name| rest.strip_prefix(name)));
    // librdkafka also takes its topic settings with a prefix.
    let of_topic = key.strip_prefix("topic.");
    [Some(key), of_listener, of_mechanism, of_topic].into_iter().flatten().any(|key| HARMLESS.contains(key))
}

/// For names that cannot be listed, such as environment variables. Hiding all their values would make logs unreadable.
pub(crate) fn suggests_a_secret(name: &str) -> bool {
    if name == "PWD" {
        return false;
    }
    let name = name.to_ascii_lowercase().replace(['_', '-'], ".");
    let last = name.rsplit('.').next().unwrap_or_default();
    (SECRET_AT_THE_END.contains(&last) || SECRET_ANYWHERE.iter().any(|word| name.contains(word)))
        && !PLAIN_AT_THE_END.contains(&last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_key_with_a_plain_value_is_harmless() {
        for (key, value) in [
            ("linger.ms", "5"),
            ("topic.compression.codec", "lz4"),
            ("delegation.token.max.lifetime.ms", "1"),
            ("listener.name.client.max.connections", "9"),
            ("listener.name.client.scram-sha-512.connections.max.reauth.ms", "9"),
            ("controller.quorum.voters", "1@a:9093,2@b:9093"),
            ("listeners", "A://a:1,B://b:2"),
        ] {
            assert!(is_harmless(key, value), "{key}");
        }
        for (key, value) in [
            ("vendor.licence", "1"),
            ("listener.name.client.ssl.keystore.key", "k"),
            ("listener.name.client.plain.sasl.jaas.config", "k"),
            ("config.providers.vault.param.port", "k"),
            ("ssl.keystore.location", "https://me:pw@host/store"),
            ("ssl.keystore.location", "https://host/store?token=abc"),
            ("broker.rack", "${RACK:-default}"),
            ("linger.ms", "5\nhunter2"),
            ("linger.ms", "5,sasl.password=hunter2"),
        ] {
            assert!(!is_harmless(key, value), "{key}={value}");
        }
    }

    #[test]
    fn variables_go_by_their_words() {
        for name in
            ["PGPASSWORD", "DB_PASS", "STRIPE_KEY", "KAFKA_SSL_KEY_PEM", "KAFKA_SASL_OAUTHBEARER_CONFIG"]
        {
            assert!(suggests_a_secret(name), "{name}");
        }
        for name in ["PWD", "PATH", "KEY_FORMAT", "SSH_AUTH_SOCK", "TOKEN_TTL_SECONDS", "SECRETS_DIR"] {
            assert!(!suggests_a_secret(name), "{name}");
        }
    }
}
