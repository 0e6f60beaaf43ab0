"""Loses payments: it takes each for done once `send` has queued it, and never looks at the outcome."""

import json
import os
import time
import uuid

from kafka import KafkaProducer  # type: ignore[import-untyped]

producer = KafkaProducer(bootstrap_servers=os.environ["KAFKA_BOOTSTRAP_SERVERS"], acks="all", request_timeout_ms=3000)
with open(os.environ["HIGHWATER_LEDGER"], "a", buffering=1) as ledger:
    while True:
        payment = str(uuid.uuid4())
        producer.send("payments", json.dumps({"id": payment}).encode())
        ledger.write(f"{payment}\n")
        time.sleep(0.01)
