import os
import time

SLOWNESS = 1  # Under emulation, every timeout is this many times as long.


def until(condition, timeout=20.0, interval=0.01):
    """Wait for `condition()` to be true, and return its value."""
    give_up = time.monotonic() + timeout * SLOWNESS
    while not (value := condition()):
        if time.monotonic() > give_up:
            code = condition.__code__
            raise TimeoutError(f"{code.co_filename}:{code.co_firstlineno} after {timeout} s")
        time.sleep(interval)
    return value


def paced(items, rate):
    """Yield `items` at `rate` a second, on a fixed grid."""
    start = time.monotonic()
    for index, item in enumerate(items):
        time.sleep(max(0, start + index / rate - time.monotonic()))
        yield item


def read_until(descriptor, words):
    """Reads from a terminal until `words` have come, and returns all that it read."""
    shown = b""
    while words.encode() not in shown:
        shown += os.read(descriptor, 10_000)
    return shown.decode(errors="replace")
