"""Masks on a Wayland window, whose picture changes its size when a menu sticks out."""

from recorder.config.spec import SourceSpec
from recorder.media.geometry import Rect, Size
from recorder.sources.mosaic import Mosaic, Tile


def test_a_mask_covers_each_place_to_which_a_menu_can_have_pushed_the_window():
    mask = Rect(40, 30, 100, 20)
    mosaic = Mosaic(SourceSpec(window="notes", window_masks=(mask,)), [])

    def mask_at(*size):
        mosaic.arrange({"window": Tile("", Size(*size).rect, Size(*size))})
        return mosaic.canvas.masks[0]

    assert mask_at(300, 200) == mask
    assert mask_at(450, 280) == Rect(40, 30, 250, 100)
    assert mask_at(300, 200) == mask
    # The first picture may have had a menu in it, or a shadow.
    assert mask_at(280, 190) == Rect(20, 20, 120, 30)
    assert mask_at(290, 190) == Rect(20, 20, 130, 30)
