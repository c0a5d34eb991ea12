import cv2
import pytest
from helpers import PHOTO

from detector import Detector


@pytest.fixture(scope="session")
def faces():
    return Detector.load("face", threads=1)


@pytest.fixture
def photo():
    return cv2.imread(str(PHOTO))
