"""`lwm play`: a local page to click waypoints on."""

from ..core.errors import check_count
from ..play.page import build_page


def play(
    port: int = 7860,
    world_model: str = "peva-mini",
    policy: str = "policy-mini",
    tasks: str | None = None,
    seed: int = 0,
    device: str = "auto",
) -> None:
    """Serve the page at http://127.0.0.1:PORT, to this machine only.

    Args:
        port: The port to listen on.
        world_model: peva-mini, reproject, sim, a checkpoint's path or hub id, or file.py:Name.
        policy: policy-mini, a checkpoint's path or hub id, or file.py:Name.
        tasks: A dataset folder, or errands. By default, tasks come from the procedural actor.
        seed: Chooses the first task.
        device: Where the models run.
    """
    check_count("port", port, 1, 65535)
    check_count("seed", seed, 0, 2**62)
    page = build_page(seed, world_model, policy=policy, tasks=tasks, device=device)
    try:
        page.launch(server_name="127.0.0.1", server_port=port, share=False, ssr_mode=False, max_file_size="64mb")
    except OSError as error:
        raise OSError(f"cannot listen on port {port}, which may be in use; choose another with --port") from error
