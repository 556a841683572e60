"""Text that tries to leave the quotes of an SQL statement."""

HOSTILE = (
    "it's",
    'say "hi"',
    "back\\slash\\",
    "\\' OR true --",
    "'); DROP TABLE db.canary; --",
    "`tick`",
    "${spark.master} ${env:HOME} $HOME",
    "/* open",
    "two\nlines\r\t",
    "\\u0027 100%_ é 🧊",
)


def literal(text: str) -> str:
    """As `--where` takes it."""
    return "'" + text.replace("'", "''") + "'"
