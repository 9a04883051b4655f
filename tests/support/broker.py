"""Real Apache Kafka, one KRaft node on loopback. `python -m tests.support.broker [PORT]`."""

import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

VERSION = "4.1.1"
POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>local</groupId><artifactId>broker</artifactId><version>1</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
<version>{VERSION}</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId>
<version>1.7.36</version></dependency></dependencies></project>"""
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
JVM = "-Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData"
USER, PASSWORD = "detector", "only-for-this-test-broker"
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stream-detector"

PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners={listeners}
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=8000000
log.index.size.max.bytes=1000000
num.network.threads=2
num.io.threads=2
"""
SECURITY = """
ssl.keystore.location={folder}/keys.p12
ssl.keystore.password={password}
ssl.keystore.type=PKCS12
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required \
user_{user}="{password}";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={modules}.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
"""


def missing_tools():
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def jars():
    folder = CACHE / f"kafka-{VERSION}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            Path(work, "pom.xml").write_text(POM)
            call("mvn", "-q", "-f", f"{work}/pom.xml", COPY_JARS, f"-DoutputDirectory={work}/jars")
            if not folder.exists():  # another test process may have been quicker
                Path(work, "jars").rename(folder)
    return folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """Runs inside `with`. `secure` adds a TLS listener, a SASL one, and access control."""

    def __init__(self, port=None, secure=False):
        self.ports = {"PLAINTEXT": port or free_port(), "CONTROLLER": free_port()}
        if secure:
            self.ports |= {"SSL": free_port(), "SASL_SSL": free_port()}
        self.servers = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        self.certificate = self.folder / "certificate.pem"
        self._properties = self.folder / "server.properties"
        self._java = ["java", *JVM.split(), "-cp", f"{jars()}/*"]
        self._process = self.admin = None

    def __enter__(self):
        try:
            self._format()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _format(self):
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        text, users = PROPERTIES, []
        if "SSL" in self.ports:
            text += SECURITY
            users = [f"--add-scram={name}=[name={USER},password={PASSWORD}]" for name in SCRAM]
            store = ["-keystore", self.folder / "keys.p12", "-storepass", PASSWORD]
            subject = ["-dname", "CN=broker", "-ext", "san=ip:127.0.0.1"]
            call("keytool", "-genkeypair", "-keyalg", "EC", *subject, *store)
            call("keytool", "-exportcert", "-rfc", "-file", self.certificate, *store)
        self._properties.write_text(
            text.format(
                controller=self.ports["CONTROLLER"],
                listeners=listeners,
                folder=self.folder,
                user=USER,
                password=PASSWORD,
                modules="org.apache.kafka.common.security",
            )
        )
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        arguments = ["format", f"--cluster-id={cluster}", "--config", self._properties, *users]
        call(*self._java, "kafka.tools.StorageTool", *arguments)

    def start(self):
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        with open(self.folder / "broker.log", "ab") as log:
            command = [*self._java, quiet, "kafka.Kafka", self._properties]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + 180
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                socket.create_connection(("127.0.0.1", self.ports["PLAINTEXT"])).close()
                self.admin = KafkaAdminClient(bootstrap_servers=self.servers)
                return
            except (OSError, KafkaError):
                time.sleep(0.2)
        raise RuntimeError(f"Kafka did not start:\n{(self.folder / 'broker.log').read_text()}")

    def stop(self):
        """Kill it, as a crash would. `start` brings it back with its data."""
        if self.admin:
            self.admin.close()
            self.admin = None
        if self._process:
            self._process.kill()
            self._process.wait()

    def url(self, topic, listener="PLAINTEXT"):
        return f"kafka://127.0.0.1:{self.ports[listener]}/{topic}"

    def topic(self, partitions=1, configs=None):
        """Create a topic, and return its name."""
        name = f"topic-{uuid.uuid4().hex[:12]}"
        spec = {"num_partitions": partitions, "configs": configs or {}}
        self.admin.create_topics({name: spec}, wait_for_metadata=True)
        return name

    def read(self, topic, isolation="read_committed"):
        """Every record that the topic holds now, by the stock consumer."""
        count = len(self.admin.describe_topics([topic])[0]["partitions"])
        partitions = [TopicPartition(topic, number) for number in range(count)]
        records = []
        with KafkaConsumer(
            bootstrap_servers=self.servers,
            isolation_level=isolation,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=50,
        ) as consumer:
            consumer.assign(partitions)
            ends = consumer.end_offsets(partitions)
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                for fetched in consumer.poll(100, max_records=100_000).values():
                    records += fetched
        return records


@pytest.fixture(scope="session")
def broker():
    if missing_tools() and os.environ.get("CI", "").lower() not in ("true", "1"):
        pytest.skip(f"real Kafka needs Java 17 and Maven; not found: {', '.join(missing_tools())}")
    with Broker(secure=True) as running:
        yield running


if __name__ == "__main__":
    if missing_tools():
        sys.exit(f"Kafka needs Java 17 and Maven; not found: {', '.join(missing_tools())}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Broker(int(sys.argv[1]) if sys.argv[1:] else 9092) as node:
            print(f"Kafka is at kafka://{node.servers}. Ctrl-C stops it and deletes its data.")
            sys.stdout.flush()
            signal.pause()
    except KeyboardInterrupt:
        pass
