//! The workloads' own settings under the Java client's names, which every driver takes.

use highwater_interfaces::ClientSettings;

const FOR_EVER: u64 = i32::MAX as u64;

/// Each of librdkafka's names with the settings that do its job, if any does.
const RENAMED: &[(&str, &[&str])] = &[
    ("enable.auto.offset.store", &[]),
    ("fetch.error.backoff.ms", &[]),
    ("fetch.queue.backoff.ms", &[]),
    ("fetch.wait.max.ms", &["fetch.max.wait.ms"]),
    ("message.timeout.ms", &["delivery.timeout.ms", "max.block.ms"]),
    (
        "socket.connection.setup.timeout.ms",
        &["socket.connection.setup.timeout.ms", "socket.connection.setup.timeout.max.ms"],
    ),
    ("socket.nagle.disable", &[]),
    ("socket.timeout.ms", &["request.timeout.ms", "default.api.timeout.ms"]),
    ("topic.metadata.refresh.fast.interval.ms", &[]),
    ("topic.metadata.refresh.interval.ms", &["metadata.max.age.ms"]),
];

/// The user's settings are under Java's names already, and win.
pub fn translate(own: &ClientSettings, user: &ClientSettings) -> ClientSettings {
    let mut settings = ClientSettings::new();
    for (key, value) in own {
        let Some((_, names)) = RENAMED.iter().find(|(name, _)| name == key) else {
            settings.insert(key.clone(), value.clone());
            continue;
        };
        let value = if value == "0" { FOR_EVER.to_string() } else { value.clone() };
        for name in *names {
            settings.entry((*name).to_owned()).or_insert(value.clone());
        }
    }
    settings.extend(user.clone());
    // The client refuses a delivery timeout that leaves no room for one request.
    let millis = |key: &str| settings.get(key).and_then(|value| value.parse::<u64>().ok()).unwrap_or(0);
    let least = millis("request.timeout.ms").saturating_add(millis("linger.ms")).min(FOR_EVER);
    if (1..least).contains(&millis("delivery.timeout.ms")) && !user.contains_key("delivery.timeout.ms") {
        settings.insert("delivery.timeout.ms".to_owned(), least.to_string());
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(text: &str) -> ClientSettings {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    #[test]
    fn a_producer_keeps_its_own_request_timeout_and_never_gives_up() {
        let own = settings("request.timeout.ms=80 socket.timeout.ms=2400 message.timeout.ms=0");
        let java = translate(&own, &settings(""));
        assert_eq!((&*java["request.timeout.ms"], &*java["delivery.timeout.ms"]), ("80", "2147483647"));
    }

    #[test]
    fn the_delivery_timeout_makes_room_for_the_users_request_timeout() {
        let java = translate(
            &settings("message.timeout.ms=2600 linger.ms=5"),
            &settings("request.timeout.ms=30000"),
        );
        assert_eq!(java["delivery.timeout.ms"], "30005");
    }
}
