"""Lengthens every deadline. Each Python program in the virtual machine imports this first."""

from recorder.system import liveness
from rig import waiting

waiting.SLOWNESS = 10
for name, seconds in list(vars(liveness).items()):
    if name.endswith(("_DEADLINE", "_WARNING", "_GRACE")):
        setattr(liveness, name, seconds * waiting.SLOWNESS)
