import os
import ssl

import certifi
import pytest

from tests.delivery.services import message, unpaced
from watcher.config.trust import trust, users_environment
from watcher.errors import UsageError
from watcher.notify.channels import SendFailed


@pytest.mark.parametrize("as_der", [False, True])
def test_a_private_authority_is_trusted_only_while_it_is_set(
    authority, tls_service, tmp_path, as_der
):
    ca_file, pem = tmp_path / "ca", authority.file.read_text()
    ca_file.write_bytes(ssl.PEM_cert_to_DER_cert(pem) if as_der else pem.encode("utf-16"))
    channel, before = unpaced(f"jsons://127.0.0.1:{tls_service.server_port}"), dict(os.environ)
    trust(ca_file, tmp_path)
    channel.send(message())
    assert users_environment() == before
    trust(None, tmp_path)
    with pytest.raises(SendFailed, match=r"certificate verify failed.*set ca_file"):
        channel.send(message())


def test_the_public_authorities_stay_trusted(authority, tmp_path):
    trust(authority.file, tmp_path)
    public = ssl.create_default_context(cafile=certifi.where()).get_ca_certs(binary_form=True)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        ours = ssl.create_default_context(cafile=os.environ[name]).get_ca_certs(binary_form=True)
        assert set(ours) > set(public)


@pytest.mark.parametrize("content", [None, b"", b"no certificate"])
def test_a_file_without_a_certificate_is_refused_by_name(tmp_path, content):
    ca_file = tmp_path / "ca.pem"
    if content is not None:
        ca_file.write_bytes(content)
    with pytest.raises(UsageError, match=r"ca_file: .*ca\.pem"):
        trust(ca_file, tmp_path)


def test_one_setting_reaches_channels_and_the_heartbeat(
    platform, authority, tls_service, configure, watcher, home
):
    (home / "ca.pem").write_bytes(authority.file.read_bytes())
    server = f"127.0.0.1:{tls_service.server_port}"
    configure(
        f'ca_file = "ca.pem"\nheartbeat_url = "https://{server}/ping"\n'
        f'[[channels]]\nname = "hook"\nurl = "jsons://{server}/hook"'
    )
    assert watcher("test-notify").code == watcher("run", "--once").code == 0
    assert [request.path for request in tls_service.taken] == ["/hook", "/ping"]


def test_the_same_setting_reaches_a_source(
    platform, authority, tls_service, configure, watcher, monkeypatch
):
    monkeypatch.setenv("CASTFORM_PLATFORM_URL", f"https://127.0.0.1:{tls_service.server_port}")
    watcher("run", "--once")
    assert tls_service.attempts == []
    configure(f'ca_file = "{authority.file}"')
    watcher("run", "--once")
    assert tls_service.attempts


def test_a_bad_file_is_named_with_the_other_mistakes(configure, watcher):
    configure('ca_file = "none.pem"\ntimezone = "Mars"')
    result = watcher("list")
    assert result.code == 2
    assert "ca_file: cannot read" in result.err
    assert "timezone" in result.err
