//! The TCP wire and the clock, against a mock node.

use std::rc::Rc;
use std::time::Duration;

use highwater_cluster::{TcpWire, TokioClock};
use highwater_interfaces::{Clock, Wire, WireError};
use highwater_wire::protocol::messages::{MetadataRequest, MetadataResponse};
use highwater_wire::{Response, peek_header};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{LocalSet, spawn_local};

use crate::lab::block_on;

crate::tests![connections_are_reused_only_after_a_whole_exchange, a_sleep_too_long_for_the_clock_never_ends];

// The version of a request tells the mock what to do with it.
const ANSWER: i16 = 4;
const STALL: i16 = 5;
const CLOSE: i16 = 6;
const WRONG_ID: i16 = 7;
const LONG: Duration = Duration::from_secs(60);

/// Answers with the number of the connection.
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
        let response = Response::from(MetadataResponse::default().with_throttle_time_ms(number));
        stream.write_all(&response.encode(header.version, id).unwrap()).await?;
    }
}

fn connections_are_reused_only_after_a_whole_exchange() {
    block_on(LocalSet::new().run_until(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let wire: Rc<dyn Wire> = Rc::new(TcpWire::new([(1, listener.local_addr().unwrap())]));
        spawn_local(async move {
            for number in 0.. {
                spawn_local(mock(listener.accept().await.unwrap().0, number));
            }
        });
        let ask = async |version, limit| {
            let response = wire.ask::<MetadataResponse>(1, version, MetadataRequest::default(), limit).await;
            response.map(|response| response.throttle_time_ms)
        };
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
    }));
}

fn a_sleep_too_long_for_the_clock_never_ends() {
    let clock: &dyn Clock = &TokioClock::new();
    let limit = Duration::from_millis(5);
    assert_eq!(block_on(async { clock.within(limit, clock.sleep(Duration::MAX)).await }), None);
    assert!(clock.now() >= limit);
}
