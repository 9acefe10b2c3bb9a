"""The report's figures, as SVG."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dist_dignn.prediction.details import Confusion, Part
from dist_dignn.prediction.explanation import Explanation
from dist_dignn.stages.thresholds import Curve, Reliability
from dist_dignn.training.result import TrialResult

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#8a8f98"
STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, so any script shows.
    "svg.hashsalt": "dist-dignn",
    "text.parse_math": False,  # A class may be named $5.
    "axes.formatter.use_mathtext": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
Epochs = Sequence[Mapping[str, float]]


def render(draw: Callable[[Axes], None], *, left: float = 0.15, bottom: float = 0.15, height: float = 3.2) -> bytes:
    """Fixed margins, since finding them takes longer than drawing."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure((5.2, height))
        draw(figure.add_axes((left, bottom, 0.97 - left, 0.95 - bottom)))
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _series(epochs: Epochs, key: str) -> np.ndarray:
    return np.array([(epoch["epoch"], epoch[key]) for epoch in epochs if key in epoch]).reshape(-1, 2).T


def _plain_log(axes: Axes, axis: str) -> None:
    """Matplotlib's own labels for a logarithmic axis are mathematics, which is turned off."""
    axes.set(**{f"{axis}scale": "log"})
    ticks = getattr(axes, f"{axis}axis")
    ticks.set_major_formatter("{x:g}")
    ticks.set_minor_formatter("")


def curves(splits: Sequence[Epochs], name: str, best_epoch: int | None) -> bytes:
    """The first split in full color, and the others behind it."""

    def draw(axes: Axes) -> None:
        for number, epochs in enumerate(splits):
            for role, label, color in (("train", "training", BLUE), ("val", "validation", ORANGE)):
                if (series := _series(epochs, f"{role}_{name}")).size:
                    style = {"alpha": 0.2, "linewidth": 0.8} if number else {"label": label}
                    axes.plot(*series, color=color, marker="." if series.shape[1] < 20 else "", **style)
        if best_epoch:
            axes.axvline(best_epoch, color=GREY, linestyle=":", label="best epoch")
        axes.set(xlabel="epoch", ylabel=name)
        axes.legend()

    return render(draw)


def solver(epochs: Epochs, quantity: str, tolerance: float | None = None) -> bytes:
    def draw(axes: Axes) -> None:
        for direction, color, style in (("forward", BLUE, "-"), ("backward", ORANGE, "--")):
            axes.plot(*_series(epochs, f"{direction}_{quantity}"), style, color=color, label=direction)
        if tolerance:
            axes.axhline(tolerance, color=GREY, linestyle=":", label="tolerance")
            _plain_log(axes, "y")
            low, high = axes.get_ylim()
            axes.set_ylim(min(low, tolerance / 15), max(high, tolerance * 2))
        else:
            axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
        axes.set(xlabel="epoch", ylabel=quantity)
        axes.legend(ncols=3)

    return render(draw)


def _short(text: str, length: int) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:length]) + "…" * (len(text) > length)


def precision_recall(curve: Curve) -> bytes:
    def draw(axes: Axes) -> None:
        axes.step([0, *curve.recall], [curve.precision[0], *curve.precision], color=BLUE, label="model")
        axes.axhline(curve.hits[-1] / curve.nodes, color=GREY, linestyle=":", label="chance")
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.legend(loc="center left")

    return render(draw)


def reliability(bins: Reliability) -> bytes:
    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        axes.plot(bins.mean_confidence, bins.observed_frequency, "o-", color=BLUE, clip_on=False)
        for confidence, frequency, count in zip(
            bins.mean_confidence, bins.observed_frequency, bins.counts, strict=True
        ):
            axes.annotate(
                f"{count:,}", (confidence, frequency), (0, 6), textcoords="offset points", ha="center", size=8
            )
        axes.set(xlabel="probability", ylabel="share that was true", xlim=(0, 1), ylim=(0, 1.08))

    return render(draw)


