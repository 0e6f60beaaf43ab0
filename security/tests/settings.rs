//! Java's and librdkafka's ways to say the same thing.

use std::collections::BTreeMap;
use std::path::Path;

use highwater_security::{Security, Sources};

fn security(lines: &[(&str, &str)], token_command: Option<&str>) -> anyhow::Result<Security> {
    let lines = [("security.protocol", "SASL_PLAINTEXT")].iter().chain(lines);
    let properties: BTreeMap<_, _> =
        lines.map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    let environment = &|name: &str| (name == "PASSWORD").then(|| "a \"b\";c".to_owned());
    Security::new(&Sources { properties: &properties, folder: Path::new(""), token_command, environment })
}

#[test]
fn a_password_arrives_whole_however_it_is_written() {
    for (key, value, password) in [
        ("sasl.jaas.config", r#"M required username=u password="a \"b\";c";"#, "a \"b\";c"),
        ("sasl.jaas.config", r#"M required password='a "b";c' username="u""#, "a \"b\";c"),
        ("sasl.jaas.config", r#"M required username="u" password="${env:PASSWORD}";"#, "a \"b\";c"),
        ("sasl.password", "${PASSWORD}", "a \"b\";c"),
        ("sasl.password", "x${not a name}$", "x${not a name}$"),
    ] {
        let security =
            security(&[("sasl.mechanism", "plain"), ("sasl.username", "u"), (key, value)], None).unwrap();
        assert_eq!(security.librdkafka_settings(true)["sasl.password"], password);
        assert_eq!(security.scrub(&format!("bad: {password}.")), "bad: [redacted].");
    }
}

#[test]
fn a_secret_that_holds_another_is_scrubbed_whole() {
    let lines = [
        ("sasl.mechanism", "OAUTHBEARER"),
        ("sasl.oauthbearer.token.endpoint.url", "https://never-asked.invalid"),
        ("sasl.jaas.config", "M required clientId=c clientSecret=s3cret ssl.truststore.password=s3cret-too;"),
    ];
    assert_eq!(security(&lines, None).unwrap().scrub("s3cret-too, s3cret"), "[redacted], [redacted]");
}

#[test]
fn a_token_is_kept_until_half_its_life_is_over() {
    let tokens = |life| {
        let command = format!(r#"printf '{{"access_token":"token-%s","expires_in":{life}}}' $$"#);
        security(&[], Some(&command)).unwrap().tokens().unwrap()
    };
    let lasting = tokens(3600);
    assert_eq!(lasting.current().unwrap().value, lasting.current().unwrap().value);

    let brief = tokens(2);
    let first = brief.current().unwrap();
    while brief.current().unwrap().value == first.value {
        assert!(first.expires.elapsed().ok().is_none_or(|late| late.as_secs() < 60), "it is never renewed");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

#[test]
fn a_token_command_that_fails_is_not_quoted() {
    for (command, expected) in [
        ("echo s3cret; echo s3cret >&2; exit 4", "exit status: 4"),
        ("echo 'error: s3cret'", "neither a bare token nor JSON"),
        ("true s3cret", "neither a bare token nor JSON"),
        (r#"echo '{"access_token":"s3cret","expires_in":0}'"#, "already expired"),
    ] {
        let error =
            security(&[], Some(command)).unwrap().tokens().unwrap().current().err().unwrap().to_string();
        assert!(error.contains(expected) && !error.contains("s3cret"), "{error}");
    }
}
