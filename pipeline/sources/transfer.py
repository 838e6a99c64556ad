"""One file over HTTP, into a draft that grows from where the last try, or the last run, stopped."""

import json
import re
from dataclasses import asdict, dataclass
from http import HTTPStatus
from pathlib import Path

import requests
import tenacity
import urllib3

from ...storage.errors import ResourceError
from ...storage.location import Location
from ..options import show_size
from ..runtime import progress

TIMEOUT_SECONDS = 60  # of silence from the server, not for the whole file
CHUNK_BYTES = 1 << 20
PAUSE_SECONDS = 1  # before the next try. It doubles with each try that gains nothing
TRIES_AT_FIRST = 3  # with nothing received, the address is probably wrong
TRIES_WITHOUT_GAIN = 7  # about a minute of pauses
CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")
FAILURES = (requests.RequestException, urllib3.exceptions.HTTPError)
PASSING_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class Unfinished(requests.RequestException):
    """The server answered without error, and the draft is still not the whole file."""


@dataclass(frozen=True)
class Version:
    """What the server says of the file, so that bytes of two versions are never joined."""

    size: int | None = None
    validator: str | None = None


def _validator(response: requests.Response) -> str | None:
    etag = response.headers.get("ETag", "")
    return etag if etag and not etag.startswith("W/") else response.headers.get("Last-Modified")


def _start_and_version(response: requests.Response) -> tuple[int | None, Version]:
    """Where in the file an answer starts, or None if that is not known."""
    if response.status_code == HTTPStatus.OK:
        if response.headers.get("Content-Encoding", "identity") != "identity":
            return 0, Version()  # its ranges would count compressed bytes, so it cannot be continued
        length = response.headers.get("Content-Length", "")
        return 0, Version(int(length) if length.isdigit() else None, _validator(response))
    span = CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
    return (int(span[1]), Version(int(span[2]), _validator(response))) if span else (None, Version())


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in PASSING_STATUSES
    return isinstance(error, FAILURES) and not isinstance(error, ValueError)  # a malformed address is both


class Transfer:
    """The download of `url` into `folder`, for a caller who has that folder to itself."""

    def __init__(self, url: str, folder: Path, name: str) -> None:
        self.url = url
        self.name = name
        self.draft = folder / f".{name}.part"
        self._notes = Location.of(folder / f".{name}.version")
        self._version = Version()
        if self._notes.is_file() and self.draft.is_file():
            self._version = Version(**json.loads(self._notes.read()))
        self._furthest = self.received
        self._idle_tries = 0

    @property
    def received(self) -> int:
        return self.draft.stat().st_size if self.draft.is_file() else 0

    def discard(self) -> None:
        self._notes.delete()
        self.draft.unlink(missing_ok=True)
        self._version = Version()

    def run(self) -> None:
        """Complete the draft. It raises one of `FAILURES` once several tries in a row have gained nothing."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            after=self._count,
            stop=lambda _: self._idle_tries >= (TRIES_WITHOUT_GAIN if self._furthest else TRIES_AT_FIRST),
            wait=lambda _: PAUSE_SECONDS * (2**self._idle_tries // 2),
            before_sleep=self._announce,
            reraise=True,
        )
        retrying(self._try)

    def _count(self, state: tenacity.RetryCallState) -> None:
        self._idle_tries = 0 if self.received > self._furthest else self._idle_tries + 1
        self._furthest = max(self._furthest, self.received)

    def _announce(self, state: tenacity.RetryCallState) -> None:
        progress.log.warning(f"The download of {self.name} stopped at {show_size(self.received)}. Trying again.")

    def _try(self) -> None:
        if self.received == self._version.size:
            return
        headers = {"Accept-Encoding": "identity"}
        if self.received:
            headers["Range"] = f"bytes={self.received}-"
            if self._version.validator:
                headers["If-Range"] = self._version.validator
        with requests.get(self.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if response.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                response.raise_for_status()
            self._accept(*_start_and_version(response))
            self._append(response)
        if self._version.size not in (None, self.received):
            raise Unfinished(f"the server sent {self.received:,} of {self._version.size:,} bytes")

    def _accept(self, start: int | None, version: Version) -> None:
        """Make the draft end where the answer starts, and check that the rest will fit."""
        if start == 0:
            if self.received:
                progress.log.warning(f"{self.name} has changed, or its server cannot resume. Starting again.")
            self.discard()
        elif start != self.received or not self._is_same(version):
            self.discard()
            raise Unfinished("the file changed on the server")
        self._version = version
        missing = (version.size or 0) - self.received
        free = self._notes.free_bytes()
        if missing > free:
            raise ResourceError(
                f"Downloading {self.url} needs {show_size(missing)} of disk at {self.draft.parent}, which has "
                f"{show_size(free)} free. Free some, or set INFOMLP_DATA to a folder on another disk."
            )
        self._notes.write(json.dumps(asdict(version)).encode(), durable=True)

    def _is_same(self, version: Version) -> bool:
        """An answer that did not give its size can be continued only on its validator's word."""
        known = self._version
        if known.size is None:
            return known.validator is not None and known.validator == version.validator
        return known == version

    def _append(self, response: requests.Response) -> None:
        size = self._version.size
        received = self.received
        of_size = f" of {show_size(size)}" if size else ""
        missing = size - received if size else None
        with progress.stage(f"Downloading {self.name}", missing or 1) as stage, self.draft.open("ab") as draft:
            # `read1` hands over what has arrived, so a cut loses none of it.
            while chunk := response.raw.read1(CHUNK_BYTES, decode_content=True):
                draft.write(chunk)
                received += len(chunk)
                stage.note = f"({show_size(received)}{of_size})"
                stage.advance(len(chunk) if missing else 0)
