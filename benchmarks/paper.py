"""The FashionXpert paper's image pipeline, with random weights: it is only timed."""

import cv2
import numpy as np
import torch
from skimage.filters.rank import entropy
from skimage.morphology import disk
from sklearn.cluster import KMeans
from torch import nn
from torchvision.models import resnet18
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from hangtag.training.trainers.networks import LightUNet

SIDE = 256
PROPOSALS = 1000


class PaperPipeline:
    """One garment a photo, which is the least that the paper's pipeline can cost."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        self.detector = MaskRCNN(
            resnet_fpn_backbone(backbone_name="resnet101", weights=None),
            num_classes=10,
            min_size=SIDE,
            max_size=SIDE,
            rpn_pre_nms_top_n_test=2 * PROPOSALS,
            rpn_post_nms_top_n_test=PROPOSALS,
            box_score_thresh=0,
            box_detections_per_img=1,
        ).eval()
        # Untrained layers blow activations up, and the proposals collapse to a few boxes.
        for name, buffer in self.detector.backbone.named_buffers():
            if name.endswith("bn3.weight"):
                buffer.fill_(0.1)
        self.detector.rpn.register_forward_hook(self.check_proposals)
        self.skin = LightUNet().eval()
        self.subclass = resnet18(num_classes=19).eval()

    @staticmethod
    def check_proposals(module: nn.Module, inputs: object, outputs: tuple) -> None:
        assert len(outputs[0][0]) == PROPOSALS, f"only {len(outputs[0][0])} proposals"

    @torch.inference_mode()
    def __call__(self, content: bytes) -> tuple:
        pixels = cv2.resize(
            cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB), (SIDE, SIDE)
        )
        image = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
        (found,) = self.detector(image)
        assert len(found["masks"]) == 1
        self.skin(image)
        # Random weights give no usable mask, so the middle of the photo is the garment.
        mask = np.zeros((SIDE, SIDE), np.uint8)
        mask[32:-32, 48:-48] = 1
        subclass = self.subclass(image * torch.from_numpy(mask)).argmax()
        cloth = cv2.resize(pixels, (88, 88))[cv2.resize(mask, (88, 88)) > 0]
        centres = KMeans(5, random_state=0).fit(cloth).cluster_centers_
        local = entropy(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), disk(5), mask=mask)
        return subclass, centres, local[mask > 0].mean()
