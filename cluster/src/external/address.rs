use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

/// Where a broker listens. The name is kept, since TLS checks it and it may come to mean another machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads a value of `bootstrap.servers`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let each = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let addresses: Vec<_> = each.map(str::parse).collect::<Result<_>>()?;
        ensure!(!addresses.is_empty(), "the external target needs an address, as in external:kafka-1:9092");
        Ok(addresses)
    }

    pub fn join(addresses: &[Self]) -> String {
        addresses.iter().map(Self::to_string).collect::<Vec<_>>().join(",")
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // What stands before an @ is likely to be a password, so it is not repeated.
        ensure!(!text.contains('@'), "an address holds no user or password; put them in --client-properties");
        // Kafka's clients ignore a listener's name too.
        let bare = text.split_once("://").map_or(text, |(_, bare)| bare);
        let (host, port) =
            bare.rsplit_once(':').with_context(|| format!("{text:?} has no port; write HOST:PORT"))?;
        let port = port.parse().ok().filter(|port| *port > 0);
        let port = port.with_context(|| format!("the port of {text:?} must be from 1 to 65535"))?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "._-:%".contains(c));
        ensure!(is_plain && !host.is_empty(), "{text:?} has no valid host; write HOST:PORT");
        Ok(Self { host: host.to_owned(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_lists_as_kafka_clients_do() {
        let list = Address::parse_list("a:1, SASL_SSL://b.example:9093,[::1]:2,").unwrap();
        assert_eq!(Address::join(&list), "a:1,b.example:9093,[::1]:2");
    }

    #[test]
    fn names_what_is_wrong_and_repeats_no_password() {
        let error = |text| Address::parse_list(text).unwrap_err().to_string();
        assert!(error("").contains("needs an address"));
        assert!(error("kafka").contains("has no port"));
        assert!(error("kafka:70000").contains("from 1 to 65535"));
        assert!(error("a b:1").contains("no valid host"));
        assert!(!error("me:hunter2@kafka:1").contains("hunter2"));
    }
}
