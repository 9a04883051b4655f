"""What people run today: a river model per key in a consumer loop. Events per CPU second."""

import collections
import json
import tempfile
import time

from kafka import KafkaConsumer, KafkaProducer
from river import anomaly, preprocessing


class Scorer:
    """Its clock starts at the first event, so that a peer pays for no start-up."""

    def __init__(self) -> None:
        self.models: dict = collections.defaultdict(
            lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
        )
        self.count, self.started, self.ended = 0, 0.0, 0.0

    def is_anomaly(self, event: dict) -> bool:
        self.started = self.started or time.process_time()
        model = self.models[event["key"]]
        features = {name: value for name, value in event.items() if name.startswith("x")}
        score = model.score_one(features)
        model.learn_one(features)
        self.count += 1
        if self.count % 1000 == 0:
            self.ended = time.process_time()
        return score > 0.99

    def rate(self) -> float:
        return self.count // 1000 * 1000 / (self.ended - self.started)


def plain_consumer(servers: str, source: str, sink: str, events: int) -> float:
    """At least once only, which is less work than ours does."""
    scorer = Scorer()
    settings = {"group_id": f"{sink}-plain", "auto_offset_reset": "earliest"}
    with (
        KafkaConsumer(source, bootstrap_servers=servers, **settings) as consumer,
        KafkaProducer(bootstrap_servers=servers, linger_ms=50) as producer,
    ):
        while scorer.count < events:
            for messages in consumer.poll(100).values():
                for message in messages:
                    if scorer.is_anomaly(json.loads(message.value)):
                        producer.send(sink, message.value, message.key)
    return scorer.rate()


def quix_streams(servers: str, source: str, sink: str, events: int) -> float:
    """Exactly once, but with the models in memory and not in its state store."""
    from quixstreams import Application

    scorer = Scorer()
    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            broker_address=servers,
            consumer_group=f"{sink}-quix",
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            state_dir=folder,
            loglevel="ERROR",
        )
        frame = app.dataframe(app.topic(source))
        frame.filter(scorer.is_anomaly).to_topic(app.topic(sink))
        app.run(timeout=3, collect=False)
    assert scorer.count == events
    return scorer.rate()
