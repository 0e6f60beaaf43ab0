use highwater_wire::Uuid;
use highwater_wire::kraft::*;

const TOPIC_ID: Uuid = Uuid::from_u128(5);

fn state() -> PartitionState {
    PartitionState {
        replicas: vec![1, 2],
        isr: vec![2],
        leader: 2,
        leader_epoch: 3,
        partition_epoch: 4,
        ..Default::default()
    }
}

fn samples() -> Vec<MetadataRecord> {
    let (topic_id, id, epoch) = (TOPIC_ID, 1, 9);
    let endpoints =
        vec![Endpoint { name: "CLIENT".into(), host: "h".into(), port: 60000, security_protocol: 0 }];
    let offline = PartitionState {
        recovery: RecoveryState::Recovering,
        adding: vec![2],
        removing: vec![1],
        elr: vec![1],
        last_known_elr: vec![2],
        ..state()
    };
    let change = PartitionChange {
        replicas: Some(vec![3]),
        adding: Some(vec![3]),
        removing: Some(vec![]),
        isr: Some(vec![]),
        leader: Some(NO_LEADER),
        recovery: Some(RecoveryState::Recovered),
        elr: Some(vec![1, 2]),
        last_known_elr: Some(vec![]),
    };
    vec![
        MetadataRecord::RegisterBroker(BrokerRegistration {
            id,
            epoch,
            endpoints,
            fenced: true,
            ..Default::default()
        }),
        MetadataRecord::BrokerRegistrationChange {
            id,
            epoch,
            fenced: Some(false),
            in_controlled_shutdown: false,
        },
        MetadataRecord::BrokerRegistrationChange { id, epoch, fenced: None, in_controlled_shutdown: true },
        MetadataRecord::UnregisterBroker { id, epoch },
        MetadataRecord::FenceBroker { id, epoch },
        MetadataRecord::UnfenceBroker { id, epoch },
        MetadataRecord::Topic { name: "t".into(), topic_id },
        MetadataRecord::RemoveTopic { topic_id },
        MetadataRecord::Partition { topic_id, partition: 1, state: offline },
        MetadataRecord::PartitionChange { topic_id, partition: 1, change },
        MetadataRecord::PartitionChange { topic_id, partition: 1, change: PartitionChange::default() },
        MetadataRecord::ClearElr { topic: String::new() },
        MetadataRecord::Config {
            resource_type: TOPIC_RESOURCE,
            resource_name: "t".into(),
            name: "k".into(),
            value: None,
        },
        MetadataRecord::FeatureLevel { name: ELR_FEATURE.into(), level: 1 },
        MetadataRecord::ProducerIds { broker_id: id, broker_epoch: epoch, next_producer_id: 1000 },
        MetadataRecord::Other(20),
    ]
}

#[test]
fn records_round_trip_and_damage_never_panics() {
    for record in samples() {
        let encoded = record.encode();
        assert!(crate::damaged(&encoded).filter(|value| MetadataRecord::decode(value).is_err()).count() > 2);
        assert_eq!(MetadataRecord::decode(&encoded), Ok(record));
    }
}

#[test]
fn older_versions_and_unknown_tags_are_read() {
    let int = |value: i32| value.to_be_bytes().to_vec();
    let (replicas, isr, no_reassignment) =
        ([vec![3], int(1), int(2)].concat(), [vec![2], int(2)].concat(), vec![1, 1]);
    let fields =
        [int(0), TOPIC_ID.as_bytes().to_vec(), replicas, isr, no_reassignment, int(2), int(3), int(4)]
            .concat();
    let partition_v0 = [&[1, 3, 0], &fields[..], &[1, 99, 1, 0]].concat();
    let expected = MetadataRecord::Partition { topic_id: TOPIC_ID, partition: 0, state: state() };
    assert_eq!(MetadataRecord::decode(&partition_v0), Ok(expected));

    let one_feature = [2, 2, b'f', 0, 1, 0, 7, 0];
    let broker_v0 =
        [&[1, 0, 0], &int(1)[..], &[0; 16], &9_i64.to_be_bytes(), &[1], &one_feature, &[0, 1, 0]].concat();
    let expected = BrokerRegistration { id: 1, epoch: 9, fenced: true, ..Default::default() };
    assert_eq!(MetadataRecord::decode(&broker_v0), Ok(MetadataRecord::RegisterBroker(expected)));
}

#[test]
fn only_naming_a_leader_starts_a_leader_epoch() {
    let mut state = state();
    state.apply(&PartitionChange { isr: Some(vec![]), elr: Some(vec![2]), ..Default::default() });
    assert_eq!((state.leader_epoch, state.partition_epoch, &state.elr[..]), (3, 5, &[2][..]));
    state.apply(&PartitionChange { leader: Some(2), ..Default::default() });
    assert_eq!((state.leader_epoch, state.partition_epoch), (4, 6));
    state.clear_elr();
    state.clear_elr();
    assert_eq!((state.leader_epoch, state.partition_epoch, state.elr), (4, 7, vec![]));
}
