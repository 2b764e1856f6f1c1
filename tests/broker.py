"""A real Apache Kafka broker in KRaft mode, on loopback.

    python tests/broker.py --port 9092

runs one in the foreground until Ctrl-C. The first use has Maven fetch Kafka's jars into the
user's cache folder. Topics live in a temporary folder and go when the broker does.
"""

import argparse
import base64
import contextlib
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

import platformdirs

# Later ones can lose a commit when the only broker crashes; see "Exactly once" in docs/kafka.md.
KAFKA = "4.2.2"
LOG4J = "2.25.5"
USER, PASSWORD = "alice", "correct-horse-battery"

_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>stream-clf</groupId><artifactId>broker</artifactId><version>0</version>
<dependencies>{}</dependencies></project>"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)
_JARS = [
    ("org.apache.kafka", "kafka_2.13", KAFKA),
    ("org.apache.logging.log4j", "log4j-core", LOG4J),
    ("org.apache.logging.log4j", "log4j-slf4j-impl", LOG4J),
]
STORE_PASSWORD = "throwaway"
_HEARTBEAT_SECONDS = 1
_ports_given = set()


def missing_tools():
    """Why no broker can run here, or None."""
    missing = [tool for tool in ("java", "keytool", "mvn") if not shutil.which(tool)]
    return f"a Kafka broker needs Java 17 and Maven; not found: {missing}" if missing else None


def jars():
    """The folder of Kafka's jars, fetched on first use."""
    folder = platformdirs.user_cache_path("stream-clf-tests", ensure_exists=True) / f"kafka-{KAFKA}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            dependencies = "".join(_DEPENDENCY.format(*jar) for jar in _JARS)
            Path(scratch, "pom.xml").write_text(_POM.format(dependencies))
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            _run(["mvn", "-B", "-q", *goal, "-DoutputDirectory=jars"], cwd=scratch)
            with contextlib.suppress(OSError):  # Another run may have got there first.
                Path(scratch, "jars").rename(folder)
    return folder


def free_port():
    """Never the same one twice, as an earlier one may not be in use yet."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


class Broker:
    """`address` is plain. With `secure`, `secure_address` wants TLS and a SASL login, and
    `mutual_address` wants clients to show the broker's own certificate, whose key is in `keys`.
    """

    def __init__(self, port=None, secure=False, quick_start=True):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.secure_address = f"127.0.0.1:{free_port()}" if secure else None
        self.mutual_address = f"127.0.0.1:{free_port()}" if secure else None
        self.quick_start = quick_start
        self.process = None

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            self.folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
            self.certificate, self.keys = self.folder / "certificate.pem", self.folder / "keys.p12"
            undo.callback(self.kill)
            self._format()
            self.start()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def start(self):
        log = self.folder / "broker.log"
        with log.open("w") as output:
            command = [*self._java(), "kafka.Kafka", self.folder / "server.properties"]
            self.process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + 240
        while "Kafka Server started" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the broker did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.2)

    def kill(self):
        """Stop as in a crash. `start` brings it back with its topics."""
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextlib.contextmanager
    def frozen(self):
        """An outage in which connections stay open and nothing answers."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(self.process.pid, os.WUNTRACED)  # Its threads run on for a moment.
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)
        self._wait_until_listed()

    def _wait_until_listed(self):
        """On waking, the controller may fence the broker for the heartbeats that it missed."""
        from confluent_kafka import KafkaException, admin

        time.sleep(_HEARTBEAT_SECONDS)
        config = {"bootstrap.servers": self.address, "log_level": 0}
        for _ in range(60):
            with contextlib.suppress(KafkaException), admin.AdminClient(config) as client:
                if client.list_topics(timeout=1).brokers:
                    return
            time.sleep(0.5)
        raise RuntimeError("the broker did not come back")

    def _java(self):
        quick = ["-XX:TieredStopAtLevel=1"] if self.quick_start else []
        logging = f"-Dlog4j2.configurationFile={self.folder / 'log4j2.properties'}"
        return ["java", "-Xmx512m", "-XX:+UseSerialGC", *quick, logging, "-cp", jars() / "*"]

    def _format(self):
        logging = {
            "appender.out.type": "Console",
            "appender.out.name": "out",
            "rootLogger.level": "warn",
            "rootLogger.appenderRef.out.ref": "out",
            "logger.started.name": "kafka.server.KafkaRaftServer",
            "logger.started.level": "info",
        }
        for name, values in {"log4j2": logging, "server": self._settings()}.items():
            lines = (f"{key}={value}\n" for key, value in values.items())
            (self.folder / f"{name}.properties").write_text("".join(lines))
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        tool = [*self._java(), "kafka.tools.StorageTool", "format", "--standalone"]
        login = f"--add-scram=SCRAM-SHA-512=[name={USER},password={PASSWORD}]"
        _run([*tool, f"--cluster-id={cluster}", login, "-c", self.folder / "server.properties"])

    def _settings(self):
        controller = f"127.0.0.1:{free_port()}"
        listeners = f"PLAINTEXT://{self.address},CONTROLLER://{controller}"
        if self.secure_address:
            listeners += f",SASL_SSL://{self.secure_address},SSL://{self.mutual_address}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": listeners,
            "advertised.listeners": listeners,
            "controller.quorum.bootstrap.servers": controller,
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": (
                "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL"
            ),
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.cleaner.backoff.ms": 1000,
            "log.index.size.max.bytes": 1 << 20,
            # A restarted broker waits for its former self's session to run out.
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 1000 * _HEARTBEAT_SECONDS,
            **(self._security() if self.secure_address else {}),
        }

    def _security(self):
        store = self.keys
        keytool = ["keytool", "-keystore", store, "-storepass", STORE_PASSWORD, "-alias", "broker"]
        name = ["-dname", "CN=broker", "-ext", "SAN=ip:127.0.0.1"]
        _run([*keytool, "-genkeypair", "-keyalg", "EC", *name])
        _run([*keytool, "-exportcert", "-rfc", "-file", self.certificate])
        module = "org.apache.kafka.common.security"
        return {
            "ssl.keystore.location": store,
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.password": STORE_PASSWORD,
            "listener.name.ssl.ssl.client.auth": "required",
            "listener.name.ssl.ssl.truststore.type": "PEM",
            "listener.name.ssl.ssl.truststore.location": self.certificate,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{module}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                f"{module}.scram.ScramLoginModule required;"
            ),
        }


def _run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")


def main():
    parser = argparse.ArgumentParser(description="Run a throwaway Kafka broker on loopback.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--secure", action="store_true", help="also listen with TLS and SASL")
    options = parser.parse_args()
    if reason := missing_tools():
        sys.exit(reason)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Broker(options.port, options.secure) as broker:
        print(f"Kafka {KAFKA} is listening on {broker.address}; Ctrl-C stops it", flush=True)
        if options.secure:
            print(f"TLS: {broker.secure_address}, {broker.certificate}, {USER}", flush=True)
        broker.process.wait()


if __name__ == "__main__":
    main()
