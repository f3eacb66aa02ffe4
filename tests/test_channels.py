import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from aiosmtpd.smtp import AuthResult

from tests.support import FALL, RISE, SLACK_URL, Mailbox, record_evals
from watcher.config import ChannelSettings
from watcher.errors import UsageError
from watcher.model import Alert, Kind, Notice, Severity
from watcher.notify.channels import SendFailed, open_channel
from watcher.notify.messages import Composer, Message, Section
from watcher.secrets import mask
from watcher.setup.first_config import MailServer

HOSTILE = "<!channel> <@U1> <b>x</b> [bold]y[/bold] \x1b[31mred\x1b]0;title\x07\nnext \ud800"
HOSTILE += "z" * 10_000
HELLO = Message("Hello <!here>", (Section(lines=("<!channel> & you",)),), Severity.CRITICAL)


def channel(url, **settings):
    return open_channel(ChannelSettings(name="c", url=url, **settings))


def fail_with_hostile_text(platform, rig, url, name=HOSTILE, **settings):
    rig.restart(channels=[{"name": "c", "url": url} | settings])
    run = platform.launch(name)
    rig.poll()
    run.log("error", HOSTILE)
    run.status = "failed"
    rig.poll()
    return f"{platform.url}/train/{run.id}"


def test_remote_text_is_inert_in_slack_while_our_mentions_are_live(platform, rig, slack):
    link = fail_with_hostile_text(platform, rig, SLACK_URL, mention=["U012AB3CD", "@here"])
    [payload] = slack.received
    assert payload["text"].startswith("<@U012AB3CD> <!here> FAILED &lt;!channel&gt; &lt;@U1&gt;")
    sent = json.dumps(payload)
    assert sent.count("<") == 2
    assert link in sent
    assert "\\u001b" not in sent
    assert len(sent) < 1500


def test_only_critical_alerts_mention_people(slack):
    for message in (replace(HELLO, severity=Severity.WARNING), replace(HELLO, is_good_news=True)):
        channel(SLACK_URL, mention=["here"]).send(message)
    assert "<" not in str(slack.received)


def test_a_name_that_slack_would_not_notify_is_refused():
    with pytest.raises(UsageError, match="member ids"):
        channel(SLACK_URL, mention=["@oncall"])


def test_a_slack_workflow_gets_its_title_escaped_too(slack):
    channel("https://hooks.slack.com/workflows/T0AAAAAAA/A0BBBBBBB/12345/abcdefgh").send(HELLO)
    assert slack.received == [{"text": "Hello &lt;!here&gt;\n&lt;!channel&gt; &amp; you"}]


def test_remote_text_is_inert_in_both_parts_of_a_mail(platform, rig, mailbox):
    link = fail_with_hostile_text(platform, rig, mailbox.url)
    [mail] = mailbox.received
    plain, page = (mail.get_body([kind]).get_content() for kind in ("plain", "html"))
    assert mail["Subject"].startswith("FAILED <!channel> <@U1> <b>x</b>")
    assert "Last error: <!channel> <@U1> <b>x</b> [bold]y[/bold] red next" in plain
    assert link in plain.split()
    assert "<b>" not in page
    assert f'href="{link}"' in page


def test_remote_text_is_inert_in_the_terminal(platform, rig, watcher, capsys):
    fail_with_hostile_text(platform, rig, "terminal://", name=f"[bold]y[/bold] {HOSTILE}")
    [run_id], alert = platform.runs, capsys.readouterr().out
    commands = [["list"], ["alerts"], ["status", run_id], ["digest"]]
    for shown in [alert, *(watcher(*command).out for command in commands)]:
        assert "[bold]y[/bold]" in shown
        assert "\x1b" not in shown
        assert "z" * 300 not in shown


@pytest.mark.charts
def test_a_mail_shows_its_chart_inline(platform, rig, mailbox):
    rig.restart(channels=[{"name": "mail", "url": mailbox.url}])
    record_evals(platform.launch("$a$ \\frac", 200), RISE + FALL)
    rig.poll()
    mail = mailbox.received[-1]
    [image] = (part for part in mail.walk() if part.get_content_type() == "image/png")
    assert f"cid:{image['Content-ID'].strip('<>')}" in mail.get_body(["html"]).get_content()


