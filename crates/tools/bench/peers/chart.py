"""Draws each speed-up over the fastest peer: `chart.py SCULL.jsonl PEERS.jsonl OUT.svg`."""

import sys

from matplotlib import pyplot
from score import TARGETS, load

AHEAD, BEHIND, TEXT = "#2f6f9f", "#c0504d", "#222222"
TICKS = (0.25, 0.5, 1, 2, 5, 10, 20, 50)


def main() -> None:
    ours, peers = load(sys.argv[1]), load(sys.argv[2])
    names = [name for name in TARGETS if name in ours]
    ratios = {name: min(peers[name]["peers"].values()) / ours[name]["us"] for name in names}
    # Text stays text, and the same figures give the same file.
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "scull", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(7.5, 0.19 * len(ratios) + 0.8), layout="constrained")
    for row, ratio in enumerate(ratios.values()):
        axes.barh(row, ratio - 1, left=1, height=0.7, color=AHEAD if ratio >= 1 else BEHIND)
        label = f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"
        axes.text(max(ratio, 1) * 1.04, row, label, va="center", color=TEXT)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_xlim(min(0.9, *ratios.values()) * 0.9, max(ratios.values()) * 1.4)
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set_ylim(len(ratios) - 0.4, -0.6)
    axes.minorticks_off()
    axes.axvline(1, color=TEXT, linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    card = ours[next(iter(ratios))]["device"]
    figure.suptitle(f"Speed-up over the fastest peer timed on each workload, on an {card}")
    figure.savefig(sys.argv[3], metadata={"Date": None} if sys.argv[3].endswith(".svg") else None)


if __name__ == "__main__":
    main()
