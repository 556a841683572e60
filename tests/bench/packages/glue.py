"""The emulator's Glue, since the functions know no other catalog. The files stay in MinIO."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.bench import s3
from tests.bench.workload import Job
from tests.support.aws.emulator import Emulator


@contextmanager
def in_glue(job: Job) -> Iterator[dict[str, str]]:
    """Lends the job's table to Glue, and yields the variables that lead to it and to its files.

    When the block ends, the job's own catalog is given what was committed.
    """
    assert job.proxy is not None
    database, name = job.table.name.split(".")
    emulator = Emulator(job.scratch)
    emulator.start({"AUTH": "false"})
    try:
        glue = emulator.client("glue")
        parameters = {"table_type": "ICEBERG", "metadata_location": job.table.metadata_location()}
        glue.create_database(DatabaseInput={"Name": database})
        glue.create_table(
            DatabaseName=database,
            TableInput={"Name": name, "TableType": "EXTERNAL_TABLE", "Parameters": parameters},
        )
        yield {
            "AWS_ENDPOINT_URL": emulator.url,
            "AWS_ENDPOINT_URL_S3": job.proxy.url,
            "AWS_ACCESS_KEY_ID": s3.KEY,
            "AWS_SECRET_ACCESS_KEY": s3.SECRET,
        }

        table = glue.get_table(DatabaseName=database, Name=name)["Table"]
        update = "UPDATE iceberg_tables SET metadata_location = ?"
        job.table.warehouse.query(update, table["Parameters"]["metadata_location"])
    finally:
        emulator.stop()
