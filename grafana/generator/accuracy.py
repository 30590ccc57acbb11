"""Model performance: whether the model is still right, and whether it answers. The whole site comes first."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import VariableHide, VariableOption

from . import panels as p
from .frame import PLACE_ROW, prometheus_board, variable
from .panels import Column, Line, Panel
from .promql import AGE, DAY, MODEL, PLACE, SITE, STALE_SECONDS, chosen, noon, now, over_time
from .quality import rate

AUROC = (
    "How well the model tells positive from negative cases: 1 is perfect and 0.5 is a coin toss. The band is what the "
    "reference period makes ordinary. The estimate needs no new labels, but cannot see a model that is confidently "
    "wrong. Macro is the mean over findings, and micro pools them."
)
LATE = "With late labels, a figure is about older images than the day that it is drawn on: see Age of the figures."
MEASURES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "concordance": "Concordance",
    "auroc": "AUROC",
    "agreement": "Agreement",
    "weighted_kappa": "Kappa",
    "mae": "Mean error",
    "bias": "Bias",
}
# Each hidden variable lists the findings that have these measures, and a panel is repeated for them.
FINDINGS = {
    "finding": "auroc|estimated_auroc",
    "flagged_finding": "sensitivity|specificity|ppv",
    "class_finding": "agreement",
    "number_finding": "mae",
}
VERDICTS = {
    "fine": ("Fine", p.BLUE),
    "worth_a_look": ("Worth a look", p.ORANGE),
    "not_watched": ("Not watched", p.PURPLE),
    "needs_action": ("Needs action", p.VERMILION),
}
LABELLERS = {"rules": "Reports, by a program's rules", "endpoint": "Reports, by a language model"}


def performance() -> Dashboard:
    rows: dict[str, list[Panel]] = {
        "Is the model still right?": [*at_a_glance(), _falls(), _figures(SITE), _age()],
        "Scores and flags": [_aurocs(SITE), _each("finding", _auroc("AUROC: $finding", _of("finding"))), _rates()],
        "Classes and numbers": [_classes(), _numbers()],
        "Is the model answering?": _answering(),
        PLACE_ROW: [_figures(PLACE), _aurocs(PLACE), _auroc("AUROC: macro", f'{PLACE}, finding="macro"').span(24)],
    }
    board = prometheus_board("mmc-performance", "Model performance", "Is the model still right, and answering?", rows)
    queries = {name: f'mmc_performance{{{SITE}, measure=~"{measures}"}}' for name, measures in FINDINGS.items()}
    for name, series in (queries | {"yes_finding": f"mmc_positive_reference_ratio{{{SITE}}}"}).items():
        findings = variable(name, p.PROMETHEUS, f"label_values({series}, finding)").multi(True).include_all(True)
        board.with_variable(
            findings.hide(VariableHide.HIDE_VARIABLE).current(VariableOption(text="All", value="$__all"))
        )
    return board


def at_a_glance() -> list[Panel]:
    """The answers for a clinical owner, which the overview has too."""
    verdicts = (f'(mmc_verdict{{{MODEL}, verdict="{name}"}} == 1) * {code}' for code, name in enumerate(VERDICTS))
    labellers = (
        f'mmc_report_labeller_info{{{MODEL}, labeller="{name}"}} * {code}' for code, name in enumerate(LABELLERS, 1)
    )
    verdict = " or ".join(verdicts)
    figures = [
        p.figure(
            "Verdict",
            "Needs action: a critical alert is open. Not watched: something that matters cannot be judged. Worth a "
            "look: a warning is open. The model's page and `mmc-exporter explain` say why, and what to do.",
            f"{now(verdict)} or max by (model) ({verdict})",  # a model that was never scored has no day
            words=dict(enumerate(VERDICTS.values())),
        ),
        p.figure(
            "Performance dropped",
            "Yes if, against its labels, the model is surely and materially worse for some finding, anywhere. "
            "Otherwise Unknown if labels are too few, if a finding's have stopped, or if the scores are out of date.",
            _dropped(),
            words=p.ALARM,
        ).no_value("Unknown"),
        p.figure(
            "Accuracy is known up to",
            "The last day with labels, for the finding whose labels are furthest behind. Nothing is known of how right "
            "the model was on later days.",
            noon(
                f"min by (model) ({now(f'mmc_performance_end_timestamp_seconds{{{SITE}}}', 'model, finding')}) - 86400"
            ),
            p.DATE,
        ).no_value("No labels"),
        p.figure(
            "Labels come from",
            "Labels from reports are made by a program, and the site's own label wins where there is one. A report "
            "can be wrong or misread, so a difference from such a label is not always the model's error.",
            now(" or ".join([*labellers, f"mmc_model_info{{{MODEL}}} * 0"])),
            words={code: (text, p.GREY) for code, text in enumerate(["The site", *LABELLERS.values()])},
        ),
    ]
    return [figure.span(6) for figure in figures]


def _dropped() -> str:
    """1 if any finding has dropped. It is 0 only on a fresh day, with every measured finding known to be clear."""
    flags, site = f"mmc_performance_dropped{{{MODEL}}}", f"mmc_performance_dropped{{{SITE}}}"
    measured = f'mmc_performance_images{{{SITE}, finding!~"macro|micro"}}'
    unknown = f"({measured} unless on (instance, finding) {site}) or ({AGE} > {STALE_SECONDS})"
    return now(f"({flags} == 1) or ({site} unless on (instance) ({unknown}))")


def _of(variable: str) -> str:
    return f"{SITE}, {chosen('finding', variable)}"


def _each(variable: str, panel: Panel) -> Panel:
    return panel.span(24).repeat(variable).repeat_direction("h").max_per_row(3)


def _line(scope: str, measure: str, suffix: str = "") -> str:
    return over_time(f'mmc_performance{suffix}{{{scope}, measure="{measure}"}}')


def _band(scope: str, measure: str) -> list[Line]:
    return p.band("Band", _line(scope, measure, "_band_lower"), _line(scope, measure, "_band_upper"))


def _falls() -> Panel:
    def each(name: str) -> str:
        return now(f"mmc_performance_dropped_{name}{{{MODEL}}}", "finding, measure, point_of_care")

    columns = [
        Column("Since it fell", each("value"), decimals=2),
        Column("Should be", each("standard"), decimals=2),
        Column("First day", noon(each("first_timestamp_seconds")), p.DATE, None),
        Column("Last day", noon(each("last_timestamp_seconds")), p.DATE, None),
    ]
    panel = p.listing(
        "What has dropped",
        "Each open MMCPerformanceDropped, with the days of the cases that show it. Without a point of care, it is the "
        "whole site's. Warn the readers not to rely on the model for that finding, and call its clinical owner.",
        {"finding": "Finding", "measure": "Measure", "point_of_care": "Point of care"},
        columns,
        by="Last day",
    )
    return p.worded(panel, "Measure", MEASURES).no_value("-").height(5)


def _figures(scope: str) -> Panel:
    """A row for each finding and measure. Grafana joins the columns on the labels that they all have."""
    own = f'{scope}, measure!="estimated_auroc", finding!~"macro|micro"'

    def each(name: str) -> str:
        return now(f"{name}{{{own}}}", "finding, measure")

    def beside(selector: str, *more: str) -> str:
        """A series that lacks some of the row's labels, repeated in each of its rows."""
        on = ", ".join(("finding", *more))
        return f"({value} * 0 + on ({on}) group_left () {now(selector, on)})"

    value, units = each("mmc_performance"), now(f"mmc_output_info{{{MODEL}}}", "finding, unit")
    first, end = (beside(f"mmc_performance_{edge}_timestamp_seconds{{{scope}}}") for edge in ("start", "end"))
    columns = [
        Column(
            "Value", f"({value} * on (finding) group_left (unit) {units}) or on (finding, measure) {value}", decimals=2
        ),
        Column(
            "Reference",
            f"({each('mmc_performance_band_lower')} + {each('mmc_performance_band_upper')}) / 2",
            decimals=2,
        ),
        Column("Target", beside(f"mmc_performance_target{{{MODEL}}}", "measure"), decimals=2),
        Column("Finding dropped", beside(f"mmc_performance_dropped{{{scope}}}"), words=p.ALARM),
        Column("First day", noon(first), p.DATE, None),
        Column("Last day", noon(f"{end} - 86400"), p.DATE, None),
        Column("Labelled images", beside(f"mmc_performance_images{{{scope}}}"), decimals=0),
    ]
    panel = p.listing(
        "Newest figures",
        "Each finding's newest well-labelled window, with the first and last day of its labelled images. One window "
        "can miss its reference or its target by chance: Finding dropped says Yes once a fall is sure. Concordance and "
        "agreement are the share of answers that are the same as the label. Bias is the answer less the label.",
        {"finding": "Finding", "measure": "Measure", "unit": "Unit"},
        columns,
        by="Finding dropped",
    )
    return p.worded(panel, "Measure", MEASURES).height(11)


