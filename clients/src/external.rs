//! What a client of an external cluster needs and the rdkafka crate does not expose: OAuth tokens with their
//! extensions, connecting through a relay, and reading without a group.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use anyhow::{Result, ensure};
use highwater_interfaces::{ClientProxy, Offsets, Topics};
use highwater_security::{Security, Token};
use nix::errno::Errno;
use nix::sys::socket::{SockaddrStorage, connect, getsockname};
use rdkafka::client::Client;
use rdkafka::types::{RDKafka, RDKafkaRespErr, RDKafkaTopic};
use rdkafka::{ClientConfig, ClientContext, Offset, bindings};

/// Statistics are librdkafka's only periodic callback, so it is used to check whether the token needs renewing.
const TOKEN_CHECK_MS: &str = "250";

#[derive(Clone)]
pub struct External {
    pub security: Arc<Security>,
    /// If set, the relay adds TLS in place of the client, so that it can read the requests.
    pub client_proxy: Option<Arc<ClientProxy>>,
    /// Where consumers begin, if not at the start of the log.
    pub starts: Offsets,
}

impl External {
    pub(crate) fn configure(&self, config: &mut ClientConfig) {
        config.extend(self.security.librdkafka_settings(self.client_proxy.is_none()));
        // A producer that is still closing would bring a deleted topic back.
        config.set("allow.auto.create.topics", "false");
        if self.security.tokens().is_some() {
            config.set("statistics.interval.ms", TOKEN_CHECK_MS);
        }
    }
}

/// How one client connects to its cluster. It lives in the client's context.
#[derive(Default)]
pub struct Access {
    external: Option<External>,
    servers: String,
    client: AtomicPtr<RDKafka>,
    /// When the token that the client has expires, in milliseconds.
    token_expiry: AtomicU64,
}

impl Access {
    pub fn new(external: Option<&External>, config: &mut ClientConfig, servers: &str) -> Self {
        if let Some(external) = external {
            external.configure(config);
        }
        let access = Self { external: external.cloned(), servers: servers.to_owned(), ..Self::default() };
        // Otherwise they are held back until the client proxy is in place.
        if !access.uses_client_proxy() {
            config.set("bootstrap.servers", servers);
        }
        access
    }

    fn uses_client_proxy(&self) -> bool {
        self.external.as_ref().is_some_and(|external| external.client_proxy.is_some())
    }

    pub fn external(&self) -> Option<&External> {
        self.external.as_ref()
    }

    /// Blanks the secrets in a message from librdkafka, which can quote a setting or a broker's response.
    pub fn scrub(&self, text: &str) -> String {
        self.external.as_ref().map_or_else(|| highwater_secrets::scrub(text), |it| it.security.scrub(text))
    }

    /// Call this right after making the client.
    pub fn attach<C: ClientContext + AsRef<Self>>(client: &Client<C>) -> Result<()> {
        let (access, native) = (C::as_ref(client.context()), client.native_ptr());
        access.client.store(native, Ordering::SeqCst);
        if access.uses_client_proxy() {
            // SAFETY: the client is alive. Only its brokers' threads read this field of its settings, and it gets
            // its first broker in the next call, which takes the client's lock.
            unsafe {
                let settings = bindings::rd_kafka_conf(native).cast_mut();
                bindings::rd_kafka_conf_set_connect_cb(settings, Some(connect_to_relay::<C>));
            }
            Self::add_bootstrap_servers(client)?;
        }
        Ok(())
    }

    pub fn add_bootstrap_servers<C: ClientContext + AsRef<Self>>(client: &Client<C>) -> Result<()> {
        let servers = CString::new(C::as_ref(client.context()).servers.as_str())?;
        // SAFETY: the client is alive, and copies the string.
        unsafe { bindings::rd_kafka_brokers_add(client.native_ptr(), servers.as_ptr()) };
        Ok(())
    }

