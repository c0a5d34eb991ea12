import signal

import cv2
import pytest
from helpers import PHOTO

from detector import Detector


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell's background job ignores Ctrl-C, so a test that sends one would wait for ever."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def faces():
    return Detector.load("face", threads=1)


@pytest.fixture
def photo():
    return cv2.imread(str(PHOTO))
