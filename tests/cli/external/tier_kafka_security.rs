//! Real Kafka behind TLS, SASL and ACLs. One cluster serves every case, since it takes long to start.

use std::process::Command;

use super::inventory::Inventory;
use super::own_kafka::OwnKafka;
use super::provider::{self, Provider, SHORT_LIFE_SECONDS, TOKEN_HEADER};
use super::{SECRET, assert_nowhere, assert_refused, certificates, command};
use crate::harness::{Run, Running, succeed};

const SECRETS: [&str; 3] = [SECRET, TOKEN_HEADER, "PRIVATE KEY"];
const TLS: &str = "security.protocol=SSL\nssl.ca.location=broker.crt\n";
const SASL: &str =
    "security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location=broker.crt\n";
const MODULES: &str = "org.apache.kafka.common.security";

#[test]
#[ignore = "needs Java and Maven"]
fn a_secured_cluster_takes_each_login_and_names_each_refusal() {
    let kafka = start_secured();
    let inventory = Inventory::of(kafka.address("OPEN"));
    inventory.create_topic("orders", 1, 2, &[]);
    let before = inventory.contents();
    for case in [each_login_passes, tokens_are_renewed, each_refusal_is_named, the_listed_acls_suffice] {
        case(&kafka);
        inventory.assert_holds(&before);
    }
}

fn start_secured() -> OwnKafka {
    let mut kafka = OwnKafka::prepare();
    certificates::write(kafka.folder());
    let settings = format!(
        r#"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:ANONYMOUS;User:CN=client;User:admin
        connections.max.reauth.ms=3600000
        ssl.keystore.location=broker.p12
        ssl.keystore.password={SECRET}
        ssl.truststore.type=PEM
        ssl.truststore.location=client.crt
        listener.name.mutual.ssl.client.auth=required
        sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
        listener.name.sasl.plain.sasl.jaas.config={MODULES}.plain.PlainLoginModule required user_admin="{SECRET}" user_limited="{SECRET}";
        listener.name.sasl.scram-sha-256.sasl.jaas.config={MODULES}.scram.ScramLoginModule required;
        listener.name.sasl.scram-sha-512.sasl.jaas.config={MODULES}.scram.ScramLoginModule required;
        listener.name.sasl.oauthbearer.sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";"#
    );
    let users = [256, 512].map(|bits| format!("--add-scram=SCRAM-SHA-{bits}=[name=admin,password={SECRET}]"));
    kafka.start(
        2,
        &[("TLS", "SSL"), ("MUTUAL", "SSL"), ("SASL", "SASL_SSL"), ("ASTRAY", "PLAINTEXT")],
        &settings,
        &users,
    );
    kafka
}

/// The client file lies beside the stores that it names.
fn with_file(kafka: &OwnKafka, listener: &str, file: &str, flags: &str) -> Command {
    let path = kafka.folder().join("client.properties");
    std::fs::write(&path, file).unwrap();
    let mut run = command("run", kafka.address(listener), flags);
    run.arg("--client-properties").arg(path).env("KAFKA_PASSWORD", SECRET);
    run
}

fn run(command: &mut Command) -> Run {
    let run = Running::spawn(command).finish();
    assert_nowhere(&run, &SECRETS);
    run
}

#[track_caller]
fn assert_passed(run: &Run) {
    run.assert_verdict("pass");
    let history = run.read("history.jsonl");
    assert!(
        run.count("consumed") > 0 && history.contains("\"high-watermarks\""),
        "the probes did not get in"
    );
    assert!(run.path("report.html").is_file());
}

fn login(mechanism: &str, user: &str, password: &str) -> String {
    format!(
        "{SASL}sasl.mechanism={mechanism}\nsasl.jaas.config=Module required \\\n  username=\"{user}\" password=\"{password}\";\n"
    )
}

fn stores(kind: &str) -> String {
    format!(
        "security.protocol=SSL\nssl.truststore.location=trust.{kind}\nssl.truststore.password={SECRET}\n\
         ssl.keystore.location=client.{kind}\nssl.keystore.password={SECRET}\n"
    )
}

fn oidc(provider: &Provider, secret: &str) -> String {
    format!(
        "{SASL}sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=http://{}/token\n\
         sasl.jaas.config=Module required clientId=admin clientSecret=\"{secret}\";\n",
        provider.address
    )
}

