"""One Kafka cluster: its clients and its topics."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource, ConfigResourceType

from stream_detector.connectors.kafka.client_settings import DEFAULTS, client_settings
from stream_detector.errors import DetectorError
from stream_detector.settings import unknown_name

_TIMEOUTS = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
_ADVICE = {
    errors.MessageSizeTooLargeError: "; raise the topic's max.message.bytes or lower -X batch.size",
    errors.FencedInstanceIdError: "; another worker has taken this group.instance.id",
    errors.TransactionalIdAuthorizationFailedError: "; allow the ids that begin with the group",
}


class ClusterError(DetectorError):
    """Kafka can't be reached, or refuses something."""


class _Complaints(logging.Handler):
    """kafka-python logs why a connection failed, and then raises a bare timeout."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        """Keep the first cause, as the last attempt is cut short, unless a login is refused."""
        for cause in record.args or ():
            if isinstance(cause, errors.SaslAuthenticationFailedError):
                self.text = str(cause)
            elif isinstance(cause, Exception) and not isinstance(cause, _TIMEOUTS):
                self.text = self.text or str(cause)


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    id: str  # changes when a topic is deleted and made again


class Cluster:
    """Connects at once, so that a wrong address or password is the first thing to fail."""

    def __init__(self, servers: str, given: Mapping[str, Any]) -> None:
        self.servers = servers
        self.settings = DEFAULTS | client_settings(given)
        self.settings["bootstrap_servers"] = servers
        complaint = _Complaints(logging.WARNING)
        logging.getLogger("kafka").addHandler(complaint)
        try:
            self.admin = self._client(KafkaAdminClient)
        except errors.KafkaError as error:
            cause = (complaint.text or "no answer") if isinstance(error, _TIMEOUTS) else error
            if "disconnected" in str(cause):  # the client drops what a broker says as it hangs up
                cause = "it hung up; check security.protocol, and any user name and password"
            raise ClusterError(f"can't connect to Kafka at {servers}: {cause}") from None
        finally:
            logging.getLogger("kafka").removeHandler(complaint)

    def close(self) -> None:
        self.admin.close()

    def _client(self, kind: Any, **fixed: Any) -> Any:
        settings = {
            key: value for key, value in self.settings.items() if key in kind.DEFAULT_CONFIG
        }
        return kind(**settings | fixed)

    def consumer(self, **fixed: Any) -> KafkaConsumer:
        safe = {"enable_auto_commit": False, "isolation_level": "read_committed"}
        return self._client(KafkaConsumer, **safe, **fixed)

    def producer(self, **fixed: Any) -> KafkaProducer:
        return self._client(KafkaProducer, enable_idempotence=True, **fixed)

    @contextlib.contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        """Turn the client's errors into one line for the user."""
        try:
            yield
        except errors.KafkaError as error:
            causes = (error, *error.args)
            advice = "".join(_ADVICE.get(type(cause), "") for cause in causes)
            raise ClusterError(f"can't {action} at {self.servers}: {error}{advice}") from None

    def id(self) -> str:
        return self.admin.describe_cluster()["cluster_id"]

    def find(self, name: str) -> Topic | None:
        [found] = self.admin.describe_topics([name])
        error = errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            return None
        if error is errors.TopicAuthorizationFailedError:
            raise ClusterError(f"this account may not use the topic {name}, if it exists")
        if error is not errors.NoError:
            raise error(name)
        return Topic(name, len(found["partitions"]), str(found.get("topic_id")))

    def require(self, name: str) -> Topic:
        if topic := self.find(name):
            return topic
        nearest = unknown_name("topic", name, self.admin.list_topics())
        raise ClusterError(f"Kafka at {self.servers}: {nearest}")

    def ensure(self, name: str, partitions: int = -1, configs: Mapping[str, Any] = {}) -> Topic:
        """The topic, created if it is missing. -1 stands for the broker's default."""
        if topic := self.find(name):
            return topic
        texts = {key: str(value) for key, value in configs.items()}
        try:
            self.admin.create_topics({name: {"num_partitions": partitions, "configs": texts}})
        except errors.TopicAlreadyExistsError:
            pass  # another worker was quicker
        except (errors.AuthorizationError, errors.PolicyViolationError):
            command = f"kafka-topics.sh --create --topic {name}"
            command += f" --partitions {partitions}" * (partitions > 0)
            command += "".join(f" --config {key}={value}" for key, value in texts.items())
            raise ClusterError(
                f"this account may not create the topic {name}; have it created: {command}"
            ) from None
        return self._await(name, 1)

    def grow(self, name: str, partitions: int) -> Topic:
        try:
            self.admin.create_partitions({name: partitions})
        except errors.InvalidPartitionsError:
            pass  # another worker was quicker
        except (errors.AuthorizationError, errors.PolicyViolationError):
            raise ClusterError(
                f"the topic {name} needs more partitions, which this account may not add; have "
                f"them added: kafka-topics.sh --alter --topic {name} --partitions {partitions}"
            ) from None
        return self._await(name, partitions)

    def _await(self, name: str, partitions: int) -> Topic:
        """Brokers learn of a change a moment after the controller has confirmed it."""
        for _ in range(600):
            if (topic := self.find(name)) and topic.partitions >= partitions:
                return topic
            time.sleep(0.05)
        raise errors.KafkaTimeoutError(f"the topic {name} did not appear")

    def configs(self, name: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, name)
        found = self.admin.describe_configs([resource], config_filter="all")["topic"][name]
        if not found:
            raise ClusterError(f"this account needs DescribeConfigs on the topic {name}")
        return {key: config["value"] for key, config in found.items()}
