//! An identity provider on loopback, whose unsigned tokens Kafka's default validator takes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use openssl::base64::encode_block;

use super::SECRET;

/// How every token begins: `{"alg":"none"}`.
pub const TOKEN_HEADER: &str = "eyJhbGciOiJub25lIn0";
pub const SHORT_LIFE_SECONDS: u64 = 6;

pub fn token(life_seconds: u64) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let claims = format!(r#"{{"sub":"admin","iat":{now},"exp":{}}}"#, now + life_seconds);
    let claims = encode_block(claims.as_bytes()).replace('+', "-").replace('/', "_").replace('=', "");
    format!("{TOKEN_HEADER}.{claims}.")
}

/// It knows the client `admin`, and serves until the tests end.
pub struct Provider {
    pub address: SocketAddr,
    issued: Arc<AtomicUsize>,
}

impl Provider {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider = Self { address: listener.local_addr().unwrap(), issued: Arc::default() };
        let issued = provider.issued.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let _ = stream.and_then(|stream| answer(&stream, &issued));
            }
        });
        provider
    }

    pub fn issued(&self) -> usize {
        self.issued.load(Ordering::SeqCst)
    }
}

fn answer(mut stream: &TcpStream, issued: &AtomicUsize) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter()
            .filter_map(|line| line.split_once(": "))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map_or("", |(_, value)| value)
    };
    let form = std::io::read_to_string(reader.take(header("content-length").parse().unwrap_or(0)))?;
    let is_known =
        header("authorization") == format!("Basic {}", encode_block(format!("admin:{SECRET}").as_bytes()));
    let (status, body) = if is_known && form.contains("grant_type=client_credentials") {
        issued.fetch_add(1, Ordering::SeqCst);
        ("200 OK", format!(r#"{{"access_token":"{}"}}"#, token(SHORT_LIFE_SECONDS)))
    } else {
        ("401 Unauthorized", format!(r#"{{"error":"invalid_client","error_description":"not {SECRET}"}}"#))
    };
    write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}
