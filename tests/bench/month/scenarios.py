"""A scenario for each table of the month, with its sides and its targets."""

from functools import partial

from tests.bench.engines import ICEPRESS, SPARK
from tests.bench.month import figures
from tests.bench.month.cycles import run_first_hours, run_month
from tests.bench.month.maintainers import SPARK_RULES, IcepressMaintainer, SparkMaintainer
from tests.bench.month.tables import TABLES, MonthTable
from tests.bench.scenario import Scenario, Side, Target

QUERY_TARGETS = [
    Target(figures.MEAN_FULL_SCAN, 1.3),
    Target(figures.WORST_FULL_SCAN, 1.3),
    Target(figures.MEAN_FILTERED, 1.3),
    Target(figures.WORST_FILTERED, 1.3),
]


def _sides(design: MonthTable) -> list[Side]:
    by_spark_rules = partial(IcepressMaintainer, options=SPARK_RULES)
    return [
        Side(ICEPRESS.name, partial(run_month, design, IcepressMaintainer), once=True),
        Side("rules=spark", partial(run_month, design, by_spark_rules), "spark-rules", once=True),
        Side(SPARK.name, partial(run_first_hours, design, SparkMaintainer), SPARK.key, once=True),
    ]


def _targets(design: MonthTable) -> list[Target]:
    if design.upserts:
        return [
            Target(figures.WRITTEN, 6),
            Target(figures.EQUALITY_HOURS, 1),
            Target(figures.OTHER_DELETE_FILES, 3),
            *QUERY_TARGETS,
        ]
    return [
        Target(figures.WRITTEN, 8 if design.order else 5),
        Target(figures.SMALL_FILES_AFTER, 12),
        Target(figures.SMALL_FILES_BEFORE, 12),
        *QUERY_TARGETS,
    ]


MONTH_SCENARIOS = {
    name: Scenario(design.title, _sides(design), _targets(design))
    for name, design in TABLES.items()
}
