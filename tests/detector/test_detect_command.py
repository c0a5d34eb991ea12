import contextlib
import csv
import io
import json
import shutil
import subprocess
import sys
import time

import av
import numpy as np
import PIL.Image
import pytest
from helpers import CLIP, CROWD, FACES, PHOTO, ROOT, best_overlaps, refused, run, texture

from detector.annotations import read_dataset
from taylorboost.media.images import read_image, write_image
from taylorboost.media.video import Clip


@pytest.fixture
def album(tmp_path):
    (folder := tmp_path / "album").joinpath("more").mkdir(parents=True)
    shutil.copy(PHOTO, folder / "2.JPG")
    shutil.copy(PHOTO, folder / 'more/é, "b".jpeg')
    write_image(folder / "10.png", np.zeros((30, 40, 3), np.uint8))
    (folder / "notes.txt").write_text("not a picture")
    return folder


def test_the_readme_command():
    done = subprocess.run(
        [sys.executable, "-m", "detector.detect", PHOTO], capture_output=True, text=True, check=True
    )
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["label"] + ["face"] * 5


def test_a_folder_in_natural_order_with_every_picture(album):
    records = run("detect", album, "--format", "json").records
    assert [record["image"].removeprefix(f"{album}/") for record in records] == [
        "2.JPG",
        "10.png",
        'more/é, "b".jpeg',
    ]
    assert records[1] == {"image": f"{album}/10.png", "width": 40, "height": 30, "detections": []}
    assert best_overlaps(FACES, [found["box"] for found in records[2]["detections"]]).min() > 0.75


def test_a_list_names_the_pictures_and_is_never_replaced(album, tmp_path):
    lines = ["10.png", "", '"more\\c.jpg"', str(PHOTO), "http://localhost/gone.jpg"]
    shutil.copy(PHOTO, album / "more/c.jpg")
    (listing := album / "List.TXT").write_text("\n".join(lines), "utf-16", newline="\r\n")
    assert refused(ran := run("detect", listing, "--format", "json"), "gone.jpg: no such file")
    assert [(record["image"], len(record["detections"])) for record in ran.records] == [
        (f"{album}/10.png", 0),
        (f"{album}/more/c.jpg", 5),
        (str(PHOTO), 5),
    ]
    assert refused(run("detect", listing, "-o", listing), "is an input")
    assert refused(run("detect", album / "notes.txt"), "lists no file")
    assert refused(ran := run("detect", album / "notes.txt", PHOTO, "--format=json"), "notes.txt")
    assert len(ran.records) == 1


def test_a_listed_name_that_begins_like_a_comment_is_read(tmp_path):
    shutil.copy(PHOTO, tmp_path / "# 1.jpg")
    (tmp_path / "list.txt").write_text(f"# holiday\n# 1.jpg\n{PHOTO}\n")
    ran = run("detect", tmp_path / "list.txt", "--format", "json")
    assert [record["image"] for record in ran.records] == [f"{tmp_path}/# 1.jpg", str(PHOTO)]


