//! Terraform's variables are worked out, and what only a plan could know is refused.

use highwater_settings::{Options, Reading, read};

use crate::reading::*;

fn msk_with(old: &str, new: &str) -> Result<Reading, String> {
    let text = std::fs::read_to_string(fixture("msk.tf")).unwrap();
    assert!(text.contains(old), "{old}");
    of_text("msk.tf", &text.replace(old, new))
}

#[test]
fn msk_starts_from_amazons_defaults() {
    let reading = msk_with("", "").unwrap();
    assert_settings(
        &reading,
        "replication.factor=3 min.insync.replicas=1@12 unclean.leader.election.enable=true",
    );
    assert_eq!((version(&reading).as_deref(), reading.zones.unwrap().count()), (Some("3.7"), 3));
    assert_settings(&msk_with(", aws_subnet.c.id", "").unwrap(), "replication.factor=2");
    assert_settings(&msk_with("\n", "  \n").unwrap(), "min.insync.replicas=1@12");
    let tiered = msk_with("  number_of", "  storage_mode = \"TIERED\"\n  number_of").unwrap();
    assert_settings(&tiered, "unclean.leader.election.enable=false");
}

#[test]
fn what_cannot_be_known_of_msk_is_refused() {
    for (old, new, cause) in [
        ("[aws_subnet.a.id, aws_subnet.b.id, aws_subnet.c.id]", "module.vpc.subnets", "give it with --zones"),
        ("  default = 1", "", "min.insync.replicas is the unresolved placeholder ${var.min_isr}"),
        (
            "aws_msk_configuration.ledger.arn",
            "var.arn",
            "msk.tf:22: this configuration is not in the given files",
        ),
        ("configuration_info {", "tags {", "which no cluster's configuration_info names"),
        (
            "auto.create.topics.enable = false",
            "${var.more}",
            "msk.tf:11: this template could fill in any setting",
        ),
        ("\"aws_msk_cluster\"", "\"aws_msk_serverless_cluster\"", "sets up Kafka in a way that is not read"),
        ("= var.min_isr", "= local.properties", "refers to itself"),
        ("locals {", "locals {{", "msk.tf:5: this is not valid Terraform"),
    ] {
        let error = msk_with(old, new).unwrap_err();
        assert!(error.contains(cause), "{new}: {error}");
    }
}

#[test]
fn each_provider_has_its_topics() {
    let text = std::fs::read(fixture("topics.tf")).unwrap();
    for (topic, expected) in [
        ("shop.invoices", "replication.factor=3@3 min.insync.replicas=3@3"),
        ("shop.clicks", "replication.factor=2@4 min.insync.replicas=1@12"),
        ("cloud", "replication.factor=3 min.insync.replicas=2"),
        ("hosted", "replication.factor=4@24 unclean.leader.election.enable=true@26"),
    ] {
        assert_settings(&of_files(&[("topics.tf", &text)], &for_topic(topic)).unwrap(), expected);
    }
}

#[test]
fn variables_come_from_the_whole_folder() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let main = write(
        "main.tf",
        "resource \"kafka_topic\" \"t\" {\n name = \"t\"\n replication_factor = var.replication_factor\n}",
    );
    let replicas = |paths: &[_]| {
        read(paths, &Options::default()).unwrap().configurations[0].durability.replication_factor
    };
    write("variables.tf", "variable \"replication_factor\" {\n default = 3\n}");
    let staging = write("staging.tfvars", "replication_factor = 1");
    assert_eq!(replicas(std::slice::from_ref(&main)), 3);
    write("terraform.tfvars", "replication_factor = 2");
    assert_eq!(replicas(std::slice::from_ref(&main)), 2);
    assert_eq!(replicas(&[staging, main]), 1);
}

#[test]
fn the_usual_module_is_read_and_others_are_refused() {
    let module = "module \"bus\" {\n source = \"terraform-aws-modules/msk-kafka-cluster/aws\"\n number_of_broker_nodes = 4\n \
                  configuration_server_properties = { \"unclean.leader.election.enable\" = false }\n}";
    assert_settings(
        &of_text("main.tf", module).unwrap(),
        "replication.factor=2 unclean.leader.election.enable=false@4",
    );
    let error = of_text("main.tf", "module \"bus\" {\n source = \"./modules/kafka\"\n}").unwrap_err();
    assert!(error.contains("main.tf:1: bus sets up Kafka in a way that is not read"), "{error}");
}

const TOPIC: &str = "variable \"copies\" { default = 3 }\nresource \"kafka_topic\" \"t\" {\nname = \"t\"\nreplication_factor = var.copies\n}\n";

#[test]
fn a_variable_has_the_value_that_terraform_gives_it() {
    let call = "module \"orders\" {\nsource = \"./topic\"\ncopies = 1\n}";
    let optional = TOPIC
        .replace(
            "{ default = 3 }",
            "{\ntype = map(object({ n = optional(number, 1) }))\ndefault = { a = {} }\n}",
        )
        .replace("var.copies", "try(var.copies.a.n, 3)");
    for (files, expected) in [
        (&[("main.tf", call), ("topic/main.tf", TOPIC)][..], "1"),
        (&[("main.tf", call), ("(topic/main.tf)", TOPIC)], "1"),
        (&[("a/main.tf", &TOPIC.replace('3', "1")), ("b/main.tf", TOPIC)], "1 3"),
        (&[("main.tf", TOPIC), ("envs/live.tfvars", "copies = 1")], "1"),
        (&[("main.tf", TOPIC), ("(terraform.tfvars.json)", "{\n\"copies\": 1\n}")], "1"),
        (&[("main.tf", TOPIC), ("(a.auto.tfvars)", "copies = 1"), ("terraform.tfvars", "copies = 2")], "1"),
        (&[("main.tf", &optional)], "1"),
    ] {
        assert_eq!(values_of("replication.factor", files), expected, "{files:?}");
    }
    let overridden =
        of_texts(&[("main.tf", TOPIC), ("(override.tf)", "variable \"copies\" { default = 1 }")]);
    assert!(overridden.unwrap_err().starts_with("override.tf:1: "));
    let wrapper = "module \"t\" {\nsource = \"acme/topic/bus\"\nreplication_factor = 1\n}";
    let wrapped = of_texts(&[("main.tf", call), ("topic/main.tf", wrapper)]);
    assert!(wrapped.unwrap_err().contains("replication_factor looks like"));
    let endless = [("main.tf", call), ("(topic/main.tf)", "module \"kafka\" { source = \"./\" }")];
    assert!(of_texts(&endless).unwrap_err().contains("8 deep"));
}

#[test]
fn a_dynamic_block_is_worked_out() {
    let topic = "resource \"aiven_kafka_topic\" \"t\" {\ndynamic \"config\" {\nfor_each = [2]\n\
                 content { min_insync_replicas = config.value }\n}\n}";
    assert_eq!(values_of("min.insync.replicas", &[("main.tf", topic)]), "2");
}
