import datetime
import socket
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.broker import Address, BrokerConfig, parse_url
from pulsegate.gateway.protocol.connection import Connection
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until


def self_signed(folder, name):
    """A certificate for localhost that is its own authority, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, cert_file, key_file = serialization.Encoding.PEM, folder / f"{name}.crt", folder / f"{name}.key"
    cert_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return cert_file, key_file


def failure(config):
    with Connection(config, "test") as connection:
        wait_until(lambda: connection.problem or connection.connected.is_set())
        return connection.problem, connection.refused


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("mqtt://localhost", Address("localhost", 1883, False, None)),
        (" MQTTS://Bed%201@Broker.example/ ", Address("broker.example", 8883, True, "Bed 1")),
        ("mqtt://[::1]:1884", Address("::1", 1884, False, None)),
    ],
)
def test_urls(url, address):
    assert parse_url(url) == address


@pytest.mark.parametrize(
    "url",
    [
        "",
        "localhost:1883",
        "http://a",
        "mqtt://",
        "mqtt://a:b",
        "mqtt://a:0",
        "mqtt://a:70000",
        "mqtt://a/b",
        "mqtt://[::1",
        "mqtt://a b",
        "mqtt://a..b",
    ],
)
def test_bad_urls_get_an_example(url):
    with pytest.raises(InputError, match=r"bad broker URL .* Write it like"):
        parse_url(url)


@pytest.mark.parametrize("url", ["mqtts://me:hunter2@host", "me:hunter2@host", "ftp://me:hunter2/@host:x"])
def test_a_password_in_a_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="password_file") as refusal:
        parse_url(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("host", ["192.0.2.1", "broker.example", "localhost.example", "127.0.0.1.example"])
def test_plain_text_leaves_the_machine_only_when_asked_for(host):
    with pytest.raises(InputError, match="unencrypted"):
        BrokerConfig(url=f"mqtt://{host}")
    assert BrokerConfig(url=f"mqtt://{host}", allow_plaintext=True).address.host == host


@pytest.mark.parametrize("key", ["password_file", "ca_file", "cert_file"])
def test_a_missing_secret_is_named_before_connecting(tmp_path, key):
    with pytest.raises(InputError, match=f"{key} .*absent"):
        Connection(BrokerConfig(url="mqtts://me@localhost", **{key: tmp_path / "absent"}), "test")


def test_tls_checks_the_broker_and_shows_a_client_certificate(tmp_path):
    (broker_cert, broker_key), (cert, key) = self_signed(tmp_path, "broker"), self_signed(tmp_path, "bed-1")
    settings = f"certfile {broker_cert}\nkeyfile {broker_key}\ncafile {cert}\nrequire_certificate true\n"
    with Mosquitto(tmp_path, settings + "use_identity_as_username true") as broker:
        url, identity = f"mqtts://localhost:{broker.port}", {"cert_file": cert, "key_file": key}
        with Subscriber(BrokerConfig(url=url, ca_file=broker_cert, **identity)) as heard:
            for number in range(50):  # Several packets to a TLS record, and several records to a packet.
                heard.connection.publish("pulsegate/x", b'{"n": %d, "p": "%s"}' % (number, b"." * number**3))
            assert len(heard.wait_for("x", n=49)["p"]) == 49**3

        problem, refused = failure(BrokerConfig(url=url, **identity))
        assert "certificate verify failed" in problem and refused
        problem, refused = failure(BrokerConfig(url=f"mqtts://127.0.0.1:{broker.port}", ca_file=broker_cert))
        assert "mismatch" in problem and refused
        assert failure(BrokerConfig(url=url, ca_file=broker_cert))[0]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_password_comes_from_a_file_and_stays_out_of_the_log(tmp_path, caplog, protocol):
    passwords, secret = tmp_path / "passwords", tmp_path / "secret"
    broker = Mosquitto(tmp_path, f"password_file {passwords}")
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "bed-1", "hunter2"], check=True)
    config = BrokerConfig(url=broker.url, username="bed-1", password_file=secret, protocol=protocol)
    caplog.set_level("DEBUG")
    with broker:
        secret.write_bytes(b"hunter2\r\n")
        assert failure(config) == (None, False)
        secret.write_bytes(b"hunter3")
        assert failure(config) == ("it answered 'Not authorized'", True)
    assert "Not authorized" in caplog.text
    assert "hunter" not in caplog.text


def test_a_broker_that_turns_down_version_5_gets_3_1_1():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        with Connection(
            BrokerConfig(url=f"mqtt://127.0.0.1:{server.getsockname()[1]}"), "test"
        ) as connection:
            for version, return_code in ((5, 1), (4, 0)):
                with server.accept()[0] as peer:
                    assert b"MQTT" + bytes([version]) in peer.recv(1024)
                    peer.sendall(bytes([0x20, 2, 0, return_code]))
                    if return_code == 0:
                        assert connection.connected.wait(60)
