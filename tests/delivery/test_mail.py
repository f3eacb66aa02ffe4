import socket
from contextlib import closing
from urllib.parse import quote

import pytest
from aiosmtpd.smtp import AuthResult

from tests.delivery.services import alert, message, unpaced
from tests.support import Mailbox
from watcher.config.trust import trust
from watcher.errors import UsageError
from watcher.model import Kind
from watcher.notify.channels import SendFailed

ADDRESSES = "from=watcher@example.test&to=me@example.test"


@pytest.fixture(scope="module")
def box():
    """Notes each password, and refuses the user "app" as Gmail would."""

    def authenticate(server, session, envelope, mechanism, login):
        box.password = login.password.decode()
        refusal = f"534 5.7.9 Application-specific password required, not {box.password}"
        if login.login == b"app":
            return AuthResult(success=False, handled=False, message=refusal)
        return AuthResult(success=True)

    with closing(Mailbox(authenticator=authenticate, auth_require_tls=False)) as box:
        yield box


def in_login(box, password, user="me"):
    return f"mailto://{user}:{password}@127.0.0.1:{box.port}?{ADDRESSES}"


def in_option(box, password):
    return f"mailto://127.0.0.1:{box.port}?user=me&pass={password}&{ADDRESSES}"


@pytest.mark.parametrize("password", ["pa;ss", "pa:ss", ":p::s:", "pa&ss", "100%", "p%ss", "p+s=s"])
def test_a_password_in_the_login_is_sent_whole(box, password):
    unpaced(in_login(box, password)).send(message())
    assert box.password == password


@pytest.mark.parametrize("place", [in_login, in_option])
def test_an_encoded_password_is_decoded_once(box, place):
    password = " p;a:s&s%41%40@/#? "
    unpaced(place(box, quote(password, safe=""))).send(message())
    assert box.password == password


@pytest.mark.parametrize(
    ("place", "password", "advice"),
    [
        (in_login, "pa%41ss", "% as %25"),
        (in_login, "pa%e9ss", "% as %25"),
        (in_login, "5%%40", "% as %25"),
        (in_login, "pé", "ASCII"),
        (in_option, "pa;ss", "; as %3B"),
        (in_option, "pa&ss=1", "& as %26"),
        (in_option, "pass&", "& as %26"),
        (in_option, "pa%00ss", "% as %25"),
    ],
)
def test_a_password_that_could_be_read_two_ways_is_refused(box, place, password, advice):
    with pytest.raises(UsageError, match=advice):
        unpaced(place(box, password))


@pytest.mark.parametrize("password", ["hunter2;x", "abcd"])
def test_a_refused_login_gives_the_servers_reason_without_the_password(box, password):
    with pytest.raises(SendFailed) as failure:
        unpaced(in_login(box, password, user="app")).send(message())
    said = "5.7.9 Application-specific password required, not [hidden]"
    assert str(failure.value) == f"the mail was refused (534); the server said: {said}"


def test_a_refused_copy_does_not_fail_the_mail(mailbox):
    caveat = unpaced(f"{mailbox.url}&cc=gone@example.test").send(message())
    assert caveat.endswith("(550); the server said: No such user")
    assert len(mailbox.received) == 1


def test_mail_about_one_run_forms_a_thread(mailbox):
    for one in (alert(1, Kind.EVAL_PEAK, "a"), alert(2, name="b"), alert(3, name="a")):
        unpaced(mailbox.url).send(message(one))
    first, other, second = (mail["References"] for mail in mailbox.received)
    assert first == second == mailbox.received[0]["In-Reply-To"] != other


def test_port_465_speaks_tls_from_the_start(authority, tmp_path):
    try:
        socket.create_server(("127.0.0.1", 465)).close()
    except OSError:
        pytest.skip("cannot listen on port 465")
    trust(authority.file, tmp_path)
    with closing(Mailbox(465, ssl_context=authority.server)) as box:
        for scheme in ("mailto", "mailtos"):
            unpaced(f"{scheme}://127.0.0.1:465?{ADDRESSES}").send(message())
    assert len(box.received) == 2
