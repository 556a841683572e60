"""Records this checkout, with the binaries in ICEPRESS_BIN_DIR, as a release.

python -m tests.released.record v2
"""

import argparse
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.released.cloud import Cloud
from tests.released.facts import write_facts
from tests.released.interfaces import INTERFACES
from tests.released.record import bindings, cleanups, dispatch, executions, maintenance, plans
from tests.released.releases import FOLDER
from tests.released.scenes import Scene, write_scenes
from tests.support.aws.emulator import Emulator
from tests.support.aws.tables import Lake
from tests.support.paths import REPOSITORY

MODULES = (plans, cleanups, maintenance, dispatch, executions, bindings)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.released.record")
    parser.add_argument("release", help="the name of its new folder, such as v2")
    folder = FOLDER / parser.parse_args().release
    if folder.exists():
        parser.error(f"{folder.name} is recorded already, and a recording is never changed")

    with emulated_cloud() as cloud:
        scenes = record_scenes(cloud)
        facts = {}
        for name, describe in INTERFACES.items():
            print(f"Describing {name}")
            cloud.clear()
            facts[name] = describe(cloud)

    folder.mkdir()
    write_scenes(folder, scenes)
    for name, described in facts.items():
        write_facts(folder / "interfaces" / f"{name}.txt", described)
    shutil.copy(REPOSITORY / "statemachine" / "maintain.asl.json", folder)
    # The Rust test includes these.
    (folder / "serialised").mkdir()
    for piece in bindings.PIECES:
        name = f"{piece}.json"
        (folder / "serialised" / name).write_bytes(scenes["python"].files[name])


@contextmanager
def emulated_cloud() -> Iterator[Cloud]:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with TemporaryDirectory(prefix="icepress-") as scratch:
        emulator = Emulator(Path(scratch))
        emulator.start({})
        try:
            with closing(Cloud(Lake(emulator), Path(scratch))) as cloud:
                yield cloud
        finally:
            emulator.stop()


def record_scenes(cloud: Cloud) -> dict[str, Scene]:
    scenes = {}
    for module in MODULES:
        for recorder in module.RECORDERS:
            cloud.clear()
            for name, scene in recorder(cloud):
                print(f"Recorded {name}")
                for trace in (str(cloud.folder), str(REPOSITORY), "127.0.0.1"):
                    assert trace not in repr(scene), f"{name} holds {trace}"
                scenes[name] = scene
    return scenes


if __name__ == "__main__":
    main()
