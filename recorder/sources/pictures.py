"""One picture of an output or a window, as a compositor hands it over."""

from typing import NamedTuple

from recorder.media.dmabuf import DmaBuf
from recorder.media.frame import Pixels, size_of
from recorder.media.geometry import Rect, Size
from recorder.media.transform import Transform
from recorder.sources.pixels import PixelFormat
from recorder.system import drm
from recorder.system.liveness import FENCE_DEADLINE

# By their DRM names, best first. The GPU unpacks them itself.
DMABUF_FORMATS = ("XR24", "AR24", "XB24", "AB24", "XR30", "AR30", "XB30", "AB30")
NOT_DRAWN = "the compositor's GPU did not finish a frame"


class MemoryPicture(NamedTuple):
    """A picture in shared memory."""

    packed: Pixels  # an upright view
    format: PixelFormat

    @property
    def size(self) -> Size:
        return size_of(self.packed)


class DmabufPicture(NamedTuple):
    """A picture in a dma-buf. The compositor's GPU may still be drawing it."""

    dmabuf: DmaBuf
    crop: Rect  # the part of the buffer that holds it
    transform: Transform
    explicit_fence: drm.SyncPoint | None = None

    @property
    def size(self) -> Size:
        return self.transform.size(self.crop.size)

    def wait_until_drawn(self) -> bool:
        """Waits for the frame's fence, and returns whether it has signalled in time."""
        if self.explicit_fence:
            return self.explicit_fence.wait(FENCE_DEADLINE)
        descriptors = {plane.fd for plane in self.dmabuf.planes}
        return all(drm.wait_for_implicit_fence(fd, FENCE_DEADLINE) for fd in descriptors)


OutputPicture = MemoryPicture | DmabufPicture
