"""Draws the example product pictures: `python examples/render.py`.

Each garment is cut from flat panels, filled with a woven fabric, stitched, and lit as if it lay
on a studio table.
"""

from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT, SCALE = 600, 750, 2  # drawn at twice the size, for smooth edges
SHAPE = (HEIGHT * SCALE, WIDTH * SCALE)
Y, X = np.indices(SHAPE, dtype=np.float32) / SCALE
rng = np.random.default_rng(7)


def blur(plane, sigma):
    return cv2.GaussianBlur(plane.astype(np.float32), (0, 0), sigma * SCALE)


def noise(across, down):
    """Random waves of about this many pixels."""
    coarse = rng.normal(size=(int(HEIGHT / down) + 2, int(WIDTH / across) + 2)).astype(np.float32)
    return cv2.resize(coarse, SHAPE[::-1], interpolation=cv2.INTER_CUBIC)


def path(text):
    """Points "x,y" from the centre line. One ending in ~ bends the line between its neighbours."""
    points, bend = [], None
    for word in text.split():
        point = np.array(word.rstrip("~").split(","), float)
        if word.endswith("~"):
            bend = point
        elif bend is None:
            points.append(point)
        else:
            start, t = points[-1], np.linspace(0, 1, 24)[1:, None]
            points += list((1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * point)
            bend = None
    return np.array(points)


def drawn(points):
    return np.rint((points + np.array([WIDTH / 2, 0])) * SCALE).astype(np.int32)


def flipped(points):
    return points * (-1, 1)


def colour(code):
    return np.array(list(bytes.fromhex(code)), np.float32)


def mix(under, over, amount):
    return under + (over - under) * amount[..., None]


def plain(code, grain=0.02):
    return colour(code) * (1 + grain * noise(1, 1))[..., None]


def stripes(ground, stripe):
    return mix(plain(ground), colour(stripe), blur((Y + 1.5 * noise(90, 120)) % 26 < 10, 0.5))


def tartan(ground, bar, line):
    cloth = plain(ground, 0.05)
    for axis in (X + 2 * noise(120, 90), Y + 2 * noise(90, 120)):
        cloth = mix(cloth, colour(bar), 0.55 * (axis % 46 < 19))
        cloth = mix(cloth, colour(line), 0.45 * (abs(axis % 46 - 33) < 0.9))
    return cloth


def denim(ground, faded="7d9cc2"):
    twill = 0.07 * np.sin((X + Y) * 2.2) + 0.09 * noise(0.8, 5)
    worn = np.exp(-(((abs(X - 300) - 66) / 30) ** 2) - ((Y - 310) / 170) ** 2)
    return mix(plain(ground), colour(faded), 0.5 * worn) * (1 + twill)[..., None]


def floral(ground):
    cloth = np.ascontiguousarray(plain(ground))
    for y in range(0, SHAPE[0], 62):
        for x in range(0, SHAPE[1], 62):
            centre, turn = np.array([x, y]) + rng.integers(-22, 22, 2), rng.uniform(0, 360)
            petal = [(250, 246, 238), (244, 190, 196)][rng.integers(2)]
            for angle in np.arange(5) * 72 + turn:
                tip = centre + 9 * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
                cv2.ellipse(cloth, (tip, (14, 9), angle), petal, -1)
            cv2.circle(cloth, centre, 4, (232, 180, 50), -1)
    return cloth


def ribbed(code):
    return plain(code) * (1 + 0.07 * np.sin(X * 1.9))[..., None]


class Canvas:
    def __init__(self):
        self.pixels = np.full((*SHAPE, 3), (245, 244, 242), np.float32)

    def panel(self, outline, fabric, pair=False, depth=14, folds=1.0, shadow=3):
        """`outline` is the right half of a panel, or with `pair` one of two mirrored panels."""
        half = path(outline)
        shapes = [half, flipped(half)] if pair else [np.vstack([half, flipped(half)[::-1]])]
        mask = np.zeros(SHAPE, np.uint8)
        cv2.fillPoly(mask, [drawn(shape) for shape in shapes], 1)
        inward = cv2.distanceTransform(mask, cv2.DIST_L2, 5) / SCALE
        height = depth * blur(1 - np.exp(-inward / depth), 2)
        height += folds * (3.2 * noise(34, 170) + 1.1 * noise(48, 42) + 0.4 * noise(12, 60))
        down, across = np.gradient(height * SCALE)
        light = (1 + 0.42 * across + 0.3 * down) / np.sqrt(1 + 0.5 * (across**2 + down**2))
        cast = blur(np.roll(mask, shadow * SCALE, axis=0), shadow)
        self.pixels *= (1 - 0.3 * cast)[..., None]
        self.pixels = mix(self.pixels, (fabric + 14) * light[..., None] - 14, blur(mask, 0.5))

    def seam(self, line, thread=None, width=1.0, pair=True):
        points, groove = path(line), np.zeros(SHAPE, np.uint8)
        lines = [drawn(points), drawn(flipped(points))][: 1 + pair]
        cv2.polylines(groove, lines, False, 1, round(width * SCALE))
        self.pixels *= (1 - 0.4 * blur(groove, 0.6 * width))[..., None]
        if thread:
            stitches = np.roll(groove, (4, 4), (0, 1)) * ((X + Y * 1.3) % 5 < 3.4)
            self.pixels = mix(self.pixels, colour(thread), 0.7 * blur(stitches, 0.3))

    def buttons(self, places, code, radius=4):
        for x, y in drawn(path(places)):
            cv2.circle(self.pixels, (x, y + 2), radius * SCALE + 1, (40, 36, 34), -1)
            cv2.circle(self.pixels, (x, y), radius * SCALE, colour(code).tolist(), -1)
            cv2.circle(self.pixels, (x, y), radius, (colour(code) * 0.7).tolist(), 1)


def reduced(pixels):
    return cv2.resize(pixels, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def save(pixels, file):
    pixels = np.clip(pixels, 0, 255).astype(np.uint8)[..., ::-1]
    cv2.imwrite(str(file), pixels, [cv2.IMWRITE_JPEG_QUALITY, 86])


LONG_SLEEVE = "140,160 190,176~ 206,280 238,440~ 246,600 200,608 178,450~ 134,300"
TORSO = "0,186 48,184~ 56,126 146,160 136,240~ 142,300 134,460~ 142,612 70,624~ 0,622"


def crew_neck(canvas, code):
    canvas.panel("0,150 36,148~ 52,138 44,178~ 0,180", plain(code) * 0.72, shadow=1, folds=0)
    canvas.panel("0,136 36,136~ 54,124 50,140 34,150~ 0,150", ribbed(code) * 0.9, depth=3)
    canvas.panel("0,176 42,174~ 52,124 65,129 56,190~ 0,191", ribbed(code), depth=3, shadow=1)


def t_shirt(canvas, code="c4262e"):
    canvas.panel("140,158 190,176~ 258,276 186,326 134,270", plain(code), pair=True)
    canvas.panel(TORSO, plain(code), shadow=5)
    crew_neck(canvas, code)
    canvas.seam("141,598 70,610~ 0,608")
    canvas.seam("249,265 178,315")


def breton(canvas, code="f4f1ea", weave=lambda code: stripes(code, "1c2748")):
    canvas.panel(LONG_SLEEVE, weave(code), pair=True)
    canvas.panel(TORSO, weave(code), shadow=5)
    crew_neck(canvas, code)


def flannel_shirt(canvas, code="2f7048", weave=lambda code: tartan(code, "14281e", "e8dca8")):
    def cloth():
        return weave(code)

    canvas.panel(LONG_SLEEVE, cloth(), pair=True)
    canvas.panel("243,572 247,618 202,624 195,578", cloth(), pair=True, depth=3)
    canvas.panel("0,130 52,126 146,160 136,240~ 142,300 132,460~ 140,590 90,650~ 0,644", cloth())
    canvas.panel("0,104 30,104~ 46,100 52,130 0,182", cloth() * 0.55, depth=4)
    canvas.panel("0,176 12,176 12,643 0,644", cloth() * 1.1, depth=2, shadow=2)
    canvas.panel("44,258 112,258 112,326 78,338 44,326", cloth(), pair=True, depth=3, shadow=2)
    canvas.panel("42,250 114,250 114,272 78,282 42,272", cloth(), pair=True, depth=2)
    canvas.panel("2,178 34,146~ 45,98 66,120~ 72,146 48,210", cloth() * 1.2, True, 3, shadow=4)
    canvas.buttons("0,196 0,270 0,344 0,418 0,492 0,566 78,269 -78,269", "e9e4d6")


def hoodie(canvas, code="9a9ca1"):
    canvas.panel("200,590 242,584 240,634 204,638", ribbed(code), pair=True, depth=6)
    canvas.panel(
        "140,190 200,206~ 220,320 264,520~ 246,592 196,598 170,460~ 134,320",
        plain(code, 0.05),
        True,
        22,
    )
    canvas.panel("0,600 136,596 132,646 0,650", ribbed(code), depth=6)
    canvas.panel(
        "0,170 70,160 152,194 140,260~ 148,330 158,560~ 138,604 0,610", plain(code, 0.05), depth=24
    )
    canvas.panel("0,456 70,456 80,520~ 108,536 104,590 0,592", plain(code, 0.05), depth=5, shadow=2)
    canvas.panel("0,62 80,60~ 92,150 96,200~ 0,232", plain(code, 0.05), depth=20, shadow=6)
    canvas.panel("0,96 54,92~ 58,140 50,186~ 0,220", plain("55565a"), depth=26, shadow=1)
    canvas.seam("0,98 0,190", pair=False)
    canvas.panel(
        "20,212 25,210 34,280~ 30,352 25,352 29,280~ 20,212", plain("f4f4f0"), True, 2, 0, 2
    )


def jeans(canvas, code="2f4a73", weave=denim):
    gold = "d0a050"
    canvas.panel("0,56 60,58~ 102,52 104,80 0,84", weave(code) * 0.6, depth=4)
    canvas.panel(
        "0,84 106,76 132,170~ 126,280 116,500~ 116,702 42,706 30,470~ 6,262 0,254",
        weave(code),
        depth=20,
    )
    canvas.panel("0,70 60,70~ 103,56 108,80 60,94~ 0,94", weave(code), depth=3, shadow=2)
    canvas.panel("50,66 58,65 59,96 51,97", weave(code), pair=True, depth=2, shadow=2)
    for line in ("56,92 60,138~ 118,138", "116,690 42,694", "118,140 126,220~ 111,690"):
        canvas.seam(line, gold, 1.4)
    canvas.seam("0,94 0,254", gold, 1.6, pair=False)
    canvas.seam("24,94 24,180 22,204~ 0,210", gold, pair=False)
    canvas.buttons("0,82", "b9a27a", 6)
    canvas.buttons("60,98 -60,98 112,134 -112,134", "b9824a", 2)


def sundress(canvas, code="e2b22c", weave=floral):
    canvas.panel("44,50 53,50 64,150 52,150", plain(code), pair=True, depth=2)
    gathers = (1 + 0.1 * noise(13, 600) * np.clip((Y - 250) / 200, 0, 1))[..., None]
    skirt = "0,280 70,276 130,380~ 196,660 160,690~ 128,678 90,706~ 60,690 30,706~ 0,696"
    canvas.panel(skirt, weave(code) * gathers, folds=2, shadow=6)
    canvas.panel("0,176 26,140~ 58,128 72,160~ 90,172 84,230~ 70,284 0,288", weave(code))
    canvas.panel("0,278 71,274 73,292 0,297", plain(code), depth=3, shadow=2)


def pleated_skirt(canvas, code="e7a3b4"):
    fan = (X - 300) / (Y + 250) * 62
    pleats = (0.8 + 0.28 * blur(fan % 1, 0.6))[..., None]
    outline = "0,140 96,134 136,260~ 214,610 110,650~ 0,648"
    canvas.panel(outline, plain(code) * pleats, folds=1.4, shadow=6)
    canvas.panel("0,112 56,112~ 92,104 97,138 56,146~ 0,146", ribbed(code), depth=4)


def handbag(canvas, leather="8a5230"):
    handle = "0,130 100,130~ 104,340 88,340 84,146~ 0,146"
    canvas.panel(handle, plain(leather) * 0.8, depth=4, folds=0)
    body = "0,310 176,310 214,580 216,614~ 180,616 0,618"
    canvas.panel(body, plain(leather, 0.04), depth=28, folds=0.2, shadow=9)
    canvas.panel(
        "0,306 176,306 192,420 190,462~ 140,464 0,468", plain(leather, 0.04), False, 8, 0.2, 5
    )
    canvas.seam("168,314 182,420 180,452~ 138,454 0,457", "e0c498")
    canvas.panel("0,438 24,438 24,484 0,484", plain("d9b65c"), depth=4, folds=0)
    canvas.buttons("96,330 -96,330 0,462", "d9b65c", 7)


if __name__ == "__main__":
    folder = Path(__file__).with_name("images")
    folder.mkdir(exist_ok=True)
    for draw in (t_shirt, breton, flannel_shirt, hoodie, jeans, sundress, pleated_skirt, handbag):
        canvas = Canvas()
        draw(canvas)
        save(reduced(canvas.pixels), folder / f"{draw.__name__.replace('_', '-')}.jpg")
