import pytest

from recorder.gl.egl import EglContext
from rig.dmabuf import InProcess


@pytest.fixture(scope="session")
def shared_context():
    """A recording's process has one context for all its life, and so have these tests."""
    return EglContext.headless(robust=True)


@pytest.fixture
def on_gpu(shared_context, user, owned):
    """Opens the user's screen in this process, with these options, and moves it to dma-bufs."""
    shared_context.make_current()
    return lambda **options: owned(InProcess(**options)).move_to_gpu()
