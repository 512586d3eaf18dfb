"""`lwm play`: a local page to click waypoints on."""

import socket

from ..core.errors import check_count, needs_extra
from ..play.server import make_app
from .console import messages

with needs_extra("play"):
    import uvicorn


def play(
    port: int = 7860,
    world_model: str = "peva-mini",
    policy: str = "policy-mini",
    tasks: str | None = None,
    seed: int = 0,
    device: str = "auto",
    cost: str = "rotation",
    image_size: int | None = None,
) -> None:
    """Serve the page at http://127.0.0.1:PORT, to this machine only.

    Args:
        port: The port to listen on.
        world_model: peva-mini, reproject, sim, a checkpoint's path or hub id, or file.py:Name.
        policy: policy-mini, a checkpoint's path or hub id, or file.py:Name.
        tasks: look, reach, walk, doorway, search, errands, or a dataset folder. By default, the procedural actor's.
        seed: Chooses the first task.
        device: Where the models run.
        cost: What the page shows and Plan lowers: rotation, pixel, latent, dino, dreamsim, or file.py:Name.
        image_size: Pixels across the model's pictures. By default 224, unless the model has only one size.
    """
    check_count("port", port, 1, 65535)
    check_count("seed", seed, 0, 2**62)
    try:
        listener = socket.create_server(("127.0.0.1", port))  # first, since the models take a while to load
    except OSError as error:
        raise OSError(f"cannot listen on port {port}, which may be in use; choose another with --port") from error
    with listener:
        app = make_app(seed, world_model, image_size, device, policy=policy, cost=cost, tasks=tasks)
        messages.print(f"The page is at http://127.0.0.1:{port}. Ctrl-C stops it.")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
