"""`--verify` reads what the store has kept of each new file."""

from tests.support.aws.proxy import refuse

OUR_FILES = r"icepress-.*\.parquet$"


def test_a_new_file_that_cannot_be_read_back_fails_its_chunk_at_once(icepress, lake, proxy):
    table = lake.table()
    proxy.on("GetObject", refuse(404, "NoSuchKey"), key=OUR_FILES)

    report = icepress("compact", table.name, "--verify", expect=1).report

    (failure,) = report["failures"]
    assert "verification failed" in failure["message"]
    assert len(proxy.seen("PutObject", key=OUR_FILES)) == 1
    table.assert_not_compacted()
