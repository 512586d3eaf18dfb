"""Plots the learning curves of `train_rl.py` runs against the random agent's level in an `lwm eval` folder."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import tyro
from stable_baselines3.common.monitor import load_results

WINDOW = 1024  # episodes of 8 frames


def main(runs: list[Path], /, evaluation: Path, out: Path) -> None:
    """Draw the curves of the folders `runs` into the picture `out`."""
    figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    for run in runs:
        returns = load_results(str(run))["r"]
        axes.plot(8 * (returns.index + 1), returns.rolling(WINDOW).mean(), label=run.name)
    rows = {row["agent"]: row["mje"][0] for row in json.loads((evaluation / "summary.json").read_text())["rows"]}
    axes.axhline(rows["standing still"] - rows["random"], color="grey", linestyle="--", label="random agent")
    axes.set(xlabel="frames", ylabel="drop in MJE (m)", title=f"Training return, mean of {WINDOW} episodes")
    axes.legend()
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    tyro.cli(main)