def test_csv_keeps_names_as_text(album, monkeypatch):
    monkeypatch.chdir(album)
    shutil.copy("10.png", "=1+1.png")
    rows = list(
        csv.DictReader(io.StringIO(run("detect", "=1+1.png", "more", "--format", "csv").out))
    )
    assert [row["image"] for row in rows] == ["'=1+1.png"] + ['more/é, "b".jpeg'] * 5
    assert (rows[0]["x"], rows[1]["label"]) == ("", "face")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"text", "not a picture"),
        (PHOTO.read_bytes()[:9000], "truncated"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    (kept := tmp_path / "out.csv").write_text("earlier")
    assert refused(ran := run("detect", tmp_path / "a.jpg", "-o", kept, "--overwrite"), cause)
    assert len(ran.err.splitlines()) == 1
    assert kept.read_text() == "earlier"
    assert (
        refused(run("track", tmp_path / "a.jpg", "--box", "1,1,5,5"), "a.jpg")
        or cause == "truncated"
    )


def test_a_broken_file_is_named_and_the_rest_done(album):
    (album / "3.jpg").write_bytes(b"broken")
    assert refused(ran := run("detect", album, "--format", "json"), "3.jpg")
    assert len(ran.records) == 3


def test_inputs_are_never_overwritten(album):
    (link := album.parent / "link.jpg").symlink_to(photo := album / "2.JPG")
    for arguments in [
        (photo, "-o", photo),
        (photo, "--draw", link),
        (album, "--blur", album),
        (album, "-o", photo),
        (photo, "--draw", album),
        (album, "--draw", album / "more"),
    ]:
        assert refused(run("detect", *arguments), "not be overwritten")
    assert photo.read_bytes() == PHOTO.read_bytes()


def test_marked_copies_mirror_the_folder(album):
    ran = run("detect", album, "--draw", album / "marked", "--format", "json")
    assert (ran.status, len(ran.records)) == (0, 3)
    x, y, _, _ = np.rint(ran.records[2]["detections"][0]["box"]).astype(int)
    edge = read_image(album / 'marked/more/é, "b".jpeg')[y + 10, x - 1 : x + 2].astype(int)
    assert (edge[:, 1] - edge[:, 2]).max() > 60


def test_copies_among_the_inputs_are_replaced_by_the_next_run(album):
    command = "detect", album, "--draw", album / "marked", "--format", "json"
    first, second = run(*command), run(*command)
    assert (second.status, second.records) == (0, first.records)
    assert refused(run("detect", album / "marked", "--draw", album / "marked"), "overwritten")


def test_large_sizes_let_the_decoder_shrink_and_keep_the_original_pixels(tmp_path):
    PIL.Image.open(PHOTO).resize((2880, 1600)).save(tmp_path / "a.jpg")
    [record] = run("detect", tmp_path / "a.jpg", "--min-size", 100, "--format", "json").records
    assert record["width"] == 2880
    assert best_overlaps(4 * FACES, [found["box"] for found in record["detections"]]).min() > 0.75


def test_blurring_hides_faces_and_drops_the_location(faces, tmp_path):
    exif = PIL.Image.Exif()
    exif.get_ifd(0x8825)[2] = (48.0, 51.0, 29.0)
    PIL.Image.open(PHOTO).save(tmp_path / "a.jpg", exif=exif)
    assert run("detect", tmp_path / "a.jpg", "--blur", tmp_path / "b.jpg").status == 0
    assert not len(faces.detect(tmp_path / "b.jpg"))
    assert not PIL.Image.open(tmp_path / "b.jpg").getexif()


def test_video_is_detected_frame_by_frame():
    records = run("detect", CLIP, "--format", "json").records
    assert [record["time"] for record in records] == pytest.approx(np.arange(120) / 30, abs=1e-3)
    truth = np.loadtxt(CLIP.with_suffix(".txt"), delimiter=",")
    assert all(
        best_overlaps(box, r["detections"][0]["box"]) > 0.7 for box, r in zip(truth, records)
    )
    first = np.array(run("detect", CLIP, "--format", "mot").out.splitlines()[0].split(","), float)
    assert first[:4] == pytest.approx([1, -1, *np.add(records[0]["detections"][0]["box"][:2], 1)])


@pytest.mark.parametrize(
    ("command", "codec", "suffix"),
    [("detect", "aac", "mp4"), ("multi", "pcm_s16le", "mp4"), ("detect", "aac", "webm")],
)
def test_blurred_video_keeps_sound_and_timing_but_no_location(
    faces, tmp_path, command, codec, suffix
):
    source = tmp_path / "a.mov"
    copy = tmp_path / f"b.{suffix}"
    times = [0, 1, 2, 5, 6, 9, 20, 21, 30]
    with av.open(source, "w") as container:
        container.metadata["location"] = "+48.8577+002.2950/"
        video = container.add_stream("libx264", 30, width=640, height=360)
        sound = container.add_stream(codec, 48_000)
        for tick, frame in zip(times, Clip(CROWD)):
            (picture := av.VideoFrame.from_ndarray(frame.image, format="bgr24")).pts = tick
            container.mux(video.encode(picture))
        tone = av.AudioFrame.from_ndarray(
            np.sin(np.arange(48_000, dtype="f")[None] / 20) / 2, "flt", "mono"
        )
        tone.sample_rate, tone.pts = 48_000, 0
        container.mux(video.encode() + sound.encode(tone) + sound.encode())
    assert run(command, source, "--blur", copy).status == 0
    frames = list(Clip(copy))
    assert [frame.time for frame in frames] == pytest.approx(np.divide(times, 30), abs=2e-3)
    assert not any(len(faces.detect(frame.image)) for frame in frames)
    with av.open(copy) as container:
        assert not any("location" in key.lower() for key in container.metadata)
        samples = np.hstack([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert len(samples) == pytest.approx(48_000, rel=0.06)
    assert samples.std() > 0.2


def test_mot_frames_keep_their_numbers_after_a_broken_picture(album):
    (album / "3.jpg").write_bytes(b"broken")
    lines = run("detect", album, "--format", "mot").out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["1"] * 5 + ["4"] * 5
    assert refused(run("detect", CLIP, CROWD, "--format", "mot"), "one clip")


def test_coco_numbers_every_class_by_the_models(album):
    from pycocotools.coco import COCO

    output = album.parent / "found.json"
    run("detect", album, "--model", "car", "--model", "face", "--format", "coco", "-o", output)
    found = COCO(output)
    assert [(number, kind["name"]) for number, kind in found.cats.items()] == [
        (1, "car"),
        (2, "face"),
    ]
    boxes = [each["bbox"] for each in found.loadAnns(found.getAnnIds(imgIds=3, catIds=2))]
    assert best_overlaps(FACES, boxes).min() > 0.75
    assert (len(found.imgs), found.imgs[2]["width"]) == (3, 40)


@pytest.mark.parametrize("kind", ["yolo", "voc"])
@pytest.mark.parametrize("is_apart", [False, True])
def test_the_trainer_reads_pre_labels(album, kind, is_apart):
    folder = album.parent / "set" if is_apart else album
    for threshold in (1, 0.5):  # the second run replaces the first one's files
        ran = run("detect", album, "--format", kind, "-o", folder, "--threshold", threshold)
        assert (ran.status, ran.out) == (0, "")
    scenes = read_dataset(folder).scenes
    assert sorted(len(scene.boxes) for scene in scenes) == [0, 5, 5]
    found = run("detect", album / "2.JPG", "--format", "json").records[0]["detections"]
    boxes = np.array([each["box"] for each in found])
    read = max((scene.boxes for scene in scenes), key=len)
    corners = [np.hstack([each[:, :2], each[:, :2] + each[:, 2:]]) for each in (read, boxes)]
    assert corners[0] == pytest.approx(corners[1], abs=0.51 if kind == "voc" else 0.01)


def test_corrected_labels_and_their_class_numbers_are_kept(album):
    (album.parent / "data.yaml").write_text("names: [dog]\n")
    run(*(command := ("detect", album, "--format", "yolo", "-o", album)))
    assert (album / "classes.txt").read_text() == "dog\nface\n"
    assert (written := (album / "2.txt").read_text()).startswith("1 0.")
    (album / "2.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    assert "kept 1 label" in run(*command).err
    assert (album / "2.txt").read_text() == "0 0.5 0.5 0.1 0.1\n"
    run(*command, "--overwrite")
    assert (album / "2.txt").read_text() == written


def test_evaluation_agrees_with_pycocotools(tmp_path, photo):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    for index in range(12):  # some faces are covered, and some lack a label
        picture = photo.copy()
        picture[:, : 50 * index] = texture(400, 720, index)[:, : 50 * index]
        write_image(tmp_path / f"{index}.png", picture)
    labelled = [
        (index, box) for index in range(12) for box in np.delete(FACES, index % 5, 0).tolist()
    ]
    truth = {
        "images": [{"id": index + 1, "file_name": f"{index}.png"} for index in range(12)],
        "categories": [{"id": 1, "name": "face"}],
        "annotations": [
            {"id": n, "image_id": i + 1, "category_id": 1, "bbox": b, "area": 1e3, "iscrowd": 0}
            for n, (i, b) in enumerate(labelled, 1)
        ],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    found = json.loads(run("detect", tmp_path, "--threshold", 0, "--format", "coco").out)
    with contextlib.redirect_stdout(io.StringIO()):
        scoring = COCOeval(
            labels := COCO(tmp_path / "truth.json"), labels.loadRes(found["annotations"]), "bbox"
        )
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    [ours] = run(
        "evaluate", tmp_path / "truth.json", "--format", "json", "--plot", tmp_path / "plot.jpg"
    ).records
    assert 0.2 < ours["ap"] == pytest.approx(scoring.stats[1], abs=0.01)
    assert read_image(tmp_path / "plot.jpg").std() > 5


@pytest.fixture
def archive(tmp_path):
    (folder := tmp_path / "archive").mkdir()
    for index in range(240):
        shutil.copy(PHOTO, folder / f"{index}.jpg")
    (folder / "3.jpg").write_bytes(b"broken")
    return folder


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_lines(path, count):
    return path.exists() and path.read_bytes().count(b"\n") > count


def test_a_killed_run_goes_on_with_no_row_lost_or_doubled(archive, tmp_path):
    output, journal = tmp_path / "out.csv", tmp_path / "out.csv.partial"
    with subprocess.Popen(
        [sys.executable, "-m", "detector.detect", archive, "-o", output], cwd=ROOT
    ) as process:
        wait_for(lambda: has_lines(journal, 40))
        process.kill()
    assert not output.exists()
    with journal.open("a") as file:
        file.write('{"image": "half a li')
    ran = run("detect", archive, "-o", output)
    assert "Going on after" in ran.err
    assert refused(ran, "3.jpg")
    assert output.read_text() == run("detect", archive, "--format", "csv").out
    assert not journal.exists()


def test_a_cluster_gives_the_same_though_a_worker_is_killed(archive, tmp_path):
    distributed = pytest.importorskip("distributed")
    output = tmp_path / "out.csv"
    start = [sys.executable, "-m", "distributed.cli.dask_worker"]
    with distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        options = [
            cluster.scheduler_address,
            "--no-nanny",
            "--no-dashboard",
            "--nthreads",
            "1",
            "--host",
            "127.0.0.1",
        ]
        workers = [
            subprocess.Popen(start + options, cwd=ROOT, stderr=subprocess.DEVNULL) for _ in range(2)
        ]
        try:
            wait_for(lambda: len(cluster.scheduler.workers) == 2)
            command = [
                sys.executable,
                "-m",
                "detector.detect",
                archive.name,
                "-o",
                output,
                "--scheduler",
                cluster.scheduler_address,
            ]
            with subprocess.Popen(command, cwd=tmp_path) as process:
                wait_for(lambda: has_lines(tmp_path / "out.csv.partial", 40))
                workers[0].kill()
                assert process.wait(120) == 1
        finally:
            for worker in workers:
                worker.kill(), worker.wait()
    with contextlib.chdir(tmp_path):
        assert output.read_text() == run("detect", archive.name, "--format", "csv").out
