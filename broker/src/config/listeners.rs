//! Listeners and addresses, in Kafka's notation.

use std::fmt;

use highwater_wire::StrBytes;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// A name or an IP address, without brackets. Empty means every interface.
    pub host: StrBytes,
    pub port: u16,
}

impl Address {
    fn parse(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = parts.ok_or_else(|| format!("`{text}` is not HOST:PORT"))?;
        Ok(Self { host: host.trim_matches(['[', ']']).to_owned().into(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Listener {
    pub name: StrBytes,
    pub address: Address,
}

pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub(super) fn parse_listeners(list: &str) -> Result<Vec<Listener>, String> {
    let mut listeners = Vec::<Listener>::new();
    for item in items(list) {
        let (name, address) =
            item.split_once("://").ok_or_else(|| format!("`{item}` is not NAME://HOST:PORT"))?;
        let name = StrBytes::from(name.to_uppercase());
        if ["SSL", "SASL_SSL", "SASL_PLAINTEXT"].contains(&name.as_str()) {
            return Err(format!("the bundled broker speaks only PLAINTEXT, not {name}"));
        }
        if listeners.iter().any(|listener| listener.name == name) {
            return Err(format!("{name} is listed twice"));
        }
        listeners.push(Listener { name, address: Address::parse(address)? });
    }
    Ok(listeners)
}

pub(super) fn parse_voter(list: &str) -> Result<(i32, Address), String> {
    let [voter] = items(list).collect::<Vec<_>>()[..] else {
        return Err("the bundled cluster has exactly one controller".to_owned());
    };
    let parts = voter.split_once('@').and_then(|(id, address)| Some((id.parse().ok()?, address)));
    let (id, address) = parts.ok_or_else(|| format!("`{voter}` is not ID@HOST:PORT"))?;
    Ok((id, Address::parse(address)?))
}

pub(super) fn check_protocols(map: &str) -> Result<(), String> {
    match items(map).find(|item| !item.to_uppercase().ends_with(":PLAINTEXT")) {
        Some(item) => {
            Err(format!("`{item}` is not NAME:PLAINTEXT, and the bundled broker speaks nothing else"))
        }
        None => Ok(()),
    }
}
