"""`hangtag worker` with engines that do nothing, and that crash or hang on marked products."""

import os
import signal
import time
from datetime import datetime, timedelta

import cv2
import numpy as np

from hangtag.cli import main
from hangtag.engines.backends import nvidia
from hangtag.engines.classification.classes import Classes, Prediction
from hangtag.engines.loading import Engines
from hangtag.engines.model_folder import Models
from hangtag.engines.segmentation.regions import WHOLE_PICTURE, Region
from hangtag.engines.segmentation.segmenter import ANY_PART
from hangtag.pipeline.record import RecordBuilder
from hangtag.pipeline.text_only import TextRecordBuilder
from hangtag.shared import records
from hangtag.shared.storage import results
from hangtag.shared.taxonomy import STANDARD
from hangtag.workers import gpu

CRASHING_SIDE, HANGING_SIDE = 33, 35
CRASHING_TITLE = "crashes the cpu worker"

MIDDLE = Region(
    cv2.circle(np.zeros((112, 112), np.uint8), (56, 56), 36, 255, -1), WHOLE_PICTURE, ANY_PART
)


def segmenter(pictures):
    for picture in pictures:
        if len(picture) == CRASHING_SIDE:
            os.kill(os.getpid(), signal.SIGKILL)
        if len(picture) == HANGING_SIDE:
            time.sleep(3600)
    return [[MIDDLE]] * len(pictures)


def classifier(pictures, outfits):
    return [[Prediction(MIDDLE, np.eye(len(STANDARD.classes))[0])]] * len(pictures)


def record(builder, detected, real=RecordBuilder.kept):
    if detected.product.title == CRASHING_TITLE and not isinstance(detected.outcome, Exception):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(builder, detected)


def text_record(builder, product, error=None, real=TextRecordBuilder.__call__):
    if product.title == CRASHING_TITLE and not error:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(builder, product, error)


def skew_the_clock(seconds, real=time.time):
    class Skewed(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(seconds=seconds)

    records.datetime = results.datetime = Skewed
    time.time = lambda: real() + seconds


if __name__ == "__main__":
    gpu.load_engines = lambda settings: Engines(segmenter, classifier, Models(), Classes(STANDARD))
    RecordBuilder.kept, TextRecordBuilder.__call__ = record, text_record
    if os.environ.get("PRETEND_GPU"):
        nvidia.gpus, nvidia.use_of = lambda: [0], lambda gpu: nvidia.GpuUse(0.5, 1, 2)
    if seconds := os.environ.get("HANGTAG_CLOCK_SECONDS"):
        skew_the_clock(float(seconds))
    main()
