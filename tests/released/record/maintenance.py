"""Scenes with what unattended runs keep: history, standing, holds, names, leases and the policy."""

from tests.released.cloud import DATABASE, STATE, TABLE, Cloud
from tests.released.record import policies
from tests.released.scenes import Scene, Scenes
from tests.support.aws.proxy import first
from tests.support.warehouse import Warehouse

FAILURES_BEFORE_SUSPENSION = 4


def maintained(cloud: Cloud) -> Scenes:
    """The standing holds a hash of every option, so it depends on their names and their order."""
    cloud.new_table(properties={"icepress.min-input-manifests": "5", "icepress.due_after": "2h"})
    cloud.put(f"{STATE}/policy.toml", policies.ENCODINGS["utf-16-little-endian"])
    assert cloud.icepress("maintain", TABLE)["status"] == "done"
    (inspection,) = cloud.icepress("inspect", TABLE)["tables"]
    settings = [setting for setting in inspection["settings"] if setting["source"] != "default"]
    scene = _with_status(cloud, settings=settings)
    scene.files = {f"{name}.toml": content for name, content in policies.ENCODINGS.items()}
    yield "history-of-a-success", scene


def suspended(cloud: Cloud) -> Scenes:
    table = cloud.new_table(properties={"icepress.min-input-files": "2"})
    put_back = table.lose_a_file()
    for _ in range(FAILURES_BEFORE_SUSPENSION):
        cloud.icepress("maintain", TABLE, expect=1)
    put_back()
    yield "history-of-a-suspension", _with_status(cloud)


def without_a_uuid(cloud: Cloud) -> Scenes:
    """The state of such a table is kept under a hash of its location."""
    table = cloud.new_table(files=0, properties={"format-version": "1"})
    with table.edit_metadata() as metadata:
        del metadata["table-uuid"]
    cloud.icepress("maintain", TABLE)
    assert cloud.locations("/history/at-")
    yield "history-without-a-uuid", _with_status(cloud)


def unreadable(cloud: Cloud) -> Scenes:
    """One table's UUID is known from an earlier run. The other has only ever had a name."""
    known = cloud.new_table("known", files=1)
    cloud.icepress("maintain", known.name)
    for table in (known, cloud.new_table("unknown", files=0)):
        cloud.put(table.load().metadata_location, "damaged")
    cloud.icepress("maintain", f"{DATABASE}.unknown", expect=1)
    assert cloud.locations("/history/named-")
    yield "history-of-unreadable-tables", _with_status(cloud)


def over_the_daily_cap(cloud: Cloud) -> Scenes:
    table = cloud.new_table(properties={"icepress.min-input-files": "2"})
    (outcome,) = cloud.icepress("maintain", TABLE)["tables"]
    table.append(2)
    yield "bytes-of-the-day", Scene.capture(cloud, bytes=outcome["compaction"]["bytes_rewritten"])


def paused(cloud: Cloud) -> Scenes:
    cloud.new_table()
    cloud.icepress("pause", TABLE)
    yield "paused", Scene.capture(cloud)

    # The pause stays with the old table's UUID, and gives up the name.
    old = cloud.table().load().metadata_location
    cloud.lake.table("events", files=0, folder=f"{DATABASE}/rebuilt/", database=DATABASE)
    cloud.icepress("resume", TABLE)
    cloud.lake.catalog.register_table((DATABASE, "old"), old)
    yield "history-of-a-pause-that-lost-its-name", _with_status(cloud)


def paused_in_sqlite(cloud: Cloud) -> Scenes:
    """Such a hold names its catalog by the path of its file, for which the scene has a stand-in."""
    warehouse = Warehouse(cloud.folder / "sqlite")
    warehouse.register(TABLE, cloud.new_table(files=0).load().metadata_location)
    cloud.icepress("pause", TABLE, catalog=warehouse.uri)
    scene = Scene.capture(cloud, catalog_file="CATALOG_FILE")
    holds = f"{STATE}/holds.json"
    path = bytes(warehouse.database.resolve())
    assert path in scene.objects[holds]
    scene.objects[holds] = scene.objects[holds].replace(path, b"CATALOG_FILE")
    yield "paused-in-sqlite", scene


def leased(cloud: Cloud) -> Scenes:
    cloud.new_table(properties={"icepress.min-input-files": "2"})
    scenes = []
    cloud.proxy.on("UpdateTable", first(lambda: scenes.append(Scene.capture(cloud))), times=1)
    cloud.icepress("maintain", TABLE)
    yield "leased", scenes[0]


def _with_status(cloud: Cloud, **notes: object) -> Scene:
    """The scene, with what the release's `status` and `history` say of it."""
    status = cloud.icepress("status")["tables"]
    history = cloud.icepress("history")["tables"]
    return Scene.capture(cloud, status=status, history=history, **notes)


RECORDERS = (
    maintained,
    suspended,
    without_a_uuid,
    unreadable,
    over_the_daily_cap,
    paused,
    paused_in_sqlite,
    leased,
)
