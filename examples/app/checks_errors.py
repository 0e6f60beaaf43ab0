"""The mended producer. It sends a payment until that is acknowledged, so it may repeat one and loses none."""

import json
import os
import time
import uuid

from kafka import KafkaProducer  # type: ignore[import-untyped]
from kafka.errors import KafkaError  # type: ignore[import-untyped]

producer = KafkaProducer(bootstrap_servers=os.environ["KAFKA_BOOTSTRAP_SERVERS"], acks="all", request_timeout_ms=3000)
with open(os.environ["HIGHWATER_LEDGER"], "a", buffering=1) as ledger:
    payment = str(uuid.uuid4())
    while True:
        try:
            producer.send("payments", json.dumps({"id": payment}).encode()).get()
        except KafkaError as error:
            print(f"payment {payment} goes again after {error!r}", flush=True)
        else:
            ledger.write(f"{payment}\n")
            payment = str(uuid.uuid4())
        time.sleep(0.01)
