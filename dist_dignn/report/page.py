"""The report of a run or a sweep: one HTML page that needs no other file, made from the folder alone."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from itertools import chain, groupby

import jinja2

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.models.registry import find_spec
from dist_dignn.prediction.details import Details
from dist_dignn.report import figures
from dist_dignn.report.journal import METRICS_FILE
from dist_dignn.storage import Location
from dist_dignn.training.result import RESULT_FILE, Result, TrialResult, read_result
from dist_dignn.training.run_folder import RunInfo
from dist_dignn.tuning.records import SweepInfo, ranked, read_trials

REPORT_FILE = "report.html"
FIGURES = "figures"


@dataclass(frozen=True)
class _Figure:
    name: str
    caption: str
    svg: bytes

    @property
    def data_uri(self) -> str:
        """As an image, an SVG runs no script and loads nothing."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


def describe_folder(out: Location) -> RunInfo | SweepInfo:
    for kind in (RunInfo, SweepInfo):
        if kind.is_in(out):
            return kind.read(out)
    found = "holds neither a run nor a sweep" if out.exists() else "does not exist"
    raise InputError(f"{out} {found}. Give the folder that `train --out` or `tune --out` wrote.")


def write_report(out: Location) -> list[Location]:
    """Returns the page and the folder of its figures. A run or a sweep that is under way gets what there is so far."""
    info = describe_folder(out)
    trials = []
    sweep = None
    sections: dict[str, list[_Figure]] = {}
    result = read_result(out, Result) if (out / RESULT_FILE).is_file() else None
    if SweepInfo.is_in(out):
        sweep = SweepInfo.read(out)
        trials = ranked(read_trials(out), info.config.metric)
        if scored := [trial for trial in trials if trial.val is not None]:
            sections["The search"] = _sweep_figures(sweep, scored)
    if epochs := _read_epochs(out):
        sections |= _run_sections(info.config, epochs, result, Details.read(out) if Details.is_in(out) else None)

    template = (resources.files("dist_dignn.report") / "report.html.jinja").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        title=info.config.run_name or out.name, info=info, result=result, sweep=sweep, trials=trials, sections=sections
    )
    for figure in chain(*sections.values()):
        (out / FIGURES / f"{figure.name}.svg").write_bytes(figure.svg)
    (out / REPORT_FILE).write_bytes(page.encode(errors="replace"))
    return [out / REPORT_FILE, out / FIGURES]


def _read_epochs(out: Location) -> list[dict[str, float]]:
    epochs = []
    for line in (out / METRICS_FILE).read_bytes().splitlines() if (out / METRICS_FILE).is_file() else ():
        with suppress(ValueError):  # A kill can leave half a line.
            epochs.append(json.loads(line))
    return epochs


def _sweep_figures(sweep: SweepInfo, scored: list[TrialResult]) -> list[_Figure]:
    from dist_dignn.tuning.search import importances  # A plain run does not load Optuna.

    metric = sweep.config.metric
    svg = figures.trial_scores(scored, [trial.number for trial in scored], "trial", metric, log=False)
    section = [_Figure("trials", f"Each trial's best validation {metric}.", svg)]
    if sweep.config.embeddings and "mu" in find_spec(sweep.config.model).search_space(sweep.config):
        svg = figures.trial_scores(scored, [t.config.get("mu", sweep.config.mu) for t in scored], "μ", metric, log=True)
        section.append(_Figure("mu", f"Validation {metric} against μ. The other settings vary too.", svg))
    if shares := importances(sweep.space, scored, metric):
        svg = figures.bars({key: 100 * share for key, share in shares.items()}, "importance (%)", "%.0f")
        caption = f"Parameter importance by a random forest. From {len(scored)} trials it is only a rough guide."
        section.append(_Figure("importance", caption, svg))
    return section


def _run_sections(
    config: Plan, epochs: list[dict[str, float]], result: Result | None, details: Details | None
) -> dict[str, list[_Figure]]:
    splits = [list(group) for _, group in groupby(epochs, lambda epoch: epoch["split"])]
    best = result.runs[0].best_epoch if result else None
    others = " Later splits are faint." * (len(splits) > 1)
    learning = []
    solves = []
    confusion = []
    cost = []
    for name, caption in (("loss", "The loss without dropout."), (config.metric, f"The {config.metric} by epoch.")):
        learning.append(_Figure(name, caption + others, figures.curves(splits, name, best)))

    if "forward_sweeps" in epochs[0]:
        short = sum(not (epoch["forward_converged"] and epoch.get("backward_converged", 1)) for epoch in epochs)
        verdict = f"In {short:,} of {len(epochs):,} epochs, a solve fell short." if short else "Every solve converged."
        tolerance = config.picard_threshold if config.solver == "picard" else config.tol
        solves += [
            _Figure("sweeps", "Sweeps in a training step's solves.", figures.solver(splits[0], "sweeps")),
            _Figure("error", f"Their relative error. {verdict}", figures.solver(splits[0], "error", tolerance)),
        ]

    if details and details.confusion:
        caption = f"The first split's {details.confusion.nodes} set. The shade is the share of the row."
        confusion.append(_Figure("confusion", caption, figures.confusion(details.confusion)))
    if details and details.curve:
        caption = f"Finding {details.looked_for} in the same set, at every threshold."
        confusion.append(_Figure("precision-recall", caption, figures.precision_recall(details.curve)))
    if details and details.reliability:
        caption = "Whether the probabilities hold there. Each point says how many it stands for."
        confusion.append(_Figure("reliability", caption, figures.reliability(details.reliability)))
    if details:
        caption = f"Each worker's share. {details.cut:.1%} of the edges are cut."
        cost.append(_Figure("partition", caption, figures.balance(details.parts)))
    if "compute_seconds" in epochs[-1]:
        spent = {
            name: sum(e.get(f"{name}_seconds", 0) for e in epochs) for name in ("compute", "halo", "waiting", "eval")
        }
        spent["evaluation"] = spent.pop("eval")
        caption = "Training steps, as the mean of the workers, and evaluation. Waiting is for other workers."
        cost.append(_Figure("time", caption, figures.bars(spent, "seconds", "%.3g")))
    return {
        "Learning curves": learning,
        "Solver convergence": solves,
        "Decisions": confusion,
        "Partition balance, and where the time went": cost,
    }