def _age() -> Panel:
    ends = over_time(f"mmc_performance_end_timestamp_seconds{{{SITE}}}", "model, finding")
    lines = [
        Line(name, f"({over_time(DAY)} - {pick} by (model) ({ends})) / 86400", *style)
        for name, pick, *style in (("Oldest finding", "min", p.ORANGE, p.DASHED), ("Newest finding", "max", p.BLUE))
    ]
    description = (
        "The days from the last labelled image to the day that was scored. It is level while labels come with a steady "
        "delay, and climbs if they have stopped."
    )
    return p.graph("Age of the figures, in days", description, lines).min(0).decimals(0).span(24).height(6)


def _auroc(title: str, scope: str) -> Panel:
    lines = [
        Line("Measured", _line(scope, "auroc")),
        Line("Estimated", _line(scope, "estimated_auroc"), p.ORANGE, p.DOTTED),
        *_band(scope, "auroc"),
    ]
    return p.graph(title, f"{AUROC} {LATE}", lines).decimals(3)


def _aurocs(scope: str) -> Panel:
    def each(name: str, measure: str = "auroc") -> str:
        return now(f'mmc_performance{name}{{{scope}, measure="{measure}"}}', "finding")

    end = now(f"mmc_performance_end_timestamp_seconds{{{scope}}}", "finding")
    columns = [
        Column("AUROC", each(""), decimals=3),
        Column("Too low", each("_low"), words=p.ALARM),
        Column("Band, lower", each("_band_lower"), decimals=3),
        Column("Band, upper", each("_band_upper"), decimals=3),
        Column("Last day", noon(f"({end} and {each('')}) - 86400"), p.DATE, None),
        Column("Estimated, latest window", each("", "estimated_auroc"), decimals=3),
    ]
    description = f"{AUROC} Too low: under the band by more than few labels explain, so tell the clinical owner."
    return p.listing("Newest AUROC", description, {"finding": "Finding"}, columns, by="Too low")


