"""The Python package in programs of its own: pools, threads, Ctrl-C, the command and the manual."""

import re
import signal
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from pyiceberg.catalog.sql import SqlCatalog
from sqlalchemy import event

from tests.support.aws.emulator import wait_for
from tests.support.aws.proxy import after, first
from tests.support.bindings.python_package import PROJECT, start_script
from tests.support.bindings.python_package import icepress as icepress
from tests.support.bindings.python_package import site as site
from tests.support.cli import HANG_SECONDS
from tests.support.paths import REPOSITORY

MANUAL = (REPOSITORY / "docs" / "python.md").read_text()
EXAMPLES = re.findall(r"^```python\n(.*?)^```$", MANUAL, re.DOTALL | re.MULTILINE)

POOL = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
import icepress

if __name__ == "__main__":
    method, catalog = sys.argv[1:]
    plan = icepress.plan("db.t", catalog=catalog)
    # This starts the engine's threads, of which a fork has none.
    results = [icepress.rewrite(plan.chunks[0])]
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        results += pool.map(partial(icepress.rewrite, catalog=catalog), plan.chunks[1:])
        failed = pool.submit(icepress.inspect, "db.absent", catalog=catalog).exception()
    report = icepress.commit("db.t", plan, results, catalog=catalog)
    print(len(results), report.status, failed.kind, "pyiceberg" in sys.modules)
"""

INTERRUPTED = """
import os, signal, sys
import icepress

def announce(*arguments):
    print("Stopping", file=sys.stderr, flush=True)
    signal.default_int_handler(*arguments)

signal.signal(signal.SIGINT, announce)
try:
    icepress.compact("db.t", catalog="glue")
except KeyboardInterrupt:
    print("interrupted", flush=True)
    # At once, so that nothing can be cleaned up afterwards.
    os._exit(0)
"""


def command() -> str:
    """What an installer writes for the script that the project declares."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    module, function = project["scripts"]["icepress"].split(":")
    return f"import sys\nfrom {module} import {function}\nsys.exit({function}())"


@pytest.mark.parametrize(
    ("method", "site"),
    [("fork", "sqlite"), ("fork", "rest"), ("spawn", "sqlite")],
    indirect=["site"],
)
def test_chunks_are_rewritten_in_a_process_pool_and_committed(site, method):
    table = site.table(regions=("eu", "us", "asia"))

    outcome = start_script(site, POOL, method, site.address).wait()

    assert outcome.stdout.split() == ["3", "committed", "not_found", "False"]
    table.assert_compacted(files=3)


@pytest.mark.parametrize("site", ["rest"], indirect=True)
def test_other_threads_run_during_a_call(icepress, site):
    """The proxy is a thread of this process, too: were the GIL held, it could not answer."""
    table = site.table()
    arrived, released = threading.Event(), threading.Event()
    site.servers.gateway.on("CommitTable", first(lambda: (arrived.set(), released.wait())))

    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(icepress.compact, table.name, catalog=site.address)
        try:
            assert arrived.wait(HANG_SECONDS)
            assert icepress.inspect(table.name, catalog=site.address).files == 5
        finally:
            released.set()

    assert call.result().status == "committed"


def test_a_commit_waits_for_a_pyiceberg_writer_on_another_thread(icepress, site):
    """Each has its own copy of SQLite, and the usual file locks do not hold within a process."""
    table = site.table()
    where = {"table": table.name, "catalog": site.address}
    plan = icepress.plan(**where)
    results = [icepress.rewrite(chunk) for chunk in plan.chunks]
    calls = []

    def commit_inside_the_writers_transaction(_connection):
        calls.append(pool.submit(icepress.commit, **where, plan=plan, results=results))
        # Time in which to do harm. A slow machine can only make the test weaker.
        wait(calls, timeout=0.5)

    with ThreadPoolExecutor(1) as pool:
        event.listen(
            site.catalog.engine, "commit", commit_inside_the_writers_transaction, once=True
        )
        table.append()

    assert calls[0].result().status == "committed"
    table.assert_compacted(files=2)


def interrupt_after_a_file_is_written(site, code: str, *arguments: object):
    """S3 stores the new file, and answers only when the program has said that it got SIGINT."""
    table, proxy = site.table(), site.servers.aws_proxy
    before, said = table.objects(), []

    def interrupt():
        running.process.send_signal(signal.SIGINT)
        said.append(running.process.stderr.readline())

    proxy.on("PutObject", after(interrupt), key="parquet", times=1)
    running = start_script(site, code, *arguments, AWS_ENDPOINT_URL=proxy.url)
    wait_for(lambda: said or running.process.poll() is not None)
    outcome = running.wait(expect=None)

    assert [line[:8] for line in said] == ["Stopping"], outcome
    assert table.objects() == before
    table.assert_not_compacted()
    return outcome


@pytest.mark.parametrize("site", ["glue"], indirect=True)
def test_ctrl_c_is_raised_once_the_unfinished_files_are_removed(site):
    assert interrupt_after_a_file_is_written(site, INTERRUPTED).stdout == "interrupted\n"


@pytest.mark.parametrize("site", ["glue"], indirect=True)
def test_the_command_handles_ctrl_c_with_no_traceback(site):
    outcome = interrupt_after_a_file_is_written(
        site, command(), "--catalog=glue", "compact", "db.t"
    )

    assert outcome.exit_status == 1
    assert "Traceback" not in outcome.stderr


def test_the_command_is_the_whole_command_line(icepress, site):
    table = site.table()

    done = start_script(site, command(), "--catalog", site.address, "--json", "compact", table.name)
    version = start_script(site, command(), "--version")
    mistaken = start_script(site, command(), "compakt")

    assert done.wait().report["status"] == "committed"
    assert version.wait().stdout.split() == ["icepress", icepress.__version__]
    assert "Usage: icepress" in mistaken.wait(2).stderr
    table.assert_compacted()


@pytest.mark.slow
@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_each_example_of_the_manual_compacts_the_table(site, number):
    site.catalog = SqlCatalog("default", uri=site.address)
    table = site.table("sales.orders", regions=("eu", "us"))

    start_script(site, EXAMPLES[number], PYICEBERG_CATALOG__DEFAULT__URI=site.address).wait()

    assert any("icepress-" in file for file in table.files())
    assert table.rows() == table.written
    site.catalog.close()


def test_the_manual_names_all_that_the_package_exports(icepress):
    public = {name for name in vars(icepress) if not name.startswith("_")}

    assert public == set(icepress.__all__)
    assert {name for name in public if not re.search(rf"`{name}\b", MANUAL)} == set()
    assert EXAMPLES
