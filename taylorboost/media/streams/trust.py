"""Which certificates are trusted: the public authorities', and those in the file of `--trust`.

A camera's own certificate seldom names the camera's address, and has often expired. So a server
that shows exactly a certificate of that file is trusted, whatever the name and the dates.
"""

from __future__ import annotations

import hashlib
import os
import re
import socket
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from taylorboost.media.sources import TRUST_VARIABLE
from taylorboost.storage.files import require_file
from taylorboost.storage.tables import read_text

TIMEOUT = 10.0  # seconds for which a server may stay silent
TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443, "tls": 443}  # by a URL's scheme

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.S)
_DER_START = b"\x30\x82"  # a sequence of over 255 bytes


def own_certificates() -> list[bytes]:
    """Those of the user's file, as DER."""
    if not (path := os.environ.get(TRUST_VARIABLE)):
        return []
    with require_file(path).open("rb") as file:
        start = file.read(1 << 16)
    blocks = [] if start.startswith(_DER_START) else _PEM.findall(read_text(path))
    try:
        certificates = [ssl.PEM_cert_to_DER_cert(block) for block in blocks] or [start]
        _camera_context().load_verify_locations(cadata=b"".join(certificates))
    except (ValueError, ssl.SSLError):
        raise ValueError(f"{path}: holds no certificate to trust, as PEM or DER") from None
    return certificates


def refusal(url: str, error: ssl.SSLCertVerificationError) -> str:
    """Why a certificate was refused, and what the user can do."""
    host, port = _address(url)
    return (
        f"its certificate is not trusted ({error.verify_message}); if it is the camera's own, "
        f"save it with `openssl s_client -connect {host}:{port} </dev/null >camera.pem` "
        "and add --trust camera.pem"
    )


def _address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    try:
        return parts.hostname or "", parts.port or TLS_PORTS[parts.scheme]
    except ValueError:  # whose text would show a part of the password
        raise ValueError("its port is no number; in a password, write / as %2F") from None


def _camera_context() -> ssl.SSLContext:
    """Checks nothing by itself, and takes the older ciphers and keys that cameras have."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_ciphers("DEFAULT:@SECLEVEL=1")
    return context


def _public_context(own: list[bytes]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if own:
        context.load_verify_locations(cadata=b"".join(own))
    return context


def _shown_by(url: str, context: ssl.SSLContext, as_der: bool = True) -> Any:
    """The certificate of a server, after a handshake and nothing more."""
    host, port = _address(url)
    with (
        socket.create_connection((host, port), TIMEOUT) as plain,
        context.wrap_socket(plain, server_hostname=host) as secured,
    ):
        return secured.getpeercert(as_der)


class CheckingAdapter(HTTPAdapter):
    """Makes a `requests` session check every server in this way, also after a redirect."""

    def __init__(self, own: list[bytes]) -> None:
        super().__init__()
        self._own = own
        self._checks: dict[tuple[str, int], dict[str, Any]] = {}

    def _check_of(self, url: str) -> dict[str, Any]:
        """urllib3's options for this server."""
        if (address := _address(url)) not in self._checks:
            if self._own and (shown := _shown_by(url, _camera_context())) in self._own:
                self._checks[address] = {
                    "ssl_context": _camera_context(),
                    "assert_fingerprint": hashlib.sha256(shown).hexdigest(),
                }
            else:
                self._checks[address] = {"ssl_context": _public_context(self._own)}
        return self._checks[address]

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, options = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, options | self._check_of(request.url)

    def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
        if "assert_fingerprint" in self._check_of(request.url):
            options["verify"] = False  # urllib3 compares the whole certificate instead
        return super().send(request, *arguments, **options)


def ffmpeg_check(url: str, own: list[bytes], ca_file: Path) -> dict[str, str]:
    """FFmpeg's options that check a server which it reads by itself, such as one of RTSPS.

    FFmpeg gives no cause for a refusal, so a handshake of ours comes first. The certificates
    that vouch for the server are written to `ca_file`.
    """
    options, context = {"tls_verify": "1", "ca_file": str(ca_file)}, _public_context(own)
    context.load_verify_locations(requests.certs.where())  # type: ignore[attr-defined]
    is_own = bool(own) and _shown_by(url, _camera_context()) in own
    if is_own:
        context.check_hostname = False
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    shown = _shown_by(url, context, as_der=False)
    if is_own:  # FFmpeg insists on a name, so it is given the certificate's own
        common = [each for part in shown["subject"] for each in part if each[0] == "commonName"]
        names = [name for _, name in (*shown.get("subjectAltName", ()), *common)]
        options["verifyhost"] = next(iter(names), "")
    ca_file.write_text("".join(map(ssl.DER_cert_to_PEM_cert, own + context.get_ca_certs(True))))
    return options
