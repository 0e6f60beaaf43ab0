use std::time::Duration;

use futures::future::join;
use highwater_interfaces::ClusterPlan;
use highwater_sim::{Simulation, check_client_setting, draw_settings};

use crate::lab::{SECOND, at, plan, run, settings, topics};

#[test]
fn the_target_and_the_timeouts_follow_the_plan() {
    let cluster = Simulation::new(&plan(&[("replica.lag.time.max.ms", "900")]), 0).unwrap().cluster();
    let target = cluster.target();
    assert!(target.simulated && target.elr);
    assert_eq!(target.shortened_timeouts["replica.lag.time.max.ms"], "900");
    assert_eq!(cluster.timeouts().replica_lag, Duration::from_millis(900));
    assert_eq!(cluster.timeouts().session_timeout, Duration::from_millis(600));
}

#[test]
fn a_bad_plan_is_refused_with_its_cause() {
    for (bad, cause) in [
        (ClusterPlan { controllers: 3, ..plan(&[]) }, "exactly one controller"),
        (ClusterPlan { brokers: 0, ..plan(&[]) }, "at least one broker"),
        (ClusterPlan { brokers: 101, ..plan(&[]) }, "at most 100 brokers"),
        (ClusterPlan { bug: Some("moth".to_owned()), ..plan(&[]) }, "--bug: there is no bug `moth`"),
        (plan(&[("num.io.threads", "8")]), "num.io.threads"),
        (plan(&[("node.id", "8")]), "node.id: the simulator sets this itself"),
        (plan(&[("broker.session.timeout.ms", "soon")]), "`soon` is not a whole number"),
        (plan(&[("broker.session.timeout.ms", "100")]), "healthy brokers are fenced"),
    ] {
        let error = Simulation::new(&bad, 0).err().expect(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_client_setting_that_is_not_simulated_is_refused_by_name() {
    for (key, value) in [
        ("group.protocol", "consumer"),
        ("compression.type", "brotli"),
        ("auto.offset.reset", "latest"),
        ("linger.ms", "-1"),
        ("security.protocol", "ssl"),
    ] {
        let error = check_client_setting(key, value).unwrap_err().to_string();
        assert!(error.starts_with(key), "{error}");
    }
    let clients = Simulation::new(&plan(&[]), 0).unwrap().clients();
    assert!(clients.producer(&topics(), &settings(&[("message.timeout.ms", "5")])).is_err());
}

/// At the top rate and with an fsync on every append, which is the hardest case for small sizes.
#[test]
fn drawn_settings_keep_a_healthy_cluster_healthy_and_let_readers_catch_up() {
    for seed in 0..12 {
        let drawn = draw_settings(seed);
        let mut plan = plan(&[("log.flush.interval.messages", "1")]);
        plan.broker_config.extend(drawn.broker_config);
        let client: Vec<_> = drawn.client_config.iter().map(|(key, value)| (&**key, &**value)).collect();
        let (_, logs) = run(&plan, seed, async |lab| {
            let (writer, clock) = (lab.producer(&client), &lab.world.clock);
            let began = clock.now();
            let write = async {
                for value in 0..3000 {
                    writer.send(value..value + 1);
                    clock.sleep(SECOND / 1000).await;
                }
            };
            let read_late = async {
                clock.sleep(SECOND).await;
                lab.consumer(&client).read(3000).await
            };
            assert_eq!(join(write, read_late).await.1, at(0, 0..3000));
            assert!(clock.now() < began + 3 * SECOND + SECOND / 4, "{:?}", clock.now() - began);
        });
        let upset = |log: &String| log.contains("proposing") || log.contains(" fenced");
        assert!(!logs.iter().any(|(_, log)| upset(log)), "seed {seed}: {logs:?}");
    }
}