def _rates() -> Panel:
    styles = {
        "sensitivity": (p.BLUE, ()),
        "specificity": (p.ORANGE, p.DASHED),
        "ppv": (p.PURPLE, p.DOTTED),
        "concordance": (p.GREEN, (12, 4, 2, 4)),
    }
    panel = p.graph(
        "At the operating point: $flagged_finding",
        "Sensitivity: the share of true cases that were flagged. Specificity: the share of the others that were not. "
        f"PPV: the share of flags that were right. Concordance: the share of answers that match the label. {LATE}",
        [Line(MEASURES[name], _line(_of("flagged_finding"), name), *style) for name, style in styles.items()],
        "percentunit",
    )
    return _each("flagged_finding", panel)


def _classes() -> Panel:
    scope = _of("class_finding")
    panel = p.graph(
        "Class: $class_finding",
        "Agreement: the share of answers that are the same class as the label. Kappa: agreement beyond chance, where 1 "
        f"is perfect and 0 is guessing. The band is kappa's. It is empty for a model without a class. {LATE}",
        [
            Line("Kappa", _line(scope, "weighted_kappa")),
            Line("Agreement", _line(scope, "agreement"), p.ORANGE, p.DASHED),
            *_band(scope, "weighted_kappa"),
        ],
    )
    return _each("class_finding", panel.decimals(2))


def _numbers() -> Panel:
    scope = _of("number_finding")
    panel = p.graph(
        "Number: $number_finding",
        "In the number's own unit. Mean error: the mean absolute difference from the label, with its band. Bias: the "
        f"mean of the answer less the label. It is empty for a model without a number. {LATE}",
        [
            Line("Mean error", _line(scope, "mae")),
            Line("Bias", _line(scope, "bias"), p.ORANGE, p.DASHED),
            *_band(scope, "mae"),
        ],
    )
    return _each("number_finding", panel)


def _answering() -> list[Panel]:
    def alarm(title: str, description: str, name: str) -> Panel:
        return p.figure(title, description, now(f"{name}{{{MODEL}}}"), words=p.ALARM).span(8)

    def seconds(name: str) -> str:
        return over_time(f"mmc_result_time_{name}_seconds{{{SITE}}}")

    positives = rate(
        "Positive answers: $yes_finding",
        "The share of yeses in the last week's answers, or in more days' if yes is rare. It needs no labels. A large "
        "change means that the model, its threshold or the patients have changed.",
        "mmc_positive",
        _of("yes_finding"),
    )
    return [
        alarm(
            "Stopped answering",
            "Yes if far more of the last week's images lack a result than is usual. Check the model's service.",
            "mmc_results_missing",
        ),
        alarm(
            "Answers stuck",
            "Yes if the model has given the same answer for longer than chance allows. Check the model's service.",
            "mmc_results_stuck",
        ),
        alarm(
            "Version changed",
            "Yes if the model's version is not the one that the reference ended with. Ask whether that was planned.",
            "mmc_model_version_changed",
        ),
        rate(
            "Images with no result",
            "The share of the last week's images that the model did not answer.",
            "mmc_results_missing",
            MODEL,
        ).span(8),
        p.graph(
            "Time to a result",
            "From an image to the model's answer, over the latest days. It is empty without the column `result_at`.",
            [
                Line("Half within", seconds("median")),
                Line("Nine in ten within", seconds("p90"), p.ORANGE),
                Line("Half, usually", seconds("reference_median"), p.SKY, p.DASHED),
                Line("Nine in ten, usually", seconds("reference_p90"), p.GREY, p.DOTTED),
            ],
            "s",
        )
        .min(0)
        .span(8),
        p.graph(
            "Labelled images",
            "The latest window's images whose true answer is known, for the finding with the most. Labels arrive late, "
            "and with few of them every measure is noisy.",
            [Line("Images", over_time(f"mmc_labelled_images{{{SITE}}}"))],
        )
        .min(0)
        .span(8),
        _each("yes_finding", positives),
    ]
