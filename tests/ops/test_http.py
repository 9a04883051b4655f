from http.client import HTTPConnection

import pytest

from stream_detector.errors import SettingsError
from stream_detector.service.http import Response, Server

ROUTES = {"/echo": lambda query: Response(query.get("key", "-").encode())}


def ask(server, path, method="GET", **headers):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_only_known_paths_and_reads_are_answered(capfd):
    with Server("0", ROUTES) as server:
        assert server.url == f"http://127.0.0.1:{server.port}"
        assert ask(server, "/echo?key=pump%203") == (200, "pump 3")
        assert ask(server, "/echo", "HEAD") == (200, "")
        assert ask(server, "/") == (404, "Not found. Try: /echo\n")
        assert ask(server, "/echo", "POST")[0] == 501
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("127.0.0.1", 200), ("[::1]:1", 200), ("site.example", 403), ("[", 403)],
)
def test_a_private_server_answers_only_to_loopback_names(host, status):
    with Server("127.0.0.1:0", ROUTES, private=True) as server:
        assert ask(server, "/echo", Host=host)[0] == status


@pytest.mark.parametrize("address", ["localhost", "localhost:70000", "http://localhost:80", ""])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(SettingsError, match="HOST:PORT"):
        Server(address, ROUTES)


def test_a_port_is_refused_while_taken_and_free_after_close():
    with Server("0", ROUTES) as server:
        ask(server, "/echo")
        with pytest.raises(SettingsError, match=f"{server.port}: Address already in use"):
            Server(str(server.port), ROUTES)
    Server(str(server.port), ROUTES).close()
