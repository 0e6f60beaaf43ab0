//! The Prometheus endpoint of `--metrics`.

mod tally;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;

use tally::{Series, Tally};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Accepting fails at once while the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct MetricsAddress(SocketAddr);

impl FromStr for MetricsAddress {
    type Err = anyhow::Error;

    /// A port alone is on loopback.
    fn from_str(text: &str) -> Result<Self> {
        let port_alone =
            text.trim_start_matches(':').parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
        let address = port_alone.or_else(|| text.to_socket_addrs().ok()?.next());
        address.map(Self).context("expected a port, or an address such as 127.0.0.1:9400")
    }
}

pub struct Metrics {
    listener: TcpListener,
    series: Series,
    registry: Arc<Registry>,
}

impl Metrics {
    /// Call this before entering the sandbox, so that it listens on the host.
    pub fn bind(MetricsAddress(address): MetricsAddress) -> Result<Self> {
        let listener =
            TcpListener::bind(address).with_context(|| format!("--metrics cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        let mut registry = Registry::with_prefix("highwater");
        Ok(Self { listener, series: Series::register(&mut registry), registry: Arc::new(registry) })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}/metrics", self.listener.local_addr()?))
    }

    pub(super) fn tally(&self) -> Tally {
        Tally::new(self.series.clone())
    }

    /// Serves until the set is dropped.
    pub(super) fn serve(&self) -> Result<JoinSet<()>> {
        let listener = tokio::net::TcpListener::from_std(self.listener.try_clone()?)?;
        Ok(JoinSet::from_iter([accept(listener, self.registry.clone())]))
    }
}

async fn accept(listener: tokio::net::TcpListener, registry: Arc<Registry>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        let registry = registry.clone();
        let service = service_fn(move |request: hyper::Request<_>| {
            std::future::ready(Ok::<_, Infallible>(answer(&registry, request.uri().path())))
        });
        // With a timer, a connection that sends no request is closed.
        connections.spawn(
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
        );
        while connections.try_join_next().is_some() {}
    }
}

fn answer(registry: &Registry, path: &str) -> Response<Full<Bytes>> {
    if !matches!(path, "/" | "/metrics") {
        let mut response = Response::new("The metrics are at /metrics.\n".into());
        *response.status_mut() = StatusCode::NOT_FOUND;
        return response;
    }
    let mut text = String::new();
    encode(&mut text, registry).expect("writing to a string cannot fail");
    let mut response = Response::new(text.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
    response
}
