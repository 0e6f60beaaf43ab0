//! HTTP requests to the Docker Engine API. The client libraries for it take minutes to compile.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use highwater_security::Stream;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::http::request::Builder;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::net::{TcpStream, UnixStream};

/// How a `DOCKER_HOST` on this machine begins.
const LOCAL_HOSTS: [&str; 3] = ["unix://", "tcp://127.0.0.1:", "tcp://localhost:"];
const DEFAULT_SOCKET: &str = "/var/run/docker.sock";
/// For a response to begin. Its body may take any time, as that of a pull does.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Engine {
    /// In the form of `DOCKER_HOST`.
    host: String,
    /// The start of every path, such as `/v1.41`.
    version_prefix: String,
}

/// A response with an error status.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the Docker engine answered {}: {}", self.status, self.message.trim())
    }
}

impl Engine {
    pub async fn connect() -> Result<Self> {
        let host = std::env::var("DOCKER_HOST").unwrap_or_else(|_| format!("unix://{}", socket().display()));
        ensure!(
            LOCAL_HOSTS.iter().any(|start| host.starts_with(start)),
            "DOCKER_HOST names another machine, and the docker target needs its ports on 127.0.0.1"
        );
        let engine = Self { host, version_prefix: String::new() };
        let version =
            async { text(&engine.get("/version").await?["ApiVersion"]) }.await.map_err(|error| {
                anyhow!(
                    "no Docker engine answers at {} ({error}); start one, or set DOCKER_HOST",
                    engine.host
                )
            })?;
        Ok(Self { version_prefix: format!("/v{version}"), ..engine })
    }

    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        let body = self.send(self.request(Method::GET, path), None).await?;
        Ok(serde_json::from_slice(&body.collect().await?.to_bytes())?)
    }

    pub(super) async fn post(&self, path: &str, body: Option<&Value>) -> Result<()> {
        self.send(self.request(Method::POST, path), body).await?.collect().await?;
        Ok(())
    }

    pub(super) async fn delete(&self, path: &str) -> Result<()> {
        self.send(self.request(Method::DELETE, path), None).await.map(drop)
    }

    pub(super) fn request(&self, method: Method, path: &str) -> Builder {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.version_prefix));
        request.header("Host", "localhost").header("Content-Type", "application/json")
    }

    /// Returns the response's body as a stream. An error status is a [`Refusal`].
    pub(super) async fn send(&self, request: Builder, body: Option<&Value>) -> Result<Incoming> {
        let request = request.body(body.map(Value::to_string).unwrap_or_default())?;
        let exchange = async {
            let stream: Box<dyn Stream> = match self.host.strip_prefix("tcp://") {
                Some(address) => Box::new(TcpStream::connect(address.trim_end_matches('/')).await?),
                None => Box::new(UnixStream::connect(self.host.trim_start_matches("unix://")).await?),
            };
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            anyhow::Ok(sender.send_request(request).await?)
        };
        let response = tokio::time::timeout(RESPONSE_TIMEOUT, exchange).await.ok();
        let response = response.context("the Docker engine did not answer in time")??;
        let status = response.status();
        // 304 means that the container is already in the state that was asked for.
        if status.is_success() || status == StatusCode::NOT_MODIFIED {
            return Ok(response.into_body());
        }
        let body = response.collect().await?.to_bytes();
        let message = text(&serde_json::from_slice::<Value>(&body).unwrap_or_default()["message"]);
        let message = message.unwrap_or_else(|_| String::from_utf8_lossy(&body).into_owned());
        Err(anyhow::Error::msg(Refusal { status, message }))
    }
}

/// The first that exists of the system's socket and those of rootless Docker and Docker Desktop.
fn socket() -> PathBuf {
    let under = |variable, path| Some(Path::new(&std::env::var_os(variable)?).join(path));
    let sockets = [
        Some(DEFAULT_SOCKET.into()),
        under("XDG_RUNTIME_DIR", ".docker/run/docker.sock"),
        under("HOME", ".docker/run/docker.sock"),
        under("HOME", ".docker/desktop/docker.sock"),
    ];
    sockets.into_iter().flatten().find(|socket| socket.exists()).unwrap_or(DEFAULT_SOCKET.into())
}

/// For a part of a path or a query.
pub fn url_encoded(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

pub fn text(value: &Value) -> Result<String> {
    value.as_str().map(str::to_owned).context("the Docker engine's answer lacks a field")
}

/// The engine writes an empty list as `null`.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
