"""HTTP and HTTPS. They are read here, because FFmpeg checks no certificate of an HLS segment."""

from __future__ import annotations

import contextlib
import io
import os
import ssl
import time
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

import requests
import urllib3
from requests.auth import HTTPBasicAuth, HTTPDigestAuth

from taylorboost.media.streams.trust import TIMEOUT, CheckingAdapter, refusal

SILENT = f"it has sent nothing for {TIMEOUT:.0f} seconds"

_CHUNK_BYTES = 1 << 16
_RETRY_WAIT = 0.5  # seconds between tries to go on with a file


@contextlib.contextmanager
def plain_errors(url: str) -> Iterator[None]:
    """Turns a network's error into a `ValueError` with its first cause, and without the URL."""
    try:
        yield
    except (OSError, urllib3.exceptions.HTTPError) as error:
        cause: BaseException = error
        while earlier := cause.__cause__ or cause.__context__:
            cause = earlier
        if isinstance(cause, ssl.SSLCertVerificationError):
            failed = getattr(getattr(error, "request", None), "url", url)  # after any redirect
            raise ValueError(refusal(failed, cause)) from None
        if isinstance(cause, TimeoutError):
            raise ValueError(SILENT) from None
        reason = getattr(cause, "strerror", None) or type(cause).__name__
        raise ValueError(f"the connection failed ({reason})") from None


class Client:
    """Fetches a stream's URL and those that it names. Only the first's server gets its password."""

    def __init__(self, url: str, certificates: list[bytes]) -> None:
        self._home = urlsplit(url)
        self._session = requests.Session()
        self._session.headers["Accept-Encoding"] = "identity"
        self._session.mount("https://", CheckingAdapter(certificates))
        self._login: HTTPBasicAuth | HTTPDigestAuth | None = None

    def get(self, url: str, start: int = 0, length: int | None = None) -> requests.Response:
        """A response whose body is still to be read; perhaps of only these bytes."""
        last = start + length - 1 if length else ""
        headers = {"Range": f"bytes={start}-{last}"} if start or length else {}
        response = self._send(url, headers)
        if response.status_code == 401 and self._home.username and self._is_home(response.url):
            # The password waits for the challenge, since Basic would send it in the clear.
            is_digest = "digest" in response.headers.get("WWW-Authenticate", "").lower()
            name, password = unquote(self._home.username), unquote(self._home.password or "")
            self._login = (
                HTTPDigestAuth(name, password)
                if is_digest
                else HTTPBasicAuth(name.encode(), password.encode())
            )
            response.close()
            response = self._send(response.url, headers)
        if not response.ok:
            response.close()
            raise ValueError(f"the server answers {response.status_code} {response.reason}")
        return response

    def _is_home(self, url: str) -> bool:
        parts = urlsplit(url)
        return parts.hostname == self._home.hostname and parts.scheme in (
            self._home.scheme,
            "https",
        )

    def _send(self, url: str, headers: dict[str, str]) -> requests.Response:
        parts = urlsplit(url)
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        login = self._login if self._is_home(url) else None
        with plain_errors(bare):
            return self._session.get(
                bare, headers=headers, auth=login, stream=True, timeout=TIMEOUT
            )

    def close(self) -> None:
        self._session.close()


def chunks_of(response: requests.Response) -> Iterator[bytes]:
    """A body's bytes as soon as they come, where `iter_content` would wait for a full chunk."""
    with response, plain_errors(response.url):
        while chunk := response.raw.read1(_CHUNK_BYTES, decode_content=True):
            yield chunk


class Body:
    """Chunks of bytes, as a file that PyAV reads.

    An error cannot pass through FFmpeg, and Ctrl-C would be lost there. So the file just ends,
    and `check` raises the error afterwards.
    """

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, io.BytesIO()
        self._error: BaseException | None = None

    def read(self, size: int) -> bytes:
        try:
            return b"" if self._error else self._read(size)
        except BaseException as error:
            self._error = error
            return b""

    def _read(self, size: int) -> bytes:
        if not (data := self._chunk.read(size)):
            self._chunk = io.BytesIO(next(self._chunks, b""))
        return data or self._chunk.read(size)

    def check(self) -> None:
        if self._error:
            raise self._error


class RemoteFile(Body):
    """A body of known size, which can seek, and which goes on where its download broke.

    Args:
        chunks: The download that has begun.
        patience: For how many seconds to try again.
    """

    def __init__(
        self, chunks: Iterator[bytes], client: Client, url: str, size: int, patience: float
    ) -> None:
        super().__init__(chunks)
        self._client, self._url, self._size, self._patience = client, url, size, patience
        self._wanted = 0  # the place in the file from which to read
        self._reached: int | None = 0  # that of the download; None if it has broken

    def tell(self) -> int:
        return self._wanted

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._wanted = offset + (0, self._wanted, self._size)[whence]
        return self._wanted

    def _read(self, size: int) -> bytes:
        began = time.monotonic()
        while self._wanted < self._size:
            try:
                return self._read_wanted(size)
            except ValueError:
                if time.monotonic() - began >= self._patience:
                    raise
                self._reached = None
                time.sleep(_RETRY_WAIT)
        return b""

    def _read_wanted(self, size: int) -> bytes:
        if self._reached is None or not 0 <= self._wanted - self._reached <= _CHUNK_BYTES:
            response = self._client.get(self._url, self._wanted)
            self._chunks, self._chunk = chunks_of(response), io.BytesIO()
            self._reached = self._wanted if response.status_code == 206 else 0
        while True:
            surplus = self._wanted - self._reached  # from a server that ignores ranges
            if not (data := super()._read(surplus or size)):
                raise ValueError("it ends before its stated length")
            self._reached += len(data)
            if not surplus:
                self._wanted = self._reached
                return data