def test_a_mail_password_arrives_whole_whatever_is_in_it():
    logins = []

    def authenticate(server, session, envelope, mechanism, login):
        logins.append((login.login.decode(), login.password.decode()))
        return AuthResult(success=True)

    with closing(Mailbox(authenticator=authenticate, auth_require_tls=False)) as box:
        user, password = "me@example.test", "p@ss/w#rd?&=: +%41"
        channel(MailServer("127.0.0.1", box.port, user, None, user, password).url).send(HELLO)
    assert logins == [(user, password)]
    assert mask(f"login with {password} failed") == "login with [hidden] failed"


@pytest.mark.parametrize("password", ["pa@ss", "pa/ss", "pa#ss", "pa?ss"])
def test_an_unencoded_mail_password_is_refused_rather_than_sent_astray(password):
    with pytest.raises(UsageError, match="%40"):
        channel(f"mailtos://me:{password}@smtp.example.test?to=me@example.test")


def test_a_failure_names_its_cause_and_not_the_url(webhook):
    sender = channel(webhook.url)
    webhook.gate.clear()
    with pytest.raises(SendFailed, match="no answer"):
        sender.send(HELLO, timeout=0.1)
    webhook.close()
    with pytest.raises(SendFailed, match="refused") as failure:
        sender.send(HELLO)
    assert "Pr1vate" not in str(failure.value)


def test_loopback_is_not_sent_through_a_proxy(webhook, second_webhook, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", second_webhook.http)
    channel(webhook.url).send(HELLO)
    assert (len(webhook.received), second_webhook.attempts) == (1, [])


def test_the_next_step_names_a_config_that_it_would_not_find_alone():
    alert = Alert(1, 0, Severity.INFO, Notice(Kind.COMPLETE, "t", (), "watcher report a"))
    message = Composer(config=Path("/my files/w.toml")).compose([alert], now=0)
    assert "Next: watcher report a --config '/my files/w.toml'" in message.body


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("key sk_live_" + "a1" * 12, "key [hidden]"),
        ("HF hf_" + "Ab" * 17 + ".", "HF [hidden]."),
        ("Authorization: Bearer abc.def-ghi123", "Authorization: Bearer [hidden]"),
        ("{'api_key': 'abcdefgh1234'}", "{'api_key': '[hidden]'}"),
        ("OPENAI_KEY=abcdefgh12 --api-key abcdefgh12", "OPENAI_KEY=[hidden] --api-key [hidden]"),
        ("Incorrect API key provided: abcdefgh12", "Incorrect API key provided: [hidden]"),
        ("sk-proj-abcDEF123456xyz", "[hidden]"),
        ("sk-baseline-lr3e5", None),
        ("sk_learn_baseline sk_baseline sk-learn-RandomForest-lr1e-4-seed42", None),
        ("max_token=4096-lr1e-4 token=512_bs32_kl0.01 sort_key=length-v2", None),
        ("sk_abcdefghijkl sk_test_abcdefgh sk_9f8e7d6c5b", "[hidden] [hidden] [hidden]"),
        ("sk_550e8400-e29b-41d4-a716-446655440000", "[hidden]"),
        ("max_token=aB3xK9pQ7z token=1234-aB3xK9pQ", "max_token=[hidden] token=[hidden]"),
        ("password=correct-horse auth_token=my-own-words", "password=[hidden] auth_token=[hidden]"),
        ("admin_token=some-words", "admin_token=[hidden]"),
        ("postgres://app:hunter22@db/x", "postgres://app:[hidden]@db/x"),
        ("task_reward_function max_tokens=123456789 pad_token=<|endoftext|>", None),
    ],
)
def test_tokens_in_logs_are_masked_and_other_words_are_not(line, masked):
    assert mask(line) == (masked or line)
