"""The window of `render_mode="human"`."""

from collections.abc import Iterable

import numpy as np

from ..core.errors import needs_extra

with needs_extra("human"):
    import pygame


class Window:
    """Plays panels at `fps` frames a second. It opens with the first."""

    def __init__(self, fps: int) -> None:
        self._fps = fps
        self._clock = pygame.time.Clock()

    def show(self, panels: Iterable[np.ndarray]) -> None:
        """Returns once the last of the RGB `panels` (H, W, 3) is up."""
        for panel in panels:
            picture = pygame.surfarray.make_surface(panel.swapaxes(0, 1))
            screen = pygame.display.get_surface()
            if screen is None or screen.get_size() != picture.get_size():
                screen = pygame.display.set_mode(picture.get_size())
            screen.blit(picture, (0, 0))
            pygame.event.pump()
            self._clock.tick(self._fps)
            pygame.display.flip()

    def close(self) -> None:
        """A later `show` opens it again."""
        pygame.display.quit()
