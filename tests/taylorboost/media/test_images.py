"""Pictures as cameras and other programs write them."""

import struct

import cv2
import numpy as np
import PIL.Image
import PIL.ImageCms
import pillow_heif
import pytest
from helpers import (
    FACES,
    SHARED,
    best_overlaps,
    difference,
    needs_data,
    refused,
    run,
    texture,
)

from taylorboost.media.images import (
    as_image,
    image_size,
    read_image,
    read_pages,
    read_reduced,
    write_image,
)
from taylorboost.media.video import Clip
from taylorboost.storage.files import VIDEO_SUFFIXES, files_in

PICTURE = texture(64, 96, grain=24)
TURNS = PIL.Image.Transpose
STORED_AS = [None, TURNS.FLIP_LEFT_RIGHT, TURNS.ROTATE_180, TURNS.FLIP_TOP_BOTTOM]
STORED_AS += [TURNS.TRANSPOSE, TURNS.ROTATE_90, TURNS.TRANSVERSE, TURNS.ROTATE_270]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(tmp_path, suffix, orientation):
    pillow_heif.register_heif_opener()
    picture = PIL.Image.fromarray(PICTURE[..., ::-1])
    exif = PIL.Image.Exif()
    path = tmp_path / f"a.{suffix}"
    exif[0x0112], turn = orientation, STORED_AS[orientation - 1]
    (picture if turn is None else picture.transpose(turn)).save(
        path, exif=exif.tobytes(), quality=95 if suffix != "tif" else None
    )
    assert image_size(path) == (96, 64)
    assert difference(read_image(path), PICTURE) < 6


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "png"), ("P", "gif"), ("RGBA", "png"), ("LA", "png"), ("CMYK", "jpg")],
)
def test_colour_modes(faces, photo, tmp_path, mode, suffix):
    picture = PIL.Image.fromarray(photo[..., ::-1])
    (picture.quantize() if mode == "P" else picture.convert(mode)).save(
        path := tmp_path / f"a.{suffix}"
    )
    assert best_overlaps(FACES, faces.detect(path).boxes).min() > 0.75


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("is_grey", [True, False])
@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (4, 0), (2, 30_000)])
def test_sixteen_bits_in_any_range(tmp_path, suffix, is_grey, gain, offset):
    picture = cv2.normalize(PICTURE[..., 0] if is_grey else PICTURE, None, 0, 255, cv2.NORM_MINMAX)
    cv2.imwrite(str(path := tmp_path / f"a.{suffix}"), picture.astype(np.uint16) * gain + offset)
    assert difference(read_image(path), np.atleast_3d(picture)) < 0.6


def test_clear_pixels_are_white(tmp_path):
    PIL.Image.new("RGBA", (4, 4), (10, 200, 30, 0)).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png") == 255).all()


def test_the_jpeg_decoder_shrinks(tmp_path):
    write_image(path := tmp_path / "a.jpg", texture(401, 603))
    image, reduction, size = read_reduced(path, 5)
    assert (image.shape, reduction, size) == ((101, 151, 3), 4, (603, 401))


@needs_data
def test_the_sample_files():
    sizes = {
        "Portrait": (1200, 1800),
        "hopper": (128, 128),
        "16bit": (64, 64),
        "pil_sample": (100, 100),
    }
    sizes |= {"pil123p": (162, 150), "zPug": (64, 64)}
    for start, size in sizes.items():
        first, *others = map(read_image, sorted((SHARED / "formats").glob(f"{start}*")))
        assert first.shape[1::-1] == size
        assert first.std() > 10
        assert all(difference(first, other) < 12 for other in others)
    clips = [list(Clip(path)) for path in files_in(SHARED / "formats", VIDEO_SUFFIXES)]
    assert [(len(c), *c[0].image.shape[1::-1]) for c in clips] == [
        (74, 1280, 720),
        (3, 320, 568),
        (3, 568, 320),
    ]


def exif_with(orientation, *other_tags):
    tags = [*other_tags, struct.pack("<HHII", 0x0112, 3, 1, orientation)]
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + b"".join(tags) + bytes(4)


UPRIGHT = PIL.Image.fromarray(PICTURE[..., ::-1])
SIDEWAYS = UPRIGHT.transpose(TURNS.ROTATE_90)


def test_an_uncompressed_grey_tiff_that_is_turned(tmp_path):
    SIDEWAYS.convert("L").save(tmp_path / "a.tif", exif=exif_with(6))
    assert (read_image(tmp_path / "a.tif")[..., 0] == UPRIGHT.convert("L")).all()


