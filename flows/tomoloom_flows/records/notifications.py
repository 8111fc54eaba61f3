"""Messages by mail, chat or webhook, through Apprise. Its addresses hold passwords, so no message or log shows one."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomoloom import InputError
from tomoloom.base.text import printable
from tomoloom.base.text_files import read_lines
from tomoloom.store.folder import REPORT
from tomoloom_flows.records.ledger import Ledger
from tomoloom_flows.records.record import Record

TOLD = ("fail", "review", "error")
# Plain choices.
RETRY_AFTER_S = 60
_GIVE_UP_AFTER_S = 24 * 3600
_WARN_AGAIN_AFTER_S = 24 * 3600


@dataclass
class _Message:
    title: str
    body: str
    written: float
    record: Record | None = None


@dataclass
class Recipient:
    line: int
    """In the file of addresses."""
    service: Any
    unsent: list[_Message]
    next_try: float = 0


def read_recipients(file: Path | None) -> list[Recipient]:
    """The file has an address on each line, and may have comments that start with #."""
    if file is None:
        return []
    from apprise import Apprise, AppriseAsset

    for library in ("apprise", "urllib3"):  # they log addresses
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    # Without these, a chat's message would have a picture that is fetched from the web.
    asset = AppriseAsset(app_id="tomoloom", app_desc="tomoloom", image_url_mask="", image_url_logo="")
    recipients = []
    for line, text in enumerate(read_lines(file), 1):
        address = text.strip()
        if not address or address.startswith("#"):
            continue
        service = Apprise(asset=asset)
        if not service.add(address):
            raise InputError(f"{file}, line {line}: Apprise knows no such address. One is like mailtos://USER:KEY@HOST")
        recipients.append(Recipient(line, service, []))
    if not recipients:
        raise InputError(f"{file} holds no address")
    return recipients


class Notifier:
    """Each recipient gets each message once. What could not be sent is tried again, also after a restart."""

    def __init__(self, ledger: Ledger, recipients: list[Recipient], clock: Callable[[], float] = time.time) -> None:
        self._ledger = ledger
        self._recipients = recipients
        self._clock = clock
        self._warned: dict[str, float] = {}
        for record in ledger.records:
            if record.is_untold:
                self.tell_of(record)

    def tell_of(self, record: Record) -> None:
        """For a record that has come to its end. The caller then saves it."""
        if record.status not in TOLD or not self._recipients:
            return
        record.is_untold = True
        lines = [f"Doubt ({doubt.name}): {doubt.text}" for doubt in record.findings.doubts if record.state == "done"]
        lines.append(record.reason or record.status)
        if record.state == "done":
            lines.append(f"Report: {self._ledger.out / record.folder / REPORT}")
        title = f"{record.status}: {record.title} ({record.experiment})"
        self._post(_Message(title, "\n".join(lines), self._clock(), record))

    def warn(self, subject: str, text: str) -> None:
        """Of a trouble of the service's own, at most once a day."""
        now = self._clock()
        if subject not in self._warned or now - self._warned[subject] > _WARN_AGAIN_AFTER_S:
            self._warned[subject] = now
            self._post(_Message(f"tomoloom needs attention: {subject}", text, now))

    def deliver(self) -> None:
        """Raises while a recipient cannot be reached."""
        for recipient in self._recipients:
            if self._clock() >= recipient.next_try:
                self._deliver_to(recipient)
        if lines := [str(recipient.line) for recipient in self._recipients if recipient.unsent]:
            raise OSError(f"nothing could be sent to the address on line {' or '.join(lines)} of the --notify file")

    def _post(self, message: _Message) -> None:
        for recipient in self._recipients:
            recipient.unsent.append(message)

    def _deliver_to(self, recipient: Recipient) -> None:
        while recipient.unsent:
            message = recipient.unsent.pop(0)
            title = " ".join(printable(message.title).split())  # a line break would start a mail's next header
            is_sent = recipient.service.notify(printable(message.body), title, "warning", body_format="text")
            if not is_sent and self._clock() - message.written < _GIVE_UP_AFTER_S:
                recipient.unsent.append(message)  # last, in case this very message is what they refuse
                recipient.next_try = self._clock() + RETRY_AFTER_S
                return
            is_pending = any(message in other.unsent for other in self._recipients)
            # Saving a record that the ledger has forgotten meanwhile would bring it back, with a patient's name.
            if message.record and message.record in self._ledger.records and not is_pending:
                message.record.is_untold = False
                self._ledger.save(message.record)
