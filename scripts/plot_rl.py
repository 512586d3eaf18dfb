"""Plots the learning curves of `lwm rl train` runs against the clock."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import tyro

WINDOW = 256  # episodes


def main(runs: list[Path], /, out: Path) -> None:
    """Draw the curves of the folders `runs` into the picture `out`."""
    figure, axes = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
    for run in runs:
        returns, _, seconds = np.loadtxt(run / "monitor.csv", delimiter=",", skiprows=2).T
        axes.plot(seconds[WINDOW - 1 :] / 60, np.convolve(returns, np.ones(WINDOW) / WINDOW, "valid"), label=run.name)
    axes.axhline(0, color="grey", linestyle="--", label="standing still")
    axes.set(xlabel="minutes", ylabel="drop in pose error (m)", title=f"Training return, mean of {WINDOW} episodes")
    figure.legend(loc="outside right center")
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    tyro.cli(main)
