"""Notifications, against a server on loopback."""

import pytest

from serving import WEBHOOK_SECRET, webhook
from tomoloom import InputError
from tomoloom_flows.records.ledger import Ledger
from tomoloom_flows.records.notifications import RETRY_AFTER_S, Notifier, read_recipients


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def tell(notifier, ledger, scan):
    record = ledger.new("line", scan, scan)
    record.state = "done"
    record.verdict = "fail"
    notifier.tell_of(record)
    ledger.save(record)


def test_one_that_is_away_gets_its_messages_later_and_the_other_gets_none_twice(tmp_path, caplog):
    now = [0]
    with webhook() as steady, webhook() as flaky:
        (tmp_path / "notify.txt").write_text(f"{steady.address}\n{flaky.address}")
        ledger = Ledger(tmp_path)
        notifier = Notifier(ledger, read_recipients(tmp_path / "notify.txt"), lambda: now[0])
        tell(notifier, ledger, "a\nBcc: x")
        flaky.status = 503
        with pytest.raises(OSError, match="the address on line 2") as trouble:
            notifier.deliver()
        assert Ledger(tmp_path).records[0].is_untold
        flaky.status = 200
        now[0] += RETRY_AFTER_S
        notifier.deliver()
    assert [message["title"] for message in steady.received] == ["fail: a Bcc: x (line)"]
    assert flaky.received == steady.received
    assert not Ledger(tmp_path).records[0].is_untold
    assert WEBHOOK_SECRET not in f"{trouble.value} {caplog.text}"


def test_what_a_killed_service_had_not_sent_goes_out_at_the_next_start(tmp_path):
    with webhook() as chat:
        (tmp_path / "notify.txt").write_text(chat.address)
        ledger = Ledger(tmp_path)
        tell(Notifier(ledger, read_recipients(tmp_path / "notify.txt")), ledger, "a")
        for _ in range(2):
            Notifier(Ledger(tmp_path), read_recipients(tmp_path / "notify.txt")).deliver()
    assert [message["title"] for message in chat.received] == ["fail: a (line)"]


def test_a_late_message_does_not_bring_a_forgotten_record_back(tmp_path):
    with webhook() as chat:
        (tmp_path / "notify.txt").write_text(chat.address)
        ledger = Ledger(tmp_path)
        notifier = Notifier(ledger, read_recipients(tmp_path / "notify.txt"))
        tell(notifier, ledger, "a")
        ledger.forget(ledger.records[0])
        notifier.deliver()
    assert Ledger(tmp_path).records == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_file_may_be_saved_by_any_editor(encoding, tmp_path):
    (tmp_path / "notify.txt").write_bytes("json://127.0.0.1/a \r\n\r\n# Åse\r\n json://127.0.0.1/b".encode(encoding))
    assert [recipient.line for recipient in read_recipients(tmp_path / "notify.txt")] == [1, 4]


def test_a_bad_address_is_refused_by_its_line_and_not_shown(tmp_path, caplog):
    (tmp_path / "notify.txt").write_text(f"# chat\njsno://lab:{WEBHOOK_SECRET}@127.0.0.1")
    with pytest.raises(InputError, match="line 2") as refusal:
        read_recipients(tmp_path / "notify.txt")
    assert WEBHOOK_SECRET not in f"{refusal.value} {caplog.text}"
