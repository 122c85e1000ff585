"""What the balance study found."""

from itertools import combinations

from meltwatch_training.studies import charts
from meltwatch_training.studies.balance_fits import Method
from meltwatch_training.studies.comparison import MethodComparison
from meltwatch_training.studies.criteria import TITLES
from meltwatch_training.studies.ranking import Friedman
from meltwatch_training.studies.settings import BalanceSettings, is_pretrained
from meltwatch_training.studies.study import ReportSection, Row, Study

OWN_MIX = "own mix"
CRITERIA = ("sensitivity", "f_score", "auc", "average_precision")


def report_balance(
    comparison: MethodComparison, methods: list[Method], settings: BalanceSettings, data: str
) -> Study:
    level = comparison.levels[-1]
    # train sets its own threshold, so only the order of the scores matters. Ties go to the simpler.
    best = max(methods, key=lambda each: comparison.mean("average_precision", level, str(each)))
    clustered = best.balance in ("cos", "cada") and is_pretrained(settings.embedding)
    recommendation = settings.for_train(
        model=settings.model,
        balance=best.balance,
        rotation_deg=best.rotation_deg,
        embedding=settings.embedding if clustered else None,
    )
    sections = [
        _evidence(comparison, level),
        comparison.by_level(
            CRITERIA,
            "Share of the defects that is synthetic",
            "Sensitivity and F-score are at the learner's own decision, as in the paper.",
        ),
        *_tests(comparison, methods, settings),
    ]
    advice = _advice(comparison, level, best, methods, settings)
    columns = {
        str(each): {"method": each.balance, "rotation_deg": each.rotation_deg} for each in methods
    }
    return Study(
        "balance",
        "Which balancer?",
        data,
        settings,
        advice,
        recommendation,
        sections,
        [row | columns[row["method"]] for row in comparison.fit_rows()],
    )


def _where(level: str) -> str:
    return "the data's own mix of classes" if level == OWN_MIX else f"{level} synthetic"


def _advice(
    comparison: MethodComparison,
    level: str,
    best: Method,
    methods: list[Method],
    settings: BalanceSettings,
) -> list[str]:
    value = comparison.mean("average_precision", level, str(best))
    advice = [
        f"{'No balancing' if best.balance == 'none' else best} gives {settings.model} the highest "
        f"average precision at {_where(level)}: {value:.3f}."
    ]
    for name, title in (("none", "no balancing"), ("cada", "CADA, train's default,")):
        if best.balance != name:
            rivals = [str(each) for each in methods if each.balance == name]
            rival = max(rivals, key=lambda each: comparison.mean("average_precision", level, each))
            gain = comparison.gain(level, str(best), rival)
            verdict = "more than chance" if gain.low > 0 else "which may be chance"
            advice.append(f"Its lead over {title} is {gain}, {verdict}.")
    if level != OWN_MIX and settings.preset != "paper":
        advice.append("These frames have defects to spare, so this is advice for a scarcer set.")
    return advice + comparison.main_group_caution(level, str(best))


def _evidence(comparison: MethodComparison, level: str) -> ReportSection:
    estimates = {method: comparison.precision(level, method) for method in comparison.methods}
    return ReportSection(
        "evidence",
        f"At {_where(level)}",
        "train sets its own threshold, so average precision decides. The intervals resample whole "
        "groups. The same frames chose the winner and gave its figure, which flatters it a little.",
        comparison.rows(level, ("sensitivity", "false_alarm_rate", *CRITERIA[1:])),
        [charts.intervals("Average precision", estimates)],
    )


def _tests(
    comparison: MethodComparison, methods: list[Method], settings: BalanceSettings
) -> list[ReportSection]:
    """For each rotation range, the six balancers over the paper's shares."""
    shares = [level for level in comparison.levels if level != OWN_MIX]
    ranks: list[Row] = []
    pairs: list[Row] = []
    diagrams = []
    for angle in settings.rotation_deg:
        six = [each for each in methods if each.rotation_deg in (None, angle)]
        names, rotation = [each.name for each in six], f"±{angle:g}°"
        tests = {
            TITLES[each]: Friedman.of(comparison.results(each, shares, list(map(str, six))))
            for each in CRITERIA
        }
        for title, test in tests.items():
            ranks.append(
                {"Rotation": rotation, "Criterion": title, "Friedman p": test.p}
                | dict(zip(names, test.ranks.tolist(), strict=True))
                | {"Critical difference": test.critical_difference}
            )
            diagrams.append(charts.critical_difference(f"{title}, {rotation}", names, test))
        pairs += [
            {"Rotation": rotation, "Pair": f"{names[first]} and {names[second]}"}
            | {title: test.nemenyi_p(first, second) for title, test in tests.items()}
            for first, second in combinations(range(len(six)), 2)
        ]
    note = (
        f"Mean ranks over the {len(shares)} shares of every repeat; 1 is best. A bar "
        "joins methods that the tests cannot tell apart at the 5% level. The repeats reuse the "
        "same frames, so the tests speak of this data set, not of new material."
    )
    return [
        ReportSection("friedman", "Friedman test and critical differences", note, ranks, diagrams),
        ReportSection("nemenyi", "Nemenyi test", "The p-value of each pair.", pairs, folded=True),
    ]
