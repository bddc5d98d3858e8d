"""The sizes of the networks' inputs and outputs. Model folders are made for these."""

SEGMENTER_SIDE = 224  # that of its encoder's ImageNet weights
# Patches a side, and pixels a side of each. At 112 pixels the tower fails; 224 costs twice as much.
TOWER_GRID, TOWER_PATCH = 10, 16
TOWER_SIDE = TOWER_GRID * TOWER_PATCH
TOWER_REGIONS = 8  # the whole view of a figure, then its garments
TOWER_WIDTH = 768  # SigLIP base's
DETECTOR_SIDE, DETECTIONS, MASK_SIDE = 256, 15, 28  # the paper's Mask R-CNN
