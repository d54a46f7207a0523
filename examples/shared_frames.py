"""The GPU writes frames into memory that a second process has mapped."""

import multiprocessing
import socket

from recorder.gl import receive_frames


def read(channel):
    for frame in receive_frames(channel):  # this process loads no OpenGL
        print(f"frame {frame.tag}: red is {frame.array[0, 0, 0]}")


def render(channel):
    import moderngl

    from recorder.gl import FrameSender, Readback

    context = moderngl.create_context(standalone=True, backend="egl")
    target = context.simple_framebuffer((640, 360))
    with Readback(target.size, "rgba", method="shared") as ring:
        sender = FrameSender(ring, channel)
        for n in range(20):
            target.clear(10 * n / 255, 0, 0)
            ring.trigger(n, framebuffer=target.glo)
            sender.send(wait=True)
        sender.close()


if __name__ == "__main__":
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    reader = multiprocessing.get_context("spawn").Process(target=read, args=(theirs,))
    reader.start()
    render(ours)
    reader.join()
