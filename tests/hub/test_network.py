"""The deployed whole. The tests share one network, since starting it is most of their cost."""

import json
import shutil
import ssl
import subprocess

import pytest
import urllib3

from dermpi.sync import protocol
from dermpi.web.hub.last_resort import last_resort
from tests.fixtures.network import DEPLOYMENT, NGINX, POSTGRES, Network
from tests.hub.trial import Trial
from tests.running import until

isolated = pytest.mark.isolated
pytestmark = pytest.mark.skipif(not (NGINX and POSTGRES), reason="needs nginx and PostgreSQL")


@pytest.fixture(scope="module")
def network(tmp_path_factory, small_atlas):
    with Network(tmp_path_factory.mktemp("network"), small_atlas.path) as started:
        yield started


@pytest.fixture
def ask(network):
    with urllib3.PoolManager(ssl_context=ssl.create_default_context(cafile=network.certificate)) as pool:
        yield lambda method, path, **more: pool.request(method, network.url + path, retries=False, **more)


@isolated
def test_an_administrator_sets_up_enrols_and_revokes_from_the_command_line(network, dermpi, ask, tmp_path):
    def run(number, *arguments):
        hub = network.hubs[number]
        return dermpi("hub", *arguments, "--data", hub.data, "--json", env=hub.environment)

    (password := tmp_path / "password").write_text("four unrelated plain words\n")
    init = "init", "--administrator", "Administrator", "--password-file", password
    assert run(0, *init).exit_code == 0
    assert "has an administrator" in run(0, *init).stderr
    assert run(0, "password", "administrator", "--password-file", password).exit_code == 0
    code, device = json.loads(run(0, "code", "North").stdout)["code"], "0" * 8 + "-0000" * 4 + "0" * 8
    application = {"code": code, "device": device, "password": "x" * 32, "name": "Room 1"}
    assert ask("POST", f"/dicom-web{protocol.ENROL}", json=application).json()["clinic"] == "North"
    assert {"id": device, "revoked": None}.items() <= json.loads(run(1, "devices").stdout).items()
    assert run(1, "revoke", device).exit_code == 0
    headers = urllib3.make_headers(basic_auth=f"{device}:{'x' * 32}")
    assert {ask("GET", f"/dicom-web{protocol.HELLO}", headers=headers).status for _ in range(4)} == {403}
    assert "Stop it first" in run(0, "rebuild").stderr
    assert json.loads(run(0, "status").stdout)["left_out"] == {}
    assert json.loads(run(0, "outcomes", "--out", tmp_path / "outcomes.csv").stdout)["lesions"] == 0
    assert "do not prove" in run(0, "threshold", "--shift", 0.5).stderr
    assert run(0, "threshold", "--shift", -1).exit_code == 0
    assert json.loads(run(1, "threshold").stdout)["shift"] == -1


@isolated
def test_the_proxy_writes_no_body_and_no_query(network, ask):
    assert until(lambda: ask("GET", "/health").status == 200)
    temporary = network.folder / "nginx/temporary"
    temporary.chmod(0)  # so that a body on its way to the disk would be an error
    for body in (bytes(3_000_000), iter([bytes(1_000_000)] * 3)):
        assert ask("POST", "/dicom-web/studies", body=body).status == 401
    too_large = ask(
        "POST", "/self/?t=SECRET", headers={"Content-Length": str(40 << 20), "Connection": "close"}
    )
    assert too_large.data.decode() == last_resort()
    too_large = ask("POST", "/api/search", headers={"Content-Length": str(40 << 20), "Connection": "close"})
    assert (too_large.status, "30 MB" in too_large.json()["error"]) == (413, True)
    assert ask("GET", "/self/?t=SECRET").status == 404
    ask("GET", "/patients?q=SECRET", headers={"Referer": "https://localhost/self/?t=SECRET"})
    temporary.chmod(0o700)

    def logs():
        return "".join(each.read_text() for each in network.folder.glob("*/*log"))

    assert until(lambda: "GET /patients" in logs())  # nginx logs a request after answering it
    assert "SECRET" not in logs()


@isolated
def test_a_few_devices_lose_and_double_nothing(network, dermpi):
    Trial(network, dermpi).run(devices=4, visits=4, kills=1)


@isolated
@pytest.mark.soak
def test_fifty_devices_lose_and_double_nothing(network, dermpi):
    print(Trial(network, dermpi).run(devices=50, visits=20, kills=12))


@isolated
def test_a_hub_stops_cleanly_and_a_device_is_told_when_none_is_left(network, ask):
    for hub in network.hubs:
        assert ask("GET", f"/dicom-web{protocol.HELLO}").status == 401
        hub.process.terminate()
        assert hub.process.wait(60) == 0
    assert "No hub is answering" in ask("GET", f"/dicom-web{protocol.HELLO}").json()["error"]
    assert ask("GET", "/self/?t=SECRET").data.decode() == last_resort()
    assert not any("SECRET" in each.read_text() for each in network.folder.glob("*/*log"))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("unit", ["dermpi-hub@.service", "dermpi-archive.service"])
def test_the_units_are_confined(unit):
    command = "systemd-analyze", "security", "--offline=yes", "--threshold=20", DEPLOYMENT / unit
    checked = subprocess.run(command, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
