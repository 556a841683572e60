"""Cases and findings as lines of text, which can be printed as they come."""

from tests.bench.shapes.shape import MIB
from tests.bench.shapes.survey import Case, Finding
from tests.bench.shapes.trial import Ending

LAYOUT = "{:<18} {:>4} {:<38} {:>8} {:>10} {:>8} {:>6} {:>6} {:>7}  {}"
HEADING = LAYOUT.format(
    "Kind",
    "Seed",
    "Job",
    "Disk MiB",
    "Budget MiB",
    "Peak MiB",
    "CPU s",
    "Ratio",
    "At most",
    "Result",
)


def case_line(case: Case) -> str:
    shape = case.shape
    files = shape.files * shape.copies * shape.manifests
    return f"{case.name}: {shape.description}; {files:,} files of {shape.rows:,} rows"


def finding_lines(finding: Finding) -> str:
    has_ratio = finding.ratio is not None
    lines = [
        LAYOUT.format(
            finding.case.kind,
            finding.case.seed,
            f"{finding.case.job} {finding.case.role}",
            f"{finding.stored_bytes / MIB:.1f}",
            finding.budget // MIB,
            finding.trial.peak_bytes // MIB,
            f"{finding.trial.cpu_seconds:.2f}",
            f"{finding.ratio:.2f}" if has_ratio else "",
            finding.at_most if has_ratio else "",
            _result(finding),
        )
    ]
    if finding.trial.problem:
        lines.append(f"    {finding.trial.problem}")
    if finding.script:
        lines.append(f"    To repeat it: {finding.script}")
    return "\n".join(lines)


def _result(finding: Finding) -> str:
    ending = finding.trial.ending
    if ending.is_failure or not finding.is_missed:
        return str(ending)
    if ending is Ending.REFUSED:
        return "refused, and MISSED"
    return "MISSED"
