"""Colour names by family. Most have several values, as cloth looks in light and in shadow."""

PALETTE = {
    "black": {"black": "0c0c0c 1e1e20 2c2b2e 2a2424 222726 26252a 353638 343a3b 39383d"},
    "white": {
        "white": "ffffff ececee e4e4e8 eef0f7 e8e6ef",
        "off-white": "f6f4ef ebe8e4 f0e9e9",
    },
    "grey": {
        "charcoal": "4e4e50 4e4f55 524e4c 4b504f",
        "grey": "606062 787878 909092 6b6c72 77716e 898b90 6d7170 8f898d",
        "light grey": "a8a8a8 bdbdbf a8aaae b8b3b2 cdcecf cfcdc8",
    },
    "beige": {
        "cream": "f0e6cf e9dfcc f5edde",
        "beige": "d8c6aa c9bba6 dcc4ac",
        "sand": "c2a982 b8a88c",
        "taupe": "a8998a 9c8f7a",
    },
    "brown": {
        "chocolate": "3d2a20 4f3528 453730",
        "brown": "6e4a30 664e3e 6b5a4a 7c5a48 857262",
        "tan": "a0764c 8a6a42",
        "camel": "b88e5c",
        "chestnut": "7e4426",
    },
    "red": {
        "red": "d01c28 e83838 b01c24 f04c50 c83c44 cc2044 e85c64 c84458",
        "burgundy": "701c2c 50161f 8c2434 60303a",
        "brick": "a03c34 b05050 9c5c60 cc6464",
    },
    "pink": {
        "blush": "f4d4d8 e6bcbc f2d6e6",
        "pink": "f4a8c0 ec84a8 e8a8d0",
        "rose": "d488a0 c06888 d4a4ac",
        "hot pink": "f04890 d82878 e060b0 f86088",
        "coral": "f89094",
    },
    "orange": {
        "orange": "f47c20 f86028 f89c40 e06c30",
        "peach": "f8b890 f89068",
        "rust": "b8541e c87838",
    },
    "yellow": {
        "yellow": "f8d820 f8e460 f8c030 d8d040",
        "lemon": "f6eea0 e4dc88",
        "mustard": "d0a428 b09428 e0c068",
    },
    "green": {
        "green": "209048 40b060 508c50 186c3c",
        "forest green": "1c402c 2c3c30 345440",
        "olive": "60643a 484a30 7c8044 585c48 808068",
        "sage": "90a484 6c8470 b4c0a4 9cb4a8 4c625c",
        "lime": "a0d040 78b038 c4e488",
        "mint": "a8e4c4 70d0a8 d0ecd8 b8dcd4",
        "emerald": "109880 18665c 48b4a0 68b4ac",
    },
    "blue": {
        "navy": "1c2440 242c50 141a30 2a3246 202468 1a212e 2c3442 2c2e44",
        "denim": "3c5070 587094 384458 526078 424e5e",
        "slate blue": "7888a0 6c7490 8094a4 a0acc0 9ca0bc 687c8c",
        "blue": "2860b8 3884d0 1c4888 5078c0",
        "royal blue": "2038b0 3850d0 343c88 6870b0 484c78",
        "light blue": "a4c4e8 80a8d8 c4d8f0 8c9cbc b0bcdc 90c8f0",
        "pale blue": "d8e2f2 d0d6ec c0ccdc dcebf4",
        "turquoise": "28b4d4 1890b8 78d0e0 b8e4ec",
        "petrol": "185870 203c4c 487c94",
    },
    "purple": {
        "purple": "68309c 542c78 8050b0 5c40a8 645088",
        "aubergine": "3c2044 502848 382c48 604860",
        "magenta": "902880 782858 a850a0",
        "lilac": "c0a8dc a088c8 d4c4e8",
        "mauve": "987090 b498b4 847498",
    },
}
FAMILY_OF = {name: family for family, names in PALETTE.items() for name in names}
