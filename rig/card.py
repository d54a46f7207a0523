"""The test card: colour patches, stripes that show any shear, and a counter in two corners."""

import numpy as np

CELL, BITS = 16, 16
PATCHES = [
    (255, 0, 0),
    (0, 255, 0),
    (0, 0, 255),
    (255, 255, 0),
    (0, 255, 255),
    (255, 0, 255),
    (128, 128, 128),
    (255, 255, 255),
    (0, 0, 0),
    (224, 172, 105),
]
PATCH_TOP, PATCH_SIDE = 64, 32


def counter_places(width, height):
    """Two that are far apart: a torn frame shows different numbers in them."""
    return [(CELL, CELL), (width - CELL * (BITS + 1), height - 2 * CELL)]


def counter(number):
    bits = (number >> np.arange(BITS) & 1).astype(np.uint8) * 255
    return np.broadcast_to(bits.repeat(CELL)[None, :, None], (CELL, CELL * BITS, 3))


def picture(width, height, number=0):
    """RGB."""
    rgb = np.empty((height, width, 3), np.uint8)
    rgb[:] = np.where(np.arange(width) // 24 % 2, 70, 190)[None, :, None]
    for index, colour in enumerate(PATCHES):
        rgb[PATCH_TOP : PATCH_TOP + PATCH_SIDE, index * PATCH_SIDE :][:, :PATCH_SIDE] = colour
    for x, y in counter_places(width, height):
        rgb[y : y + CELL, x : x + CELL * BITS] = counter(number)
    return rgb


def read_counter(luma, x=CELL, y=CELL, scale=1.0):
    columns = ((x + CELL * (np.arange(BITS) + 0.5)) * scale).astype(int)
    bits = luma[int((y + CELL / 2) * scale), columns] > 128
    return int((bits << np.arange(BITS)).sum())


def read_patches(rgb):
    y = PATCH_TOP + PATCH_SIDE // 2
    return np.array([rgb[y, i * PATCH_SIDE + PATCH_SIDE // 2] for i in range(len(PATCHES))], float)


class Drawing:
    """For a painter that has `width`, `height`, `put` and `at_once`."""

    def draw_card(self, number=0):
        with self.at_once():
            self.put(picture(self.width, self.height, number))

    def show(self, number):
        with self.at_once():
            for x, y in counter_places(self.width, self.height):
                self.put(counter(number), x, y)
