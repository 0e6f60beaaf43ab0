//! OAuth tokens, shared by every connection and renewed halfway through their life.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::command;
use crate::oidc::Endpoint;
use crate::properties::Properties;

pub const TIME_LIMIT: Duration = Duration::from_secs(8);
pub const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// For a token that does not state its lifetime. MSK's tokens last 15 minutes.
const ASSUMED_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
/// The probes reconnect several times a second, and must not flood a provider that is down.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
const TOKENS_REMEMBERED: usize = 8;

#[derive(Clone)]
pub struct Token {
    pub value: String,
    /// The SASL extensions that are sent with it.
    pub extensions: Vec<(String, String)>,
    pub expires: SystemTime,
}

pub struct Tokens {
    source: Source,
    extensions: Vec<(String, String)>,
    /// The latest token or error, and when to fetch again.
    latest: Mutex<Option<(Result<Token, String>, SystemTime)>>,
    recent: Mutex<VecDeque<String>>,
}

enum Source {
    Command(String),
    Endpoint(Box<Endpoint>),
}

impl Tokens {
    pub(crate) fn new(properties: &Properties, command: Option<&str>) -> Result<Self> {
        let source = match command {
            Some(command) => Source::Command(command.to_owned()),
            None => Source::Endpoint(Box::new(Endpoint::new(properties)?)),
        };
        let mut extensions = properties.options_under("extension_");
        for pair in properties.get(&["sasl.oauthbearer.extensions"])?.iter().flat_map(|list| list.split(','))
        {
            let (name, value) =
                pair.split_once('=').context("sasl.oauthbearer.extensions takes NAME=VALUE,…")?;
            extensions.push((name.trim().to_owned(), value.trim().to_owned()));
        }

        Ok(Self { source, extensions, latest: Mutex::default(), recent: Mutex::default() })
    }

    /// Blocks while a new one is fetched. If that fails, the old token is used until it expires.
    pub fn current(&self) -> Result<Token> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let (outcome, until) = match latest.take() {
            Some((outcome, until)) if SystemTime::now() < until => (outcome, until),
            stale => {
                let (fetched, now) = (self.fetch(), SystemTime::now());
                let old = stale.and_then(|(outcome, _)| outcome.ok()).filter(|old| old.expires > now);
                match fetched {
                    Ok(token) => {
                        let life = token.expires.duration_since(now).unwrap_or_default();
                        (Ok(token), now + life / 2)
                    }
                    Err(error) => (old.ok_or(format!("{error:#}")), now + PAUSE_AFTER_FAILURE),
                }
            }
        };
        *latest = Some((outcome.clone(), until));
        outcome.map_err(anyhow::Error::msg)
    }

    pub(crate) fn recent(&self) -> Vec<String> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    fn fetch(&self) -> Result<Token> {
        let asked = SystemTime::now();
        let (value, expires) = match &self.source {
            Source::Command(command) => command::run(command, TIME_LIMIT)
                .and_then(|output| parse(&output, asked))
                .context("--token-command gave no token"),
            Source::Endpoint(endpoint) => (endpoint.ask().and_then(|answer| parse(&answer, asked)))
                .with_context(|| format!("the token endpoint {} gave no token", endpoint.name)),
        }?;
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        recent.truncate(TOKENS_REMEMBERED);
        recent.push_front(value.clone());
        Ok(Token { value, extensions: self.extensions.clone(), expires })
    }
}

/// A bare token, or JSON as a token endpoint answers.
fn parse(answer: &str, asked: SystemTime) -> Result<(String, SystemTime)> {
    let json: Value = serde_json::from_str(answer).unwrap_or_default();
    let value =
        if json.is_object() { json["access_token"].as_str().unwrap_or_default() } else { answer.trim() };
    ensure!(
        !value.is_empty() && value.chars().all(|it| it.is_ascii_alphanumeric() || "-._~+/=".contains(it)),
        "its answer is neither a bare token nor JSON with an access_token"
    );
    let life = seconds(&json["expires_in"]).map(|life| asked + life.min(LONGEST_LIFE));
    let expires = [life, expiry_of_jwt(value)].into_iter().flatten().min().unwrap_or(asked + ASSUMED_LIFE);
    ensure!(expires > SystemTime::now(), "its token has already expired; is this machine's clock right?");
    Ok((value.to_owned(), expires.min(asked + LONGEST_LIFE)))
}

fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.as_f64().or_else(|| value.as_str()?.parse().ok())?).ok()
}

fn expiry_of_jwt(token: &str) -> Option<SystemTime> {
    let claims = token.split('.').nth(1)?.replace('-', "+").replace('_', "/");
    let padded = format!("{claims:=<0$}", claims.len().next_multiple_of(4));
    let claims: Value = serde_json::from_slice(&openssl::base64::decode_block(&padded).ok()?).ok()?;
    UNIX_EPOCH.checked_add(seconds(&claims["exp"])?)
}
