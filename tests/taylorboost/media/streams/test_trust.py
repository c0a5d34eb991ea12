"""Certificates are checked, for every connection that a stream makes."""

import datetime
import ssl

import pytest
import trustme
from helpers import refused, run
from servers import Answer, encoded, motion_jpeg, numbered, rtsp_camera, serving, sized

from taylorboost.media.sources import TRUST_VARIABLE
from taylorboost.media.video import Clip

AUTHORITY, IMAGES = trustme.CA(), numbered(0, 3)


@pytest.fixture(autouse=True)
def trust(tmp_path, monkeypatch):
    """Gives a function that trusts these bytes."""
    monkeypatch.setenv(TRUST_VARIABLE, "")

    def keep(data):
        (path := tmp_path / "trusted").write_bytes(data)
        monkeypatch.setenv(TRUST_VARIABLE, str(path))

    return keep


def certified(name="127.0.0.1", authority=AUTHORITY, **dates):
    """A server's context, and its certificate as PEM."""
    context, certificate = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        authority.issue_cert(name, **dates),
    )
    certificate.configure_cert(context)
    return context, certificate.cert_chain_pems[0].bytes()


def https_camera(images, context):
    return serving(lambda _: motion_jpeg(images), context)


@pytest.mark.parametrize("camera", [https_camera, rtsp_camera])
@pytest.mark.parametrize(
    ("name", "trusted", "is_accepted"),
    [
        ("127.0.0.1", "nothing", False),
        ("127.0.0.1", "another", False),
        ("127.0.0.1", "authority", True),
        ("camera.test", "authority", False),
        ("camera.test", "own", True),
    ],
)
def test_who_is_trusted(trust, camera, name, trusted, is_accepted):
    context, own = certified(name)
    files = {"another": certified(name)[1], "authority": AUTHORITY.cert_pem.bytes(), "own": own}
    if trusted in files:
        trust(files[trusted])
    with camera(IMAGES, context) as url:
        if is_accepted:
            assert len(list(Clip(url))) == 3
        else:
            with pytest.raises(ValueError, match=r"certificate is not trusted.*--trust"):
                list(Clip(url))


@pytest.mark.parametrize(
    "saved",
    [
        lambda pem: f"CONNECTED\n{pem}---\n".encode(),
        lambda pem: pem.replace("\n", "\r\n").encode("utf-16"),
        ssl.PEM_cert_to_DER_cert,
    ],
)
def test_a_cameras_own_certificate_may_have_expired(trust, saved):
    context, own = certified("camera.test", not_after=datetime.datetime(2010, 1, 1))
    trust(saved(own.decode()))
    with https_camera(IMAGES, context) as url:
        assert len(list(Clip(url))) == 3


@pytest.mark.parametrize("way", ["segment", "redirect"])
def test_a_trusted_server_cannot_lead_to_an_untrusted_one(trust, way):
    trust(AUTHORITY.cert_pem.bytes())
    with serving(lambda _: sized(encoded(IMAGES)), certified(authority=trustme.CA())[0]) as other:
        answers = {
            "segment": sized(f"#EXTM3U\n#EXTINF:1,\n{other}/a.ts\n#EXT-X-ENDLIST\n".encode()),
            "redirect": Answer(b"", {"Location": other}, 302),
        }
        with (
            serving(lambda _: answers[way], certified()[0]) as url,
            pytest.raises(ValueError, match=f"not trusted.*{other[8:]}"),
        ):
            list(Clip(url))


@pytest.mark.parametrize("command", [["detect"], ["multi"], ["track", "--box", "1,1,20,20"]])
def test_the_option(tmp_path, command):
    context, own = certified("camera.test")
    (path := tmp_path / "camera.pem").write_bytes(own)
    with https_camera(IMAGES, context) as url:
        assert refused(run(*command, url), "certificate is not trusted")
        assert len(run(*command, url, "--trust", path, "--format", "json").records) == 3
        path.write_text("not this")
        assert refused(run(*command, url, "--trust", path), "holds no certificate")
