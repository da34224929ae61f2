import pytest
import urllib3

from dermpi.sync import protocol
from tests.fixtures.clinic import new_store

pytestmark = pytest.mark.isolated


def test_an_enrolled_device_checks_in(gateway, enrol, tmp_path):
    with new_store(tmp_path) as store:
        login = enrol(store)
    headers = urllib3.make_headers(basic_auth=f"{login.user}:{login.password}")
    assert urllib3.request("POST", gateway + protocol.CHECK_IN, json={}, headers=headers).status == 200
    assert urllib3.request("POST", gateway + protocol.CHECK_IN, json={}).status == 401