fn each_login_passes(kafka: &OwnKafka) {
    let librdkafka = "security.protocol=sasl_ssl\nssl.ca.location=broker.crt\nsasl.mechanisms=SCRAM-SHA-512\n\
                      sasl.username=admin\nsasl.password=${KAFKA_PASSWORD}\n";
    let pem = format!(
        "{TLS}ssl.certificate.location=client.crt\nssl.key.location=client.key\nssl.key.password={SECRET}\n"
    );
    for (listener, file, flags) in [
        ("OPEN", String::new(), ""),
        ("TLS", TLS.to_owned(), ""),
        ("MUTUAL", stores("jks") + &format!("ssl.key.password=key-{SECRET}\n"), ""),
        ("MUTUAL", stores("p12"), ""),
        ("MUTUAL", pem, ""),
        ("SASL", login("PLAIN", "admin", SECRET), ""),
        (
            "SASL",
            login("SCRAM-SHA-256", "admin", "${env:KAFKA_PASSWORD}"),
            "--time 2s --faults request,partition --seed 1",
        ),
        ("SASL", librdkafka.to_owned(), "--time 8s --workload group"),
    ] {
        let flags = if flags.is_empty() { "--time 2s" } else { flags };
        assert_passed(&run(&mut with_file(kafka, listener, &file, flags)));
    }
}

fn tokens_are_renewed(kafka: &OwnKafka) {
    let provider = Provider::start();
    let flags = format!("--time {}s --acks all", 3 * SHORT_LIFE_SECONDS);
    let outlived = run(&mut with_file(kafka, "SASL", &oidc(&provider, SECRET), &flags));
    assert_passed(&outlived);
    assert!(provider.issued() > 3);
    assert_eq!(outlived.count("acknowledged"), outlived.count("sent"));
    assert_eq!(outlived.count("outages"), 0);

    let mut commanded = with_file(kafka, "SASL", SASL, "--time 2s");
    commanded
        .arg("--token-command")
        .arg(format!("echo {SECRET} >&2; echo \"$TOKEN\""))
        .env("TOKEN", provider::token(3600));
    assert_passed(&run(&mut commanded));
}

fn each_refusal_is_named(kafka: &OwnKafka) {
    let wrong = format!("wrong-{SECRET}");
    let stranger = format!("{TLS}ssl.keystore.location=broker.p12\nssl.keystore.password={SECRET}\n");
    for (listener, file, cause) in [
        ("ASTRAY", String::new(), "check its advertised.listeners"),
        ("TLS", TLS.replace("broker.crt", "client.crt"), "its certificate is not trusted"),
        ("TLS", String::new(), "security.protocol"),
        ("OPEN", TLS.to_owned(), "does this listener use TLS"),
        ("MUTUAL", TLS.to_owned(), "client certificate"),
        ("MUTUAL", stranger, "certificate"),
        ("SASL", TLS.to_owned(), "SASL"),
        ("SASL", login("PLAIN", "admin", &wrong), "it refused the PLAIN credentials"),
        ("SASL", login("SCRAM-SHA-512", "admin", &wrong), "it refused the SCRAM-SHA-512 credentials"),
        ("SASL", oidc(&Provider::start(), &wrong), "401 Unauthorized (invalid_client)"),
        ("SASL", login("PLAIN", "limited", SECRET), "an ACL is missing"),
    ] {
        assert_refused(&run(&mut with_file(kafka, listener, &file, "")), &[cause, kafka.address(listener)]);
    }
}

fn the_listed_acls_suffice(kafka: &OwnKafka) {
    let limited = |flags: &str| {
        with_file(kafka, "SASL", &login("PLAIN", "limited", SECRET), &format!("--time 8s {flags}"))
    };
    let grant = |line: &str| {
        let mut acls = kafka.distribution.tool("org.apache.kafka.tools.AclCommand");
        acls.args([
            "--bootstrap-server",
            kafka.address("OPEN"),
            "--add",
            "--allow-principal",
            "User:limited",
        ]);
        succeed(acls.args(line.split_whitespace()));
    };
    let plan = succeed(&mut limited("--workload exactly-once --dry-run"));
    let line = |flag: &str| plan.lines().find(|line| line.trim_start().starts_with(flag)).unwrap();

    grant(line("--topic"));
    let without_optional = run(&mut limited(""));
    assert_passed(&without_optional);
    assert!(without_optional.result["not_checked"].to_string().contains("DescribeConfigs on the cluster"));
    assert!(
        without_optional.read("history.jsonl").contains("\"log-ends\""),
        "topic ACLs do not show log ends"
    );
    assert_refused(
        &run(&mut limited("--workload exactly-once")),
        &["Read on group highwater-*", "Write on transactional-id highwater-*"],
    );
    assert_refused(&run(&mut limited("--topic orders")), &["Write on topic orders"]);

    ["--group", "--transactional-id", "--cluster"].map(line).into_iter().for_each(grant);
    assert_passed(&run(&mut limited("--workload exactly-once")));
}
