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
