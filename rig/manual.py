"""The manual's pages, and the examples in them that a test can run."""

import re
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]}


class Block(NamedTuple):
    language: str
    text: str


# A block is named by its page, and by its place among that page's blocks.
BLOCKS = {
    f"{name}-{number}": Block(*found)
    for name, path in PAGES.items()
    for number, found in enumerate(
        re.findall(r"^```(sh|python|toml)\n(.*?)^```", path.read_text(), re.M | re.S)
    )
}