def test_a_malformed_tag_does_not_hide_the_orientation(tmp_path):
    text_for_a_number = struct.pack("<HHI4s", 0x0102, 2, 4, b"abc\0")
    SIDEWAYS.save(tmp_path / "a.jpg", exif=exif_with(6, text_for_a_number), quality=95)
    UPRIGHT.save(tmp_path / "b.png", exif=b"Exif\0\0nonsense")
    assert difference(read_image(tmp_path / "a.jpg"), PICTURE) < 6
    assert difference(as_image(PIL.Image.open(tmp_path / "a.jpg")), PICTURE) < 6
    assert difference(read_image(tmp_path / "b.png"), PICTURE) == 0


@pytest.mark.parametrize("suffix", ["jpg", "webp", "tif"])
def test_an_orientation_in_xmp_alone_turns_nothing(tmp_path, suffix):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    options = {"tiffinfo": {700: xmp}} if suffix == "tif" else {"xmp": xmp, "quality": 95}
    UPRIGHT.save(path := tmp_path / f"a.{suffix}", **options)
    assert image_size(path) == (96, 64)
    assert difference(read_image(path), PICTURE) < 6


def test_a_heic_that_only_exif_turns(tmp_path):
    pillow_heif.register_heif_opener()
    SIDEWAYS.save(path := tmp_path / "a.HIF", exif=exif_with(1), quality=95)
    tag = {end: struct.pack(end + "HHI", 0x0112, 3, 1) for end in "<>"}
    data = path.read_bytes().replace(tag["<"] + b"\1\0", tag["<"] + b"\6\0")
    path.write_bytes(data.replace(tag[">"] + b"\0\1", tag[">"] + b"\0\6"))
    assert image_size(path) == (96, 64)
    assert difference(read_image(path), PICTURE) < 6


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_needs_its_pixels_but_not_its_end_marker(tmp_path, progressive):
    UPRIGHT.save(path := tmp_path / "a.jpg", progressive=progressive)
    whole, data = read_image(path), path.read_bytes()
    path.write_bytes(data[:-2])
    assert (read_image(path) == whole).all()
    image, reduction, _ = read_reduced(path, 2)
    assert image.shape[1] * reduction == 96
    path.write_bytes(data[:-60])
    with pytest.raises(ValueError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize(
    ("white", "stray"), [(1, 1.001), (1, -0.02), (1, 900), (255, 255.4), (4, 4), (1e-3, 0)]
)
def test_floats_that_stray_from_their_range(photo, white, stray):
    picture = cv2.normalize(photo, None, 0, 255, cv2.NORM_MINMAX)
    floats = picture * (white / 255)
    floats[0, 0] = stray
    assert difference(as_image(floats), picture) < 4


def test_a_hot_pixel_does_not_darken_sixteen_bits(photo):
    picture = cv2.normalize(photo, None, 0, 255, cv2.NORM_MINMAX)
    (deep := picture.astype(np.uint16) * 4)[0, 0] = 65535
    assert difference(as_image(deep), picture) < 4


def test_a_copy_shows_the_colours_of_the_profile(tmp_path):
    profile = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"????").replace(b"gXYZ", b"rXYZ").replace(b"????", b"gXYZ")
    PIL.Image.new("RGB", (9, 9), (200, 60, 10)).save(tmp_path / "a.png", icc_profile=swapped)
    assert run("detect", tmp_path / "a.png", "--blur", tmp_path / "b.png").status == 0
    copy = PIL.Image.open(tmp_path / "b.png")
    assert copy.getpixel((4, 4)) == pytest.approx((60, 200, 10), abs=2)
    assert "icc_profile" not in copy.info


@pytest.mark.parametrize("suffix", ["gif", "webp", "png", "tif"])
def test_every_frame_of_an_animation_is_blurred(faces, photo, tmp_path, suffix):
    first, second = (PIL.Image.fromarray(each[..., ::-1]) for each in (photo // 16, photo))
    source = tmp_path / f"a.{suffix}"
    first.save(source, save_all=True, append_images=[second], duration=[50, 120], loop=0)
    ran = run("detect", source, "--blur", tmp_path / "out", "--format", "json")
    assert (ran.records[1]["frame"], len(ran.records[1]["detections"])) == (1, 5)
    pages = list(read_pages(tmp_path / "out" / source.name))
    assert [page.seconds for page in pages] == ([0, 0] if suffix == "tif" else [0.05, 0.12])
    assert difference(pages[1].image[360:], photo[360:]) < 14  # below the faces
    assert not len(faces.detect(pages[1].image))
    assert refused(run("detect", source, "--blur", tmp_path / "b.jpg"), "one of 2 frames")
