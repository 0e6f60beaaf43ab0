//! The TCP wire and the clock, against a mock node.

use std::time::{Duration, Instant};

use highwater_cluster::{TcpWire, TokioClock};
use highwater_interfaces::{Clock, Wire, WireError};
use highwater_wire::protocol::messages::api_versions_response::ApiVersion;
use highwater_wire::protocol::messages::{ApiVersionsResponse, BrokerId, MetadataRequest, MetadataResponse};
use highwater_wire::{ApiKey, Response, peek_header};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{LocalSet, spawn_local};

use crate::lab::block_on;

crate::tests![
    connections_are_reused_only_after_a_whole_exchange,
    each_connection_asks_for_versions_once,
    a_timeout_starts_after_the_throttle_time,
    a_very_long_throttle_time_is_reported,
    a_sleep_too_long_for_the_clock_never_ends
];

// The version of a request tells the mock what to do with it.
const API_VERSIONS: i16 = 0;
const ANSWER: i16 = 4;
const STALL: i16 = 5;
const CLOSE: i16 = 6;
const WRONG_ID: i16 = 7;
const THROTTLE: i16 = 8;
const THROTTLE_FOR_DAYS: i16 = 9;

const THROTTLE_TIME: Duration = Duration::from_millis(200);
const LONG: Duration = Duration::from_secs(60);

/// Answers with the number of the connection, also as the newest version of Metadata.
async fn mock(mut stream: TcpStream, number: i32) -> std::io::Result<()> {
    loop {
        let mut frame = vec![0; stream.read_u32().await? as usize];
        stream.read_exact(&mut frame).await?;
        let header = peek_header(&frame).unwrap();
        let id = match header.version {
            STALL => std::future::pending().await,
            CLOSE => return Ok(()),
            WRONG_ID => header.correlation_id + 1,
            _ => header.correlation_id,
        };
        let metadata = MetadataResponse::default().with_controller_id(BrokerId(number));
        let response: Response = match header.version {
            API_VERSIONS => {
                assert_eq!(id, 1, "it comes first, and only once");
                let offer = ApiVersion::default()
                    .with_api_key(ApiKey::Metadata as i16)
                    .with_max_version(number as i16);
                ApiVersionsResponse::default().with_api_keys(vec![offer]).into()
            }
            THROTTLE => metadata.with_throttle_time_ms(THROTTLE_TIME.as_millis() as i32).into(),
            THROTTLE_FOR_DAYS => metadata.with_throttle_time_ms(i32::MAX).into(),
            _ => metadata.into(),
        };
        stream.write_all(&response.encode(header.version, id).unwrap()).await?;
    }
}

fn with_mock(test: impl AsyncFnOnce(&dyn Wire)) {
    block_on(LocalSet::new().run_until(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let wire = TcpWire::new([(1, listener.local_addr().unwrap())]);
        spawn_local(async move {
            for number in 0.. {
                spawn_local(mock(listener.accept().await.unwrap().0, number));
            }
        });
        test(&wire).await
    }));
}

async fn ask(wire: &dyn Wire, version: i16, limit: Duration) -> Result<i32, WireError> {
    let response: MetadataResponse = wire.ask(1, version, MetadataRequest::default(), limit).await?;
    Ok(response.controller_id.0)
}

fn connections_are_reused_only_after_a_whole_exchange() {
    with_mock(async |wire| {
        let ask = |version, limit| ask(wire, version, limit);
        assert_eq!([ask(ANSWER, LONG).await, ask(ANSWER, LONG).await], [Ok(0), Ok(0)]);
        tokio::select! {
            biased;
            _ = ask(STALL, LONG) => panic!("the long poll ended first"),
            beside = ask(ANSWER, LONG) => assert_eq!(beside, Ok(1)),
        }
        assert_eq!(ask(STALL, Duration::from_millis(10)).await, Err(WireError::TimedOut));
        assert_eq!(ask(ANSWER, LONG).await, Ok(2));
        assert!(matches!(ask(CLOSE, LONG).await, Err(WireError::Disconnected(_))));
        assert!(matches!(ask(WRONG_ID, LONG).await, Err(WireError::Malformed(_))));
        assert_eq!(ask(ANSWER, LONG).await, Ok(4));
    });
}

fn each_connection_asks_for_versions_once() {
    with_mock(async |wire| {
        assert_eq!(wire.versions(1, ApiKey::Metadata, LONG).await, Ok(Some(0..=0)));
        assert_eq!(wire.versions(1, ApiKey::Fetch, LONG).await, Ok(None));
        assert!(ask(wire, CLOSE, LONG).await.is_err());
        assert_eq!(wire.versions(1, ApiKey::Metadata, LONG).await, Ok(Some(0..=1)));
    });
}

fn a_timeout_starts_after_the_throttle_time() {
    with_mock(async |wire| {
        let began = Instant::now();
        assert_eq!(ask(wire, THROTTLE, LONG).await, Ok(0));
        assert_eq!(ask(wire, STALL, Duration::ZERO).await, Err(WireError::TimedOut));
        assert!(began.elapsed() >= THROTTLE_TIME);
    });
}

fn a_very_long_throttle_time_is_reported() {
    with_mock(async |wire| {
        assert_eq!(ask(wire, THROTTLE_FOR_DAYS, LONG).await, Ok(0));
        assert!(matches!(ask(wire, ANSWER, LONG).await, Err(WireError::Throttled(_))));
    });
}

fn a_sleep_too_long_for_the_clock_never_ends() {
    let clock: &dyn Clock = &TokioClock::new();
    let limit = Duration::from_millis(5);
    assert_eq!(block_on(async { clock.within(limit, clock.sleep(Duration::MAX)).await }), None);
    assert!(clock.now() >= limit);
}
