"""Writes the lines of stdin to one partition with kafka-python, reads them back, and prints each with its offset.

With an argument, it reads as a member of that group, and commits.
"""

import itertools
import os
import sys

from kafka import KafkaConsumer, KafkaProducer, TopicPartition  # type: ignore[import-untyped]

PARTITION = TopicPartition("python", 1)
TIMEOUT_SECONDS = 60


def produce(servers: list[str], values: list[bytes]) -> None:
    producer = KafkaProducer(bootstrap_servers=servers, acks="all")
    deliveries = [producer.send(PARTITION.topic, value, partition=PARTITION.partition) for value in values]
    for delivery in deliveries:
        delivery.get(TIMEOUT_SECONDS)
    producer.close()


def consume(servers: list[str], count: int, group: str | None) -> None:
    consumer = KafkaConsumer(
        bootstrap_servers=servers,
        group_id=group,
        auto_offset_reset="earliest",
        consumer_timeout_ms=TIMEOUT_SECONDS * 1000,
    )
    if group:
        consumer.subscribe([PARTITION.topic])
    else:
        consumer.assign([PARTITION])
    for record in itertools.islice(consumer, count):
        print(record.offset, record.value.decode())
    consumer.close()


def main() -> None:
    servers = os.environ["KAFKA_BOOTSTRAP_SERVERS"].split(",")
    values = sys.stdin.buffer.read().splitlines()
    produce(servers, values)
    consume(servers, len(values), next(iter(sys.argv[1:]), None))


if __name__ == "__main__":
    main()