    /// Only for a callback of the client that this was attached to.
    pub fn renew_token(&self) -> Result<()> {
        let tokens = self.external.as_ref().and_then(|external| external.security.tokens());
        let (Some(tokens), client) = (tokens, self.client.load(Ordering::SeqCst)) else { return Ok(()) };
        let Token { value, extensions, expires } = tokens.current()?;
        let expiry = expires.duration_since(UNIX_EPOCH)?.as_millis() as u64;
        if client.is_null() || self.token_expiry.swap(expiry, Ordering::SeqCst) == expiry {
            return Ok(());
        }
        let extensions = extensions.into_iter().flat_map(<[String; 2]>::from).map(CString::new);
        let (value, extensions) = (CString::new(value)?, extensions.collect::<Result<Vec<_>, _>>()?);
        let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
        let mut problem = [0; 256];
        // SAFETY: the client is alive during its callback, and copies each string before this returns.
        let code = unsafe {
            bindings::rd_kafka_oauthbearer_set_token(
                client,
                value.as_ptr(),
                expiry.cast_signed(),
                c"highwater".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                problem.as_mut_ptr(),
                problem.len(),
            )
        };
        ensure!(
            code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
            "librdkafka refuses the token or an extension"
        );
        Ok(())
    }
}

/// Connects to the relay, and never to the broker itself, because this client has TLS turned off.
unsafe extern "C" fn connect_to_relay<C: AsRef<Access>>(
    socket: c_int,
    _: *const nix::libc::sockaddr,
    _: c_int,
    broker: *const c_char,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the rdkafka crate makes the context the client's opaque pointer, and `broker` is a C string.
    let (access, broker) = unsafe { ((*context.cast::<C>()).as_ref(), CStr::from_ptr(broker)) };
    let attempt = || {
        let client_proxy = access
            .external()
            .and_then(|external| external.client_proxy.as_ref())
            .ok_or(Errno::ECONNREFUSED)?;
        let is_v6 = getsockname::<SockaddrStorage>(socket)?.as_sockaddr_in6().is_some();
        let loopback =
            if is_v6 { Ipv4Addr::LOCALHOST.to_ipv6_mapped().into() } else { Ipv4Addr::LOCALHOST.into() };
        match connect(socket, &SockaddrStorage::from(SocketAddr::new(loopback, client_proxy.port))) {
            Ok(()) | Err(Errno::EINPROGRESS) => {}
            Err(error) => return Err(error),
        }
        let own = getsockname::<SockaddrStorage>(socket)?;
        let port = own.as_sockaddr_in().map(|own| own.port()).or(own.as_sockaddr_in6().map(|own| own.port()));
        client_proxy.announce(port.ok_or(Errno::EAFNOSUPPORT)?, broker.to_string_lossy().into_owned());
        Ok(())
    };
    attempt().err().map_or(0, |error| error as c_int)
}

/// Feeds every partition to a consumer that has no group, until dropped. Even a group that is never joined would
/// need an ACL, and would make a new cluster create `__consumer_offsets`.
pub struct Fetching<'a, C: ClientContext> {
    _client: &'a Client<C>,
    partitions: Vec<(*mut RDKafkaTopic, i32)>,
}

impl<'a, C: ClientContext> Fetching<'a, C> {
    pub fn start(client: &'a Client<C>, topics: &Topics, starts: &Offsets) -> Result<Self> {
        let mut fetching = Self { _client: client, partitions: Vec::new() };
        for partition in topics.partitions() {
            let (name, index) = topics.locate(partition);
            let name = CString::new(name.as_str())?;
            let start = starts.get(&partition).copied().or(Offset::Beginning.to_raw()).unwrap_or_default();
            // SAFETY: the client is alive, and the topic and the queue are handles of it.
            let outcome = unsafe {
                let topic =
                    bindings::rd_kafka_topic_new(client.native_ptr(), name.as_ptr(), std::ptr::null_mut());
                ensure!(!topic.is_null(), "librdkafka refuses the topic {name:?}");
                fetching.partitions.push((topic, index));
                let queue = bindings::rd_kafka_queue_get_main(client.native_ptr());
                let outcome = bindings::rd_kafka_consume_start_queue(topic, index, start, queue);
                bindings::rd_kafka_queue_destroy(queue);
                outcome
            };
            ensure!(outcome == 0, "librdkafka cannot read partition {index} of {name:?}");
        }
        Ok(fetching)
    }
}

impl<C: ClientContext> Drop for Fetching<'_, C> {
    fn drop(&mut self) {
        for (topic, index) in &self.partitions {
            // SAFETY: the client outlives this, and each handle is given back once.
            unsafe {
                bindings::rd_kafka_consume_stop(*topic, *index);
                bindings::rd_kafka_topic_destroy(*topic);
            }
        }
    }
}
