"""A driver that lets Highwater run its `log` workload on kafka-python. docs/clients.md describes the lines.

highwater run --client 'command:python3 examples/client/kafka_python_driver.py'
"""

import logging
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_from_bytes, unquote_to_bytes

import kafka  # type: ignore[import-untyped]

UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")
SHARED_NUMBERS = [
    "request.timeout.ms",
    "metadata.max.age.ms",
    "reconnect.backoff.ms",
    "reconnect.backoff.max.ms",
    "retry.backoff.ms",
]

Settings = dict[str, str]
Orders = queue.SimpleQueue[list[bytes]]
output = threading.Lock()


def report(*fields: object) -> None:
    encoded = (field if isinstance(field, bytes) else str(field).encode() for field in fields)
    with output:
        print("\t".join(quote_from_bytes(field, UNESCAPED) for field in encoded), flush=True)


def options(settings: Settings, *numbers: str) -> dict[str, Any]:
    """The settings that this library has, under its own names."""
    known = {key.replace(".", "_"): int(settings[key]) for key in [*SHARED_NUMBERS, *numbers]}
    return {"bootstrap_servers": settings["bootstrap.servers"], "client_id": settings["client.id"], **known}


def produce(client: str, settings: Settings, orders: Orders) -> None:
    # It never sends a record again, so there is no `trouble` to report.
    producer = kafka.KafkaProducer(
        **options(settings, "linger.ms", "max.block.ms"),
        acks=-1 if settings["acks"] == "all" else int(settings["acks"]),
        retries=0,
        max_in_flight_requests_per_connection=1,
    )

    def send(value: bytes, topic: bytes, partition: bytes, key: bytes, payload: bytes) -> None:
        try:
            outcome = producer.send(topic.decode(), payload, key or None, partition=int(partition))
        except kafka.errors.KafkaError as error:
            return report("failed", client, value, type(error).__name__)
        outcome.add_callback(lambda stored: report("sent", client, value, stored.offset, ""))
        outcome.add_errback(lambda error: report("failed", client, value, type(error).__name__))

    for order in iter(orders.get, []):
        send(*order)
    producer.close(timeout=0)


def consume(client: str, positions: str, settings: Settings, orders: Orders) -> None:
    consumer = kafka.KafkaConsumer(**options(settings, "fetch.max.wait.ms"), auto_offset_reset="earliest")
    starts = [position.split(":") for position in positions.split(",")]
    consumer.assign([kafka.TopicPartition(topic, int(index)) for topic, index, _ in starts])
    for topic, index, offset in starts:
        consumer.seek(kafka.TopicPartition(topic, int(index)), max(int(offset), 0))
    while orders.empty():
        try:
            batches = consumer.poll(timeout_ms=250)
        except kafka.errors.KafkaError as error:
            report("trouble", client, repr(error))
            continue
        for record in (record for batch in batches.values() for record in batch):
            report("record", client, record.topic, record.partition, record.offset, "", "", record.value)
    consumer.close()


def start(work: Callable[..., None], client: str, arguments: list[str], settings: list[bytes]) -> Orders:
    """Each client has a thread, so that none waits for another."""
    orders: Orders = queue.SimpleQueue()

    def run() -> None:
        while True:
            try:
                return work(client, *arguments, dict(pair.decode().split("=", 1) for pair in settings), orders)
            except (kafka.errors.NoBrokersAvailable, kafka.errors.UnrecognizedBrokerVersion) as error:
                report("trouble", client, repr(error))
            except (kafka.errors.KafkaError, AssertionError, ValueError) as error:
                return report("refused", client, repr(error))

    threading.Thread(target=run, daemon=True).start()
    return orders


def main() -> None:
    logging.basicConfig(level=logging.WARNING)
    report("hello", 1, f"kafka-python {kafka.__version__}", "")
    clients: dict[bytes, Orders] = {}
    for line in sys.stdin:
        verb, client, *fields = (unquote_to_bytes(field) for field in line.rstrip("\n").split("\t"))
        if verb == b"producer":
            clients[client] = start(produce, client.decode(), [], fields)
        elif verb == b"consumer":
            clients[client] = start(consume, client.decode(), [fields[0].decode()], fields[1:])
        elif verb == b"send":
            clients[client].put(fields)
        elif verb == b"crash":
            clients.pop(client).put([])
        else:
            report("refused", client, f"this driver does not know {verb.decode()}")
    # The producers would otherwise wait to flush.
    os._exit(0)


main()
