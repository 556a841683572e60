"""Scenes in which a clean-up is half done, as they would stay if its process were killed."""

from tests.released.cloud import TABLE, Cloud
from tests.released.contents import rows_in
from tests.released.scenes import Scene, Scenes
from tests.support.aws.proxy import after, backdate_listing, first
from tests.support.aws.tables import BUCKET


def expiry(cloud: Cloud) -> Scenes:
    table = cloud.new_table()
    table.overwrite()
    before = set(cloud.locations(f"s3://{BUCKET}/"))
    scenes = {}

    def capture_as(name: str):
        return lambda: scenes.update({name: Scene.capture(cloud)})

    cloud.proxy.on("UpdateTable", after(capture_as("expiry-after-its-commit")), times=1)
    cloud.proxy.on("DeleteObjects", first(capture_as("expiry-before-its-deletes")), times=1)
    cloud.icepress("expire", TABLE, "--older-than", "0s")

    for name, scene in scenes.items():
        scene.notes = {"dead": sorted(before - set(cloud.locations())), "rows": rows_in(table)}
        yield name, scene


def orphan_removal(cloud: Cloud) -> Scenes:
    table = cloud.new_table()
    orphans = [f"s3://{BUCKET}/{key}" for key in table.put("data/a.parquet", "data/b.parquet")]
    notes = {"dead": sorted(orphans), "rows": rows_in(table)}
    scenes = []
    cloud.proxy.on("ListObjects", backdate_listing)
    cloud.proxy.on("DeleteObjects", first(lambda: scenes.append(Scene.capture(cloud, **notes))))
    cloud.icepress("orphans", TABLE)
    yield "orphans-before-their-deletes", scenes[0]


RECORDERS = (expiry, orphan_removal)
