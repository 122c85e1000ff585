"""Videos as cameras and editors save them."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, frames, codec="ffv1", stored=None, fps=25, stamps=None, sound_s=0, **options):
    """`stamps` are the frames' places in time, in frames; `stored` is FFmpeg's pixel format."""
    given = "rgb24" if frames[0].ndim == 3 else "gray" if frames[0].itemsize == 1 else "gray16le"
    given = stored if stored == "gray12le" else given
    with av.open(str(path), "w", options=options.pop("container", {})) as container:
        stream = container.add_stream(codec, fps, {key: str(options[key]) for key in options})
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = stored or given
        if sound_s:
            sound = container.add_stream("pcm_s16le", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(
                np.zeros((1, 8000 * sound_s), np.int16), "s16", "mono"
            )
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence))
        for stamp, pixels in zip(stamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), given)
            frame.pts, frame.time_base = stamp, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
