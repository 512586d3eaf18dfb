"""Video files, written a frame at a time so that none is dropped or repeated."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from moviepy.video.io.ffmpeg_writer import FFMPEG_VideoWriter

from ..core.storage import replacing

FORMATS = ("mp4", "gif")
Write = Callable[[np.ndarray], None]

_GIF_PALETTES = ["-vf", "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"]


@contextmanager
def writing_video(path: Path, fps: int) -> Iterator[Write]:
    """Yields a function that adds an RGB frame (H, W, 3), H and W even. The file appears whole, at the end."""
    with replacing(path) as scratch, ExitStack() as stack:
        options = {"codec": "gif", "ffmpeg_params": _GIF_PALETTES} if path.suffix == ".gif" else {"preset": "veryfast"}
        writers: list[FFMPEG_VideoWriter] = []

        def write(frame: np.ndarray) -> None:
            if not writers:
                writers.append(
                    stack.enter_context(FFMPEG_VideoWriter(str(scratch), frame.shape[1::-1], fps, **options))
                )
            writers[0].write_frame(frame)

        yield write
        encoders = [writer.proc for writer in writers]
        stack.close()
        if any(encoder.returncode for encoder in encoders):  # which moviepy would pass over
            raise OSError(f"ffmpeg could not finish the video {path}; free some disk space")
