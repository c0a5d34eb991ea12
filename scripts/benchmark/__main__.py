"""Time every feature beside its peers, and rewrite docs/figures.md. See docs/data.md."""

import cv2

from scripts import pages
from scripts.benchmark import (
    commands,
    crowds,
    detecting,
    fixed,
    hiding,
    keyframes,
    labelling,
    learning,
    page,
    stages,
    teaching,
    tracking,
    training,
)

cv2.setNumThreads(1)
pages.main(
    __doc__,
    {
        "machine": commands.machine,
        "detectors": detecting.detectors,
        "everyday": detecting.everyday,
        "thresholds": detecting.defaults,
        "stages": stages.stages,
        "fixed-channels": fixed.fixed_channels,
        "sizes": detecting.sizes,
        "own": training.own_objects,
        "own-longer": training.longer,
        "training-speed": training.beside_pytorch,
        "training-memory": training.many_photos,
        "labelling": labelling.simulated,
        "page-speed": page.speed,
        "tracker": tracking.single,
        "gains": tracking.gains,
        "hiding": tracking.hiding,
        "keyframes": keyframes.keyframes,
        "crowds": crowds.crowds,
        "counting": crowds.counting,
        "low-rates": crowds.low_rates,
        "fixed-camera": crowds.fixed_camera,
        "many-tracks": crowds.many_tracks,
        "teaching": teaching.teaching,
        "blurring": hiding.blurring,
        "commands": commands.whole_commands,
        "start-up": commands.start_up,
        "scaling": commands.scaling,
        "live": commands.live,
        "estimator": learning.estimator,
        "recognizer": learning.recognizer,
    },
)