def causes(found: Explanation) -> bytes:
    """The largest few of each kind."""
    rows = []
    table = found.causes.to_pylist()
    for kinds in (("neighbor", "far node"), ("edge",), ("column",)):
        largest = sorted((row for row in table if row["kind"] in kinds), key=lambda row: -abs(row["effect"]))[:6]
        rows += sorted(largest, key=lambda row: -row["effect"])

    def draw(axes: Axes) -> None:
        effects = [row["effect"] for row in rows]
        axes.barh(range(len(rows)), effects, color=[ORANGE if effect > 0 else BLUE for effect in effects])
        axes.set_yticks(range(len(rows)), [f"{row['kind']} {_short(row['cause'], 22)}" for row in rows], size=8)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set(xlabel=f"effect on the {found.unit} of {_short(found.node, 16)}")
        axes.invert_yaxis()

    return render(draw, left=0.4, bottom=0.12, height=4)


def confusion(matrix: Confusion) -> bytes:
    counts = np.array(matrix.counts)
    places = np.arange(len(matrix.classes))
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    names = [_short(name, 13) for name in matrix.classes]

    def draw(axes: Axes) -> None:
        axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1)
        for (true, predicted), count in np.ndenumerate(counts):
            color = "white" if shares[true, predicted] > 0.6 else "black"
            size = 10 if len(names) < 9 else 7
            if count:
                axes.text(predicted, true, f"{count:,}", color=color, size=size, ha="center", va="center")
        axes.set_xticks(places, names, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(places, names)
        axes.set(xlabel="predicted", ylabel="true")
        axes.invert_yaxis()

    margin = 0.11 + 0.014 * max(map(len, names))
    return render(draw, left=margin, bottom=margin + 0.03, height=3.6)


def balance(parts: Sequence[Part]) -> bytes:
    def draw(axes: Axes) -> None:
        nodes, entries, halo = np.array([[part.nodes, part.entries, part.halo] for part in parts]).T
        bars = ("nodes", nodes / nodes.sum(), BLUE), ("edges", entries / max(entries.sum(), 1), ORANGE)
        for k, (name, shares, color) in enumerate([*bars, ("halo nodes", halo / nodes.sum(), GREY)]):
            axes.bar(np.arange(len(parts)) + (k - 1) * 0.27, 100 * shares, 0.27, color=color, label=name)
        axes.set(xlabel="worker", ylabel="% of the graph's", xticks=range(0, len(parts), 1 + len(parts) // 17))
        axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
        axes.legend(ncols=3, loc="upper center")

    return render(draw)


def bars(values: Mapping[str, float], label: str, form: str) -> bytes:
    def draw(axes: Axes) -> None:
        axes.bar_label(axes.barh(list(values), list(values.values()), color=BLUE), fmt=form, padding=3)
        axes.set(xlabel=label, xlim=(0, 1.2 * max(values.values()) or 1))
        axes.invert_yaxis()

    return render(draw, left=0.27)


def trial_scores(trials: Sequence[TrialResult], values: Sequence[float], name: str, metric: str, log: bool) -> bytes:
    """``trials`` come best first."""

    def draw(axes: Axes) -> None:
        for status, label, face in (("finished", "ran to its end", BLUE), ("stopped", "stopped early", "none")):
            if chosen := [(x, t.val) for x, t in zip(values, trials, strict=True) if t.status == status]:
                axes.scatter(*zip(*chosen, strict=True), facecolors=face, edgecolors=BLUE, label=label)
        axes.scatter(values[0], trials[0].val or 0, 160, ORANGE, marker="*", label="best")
        axes.xaxis.set_major_locator(matplotlib.ticker.MaxNLocator(integer=True))
        if log:
            _plain_log(axes, "x")
            axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        axes.set(xlabel=name, ylabel=f"validation {metric}")
        axes.legend()

    return render(draw)
