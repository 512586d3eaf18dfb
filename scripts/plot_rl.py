"""Plots the learning curves of `lwm rl train` runs against the clock."""

from pathlib import Path

import matplotlib.pyplot as plt
import tyro
from stable_baselines3.common.monitor import load_results

WINDOW = 256  # episodes


def main(runs: list[Path], /, out: Path) -> None:
    """Draw the curves of the folders `runs` into the picture `out`."""
    figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    for run in runs:
        episodes = load_results(str(run))
        axes.plot(episodes["t"] / 60, episodes["r"].rolling(WINDOW).mean(), label=run.name)
    axes.axhline(0, color="grey", linestyle="--", label="standing still")
    axes.set(xlabel="minutes", ylabel="drop in pose error (m)", title=f"Training return, mean of {WINDOW} episodes")
    axes.legend()
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    tyro.cli(main)
