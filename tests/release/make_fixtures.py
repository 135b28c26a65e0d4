"""Write the fixtures in b556b53/ with that release's own code, from synthetic patients.

PYTHONPATH must name `host` and `firmware` in a checkout of b556b53. The argument is the output
directory, which must not exist. `expected.json` holds what the release reads back.
"""

import json
import os
import struct
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np

from holter_device import messages
from holter_device.board import segments
from holter_device.board.flash_store import FlashStore
from tinyholter import synthetic
from tinyholter.findings import Findings
from tinyholter.library import Library
from tinyholter.simulator import Simulator
from tinyholter.training.forest import INPUTS, Forest

VT_RUNS = synthetic.PATIENTS["vt-runs"]


def simulate(name, cycle, seconds, **settings):
    return Simulator(chosen=settings).run(synthetic.synthesise(name, cycle, seconds)).journal


def write_library():
    expected = {}
    with Library("library.db") as library:
        library.add(simulate("vt-runs", VT_RUNS, 100), patient="Synthetic A")
        library.add(simulate("af", "f", 120))
        library.add(simulate("patterns-only", "NNNNNNNV", 3700, patterns_only=1))
        library.add(simulate("unfinished", "NNNNNNNS", 150)[:-3])
        for summary in library.summaries():
            findings = library.findings(summary["id"])
            expected[summary["id"]] = {
                "summary": summary,
                "labels": findings.labels,
                "times": findings.times.tolist(),
                "ecg_sha256": sha256(findings.strip(0, findings.end)).hexdigest(),
                **{
                    name: getattr(findings, name)
                    for name in ("header", "end", "episodes", "risk", "patterns", "tallies")
                },
            }
    return expected


def write_journal_directory():
    """Store a session that ended, and one that a power cut interrupted while it created a file."""
    os.ilistdir = lambda directory: [(name,) for name in os.listdir(directory)]
    clock = struct.pack(messages.CLOCK_FORMAT, 2026, 3, 9, 21, 5, 7, 0)
    notes = [messages.note(messages.HOST_CLOCK, 0, clock), messages.note(messages.SYMPTOM, 500)]
    for name, cycle, seconds in (("ended", VT_RUNS, 720), ("interrupted", "NV", 150)):
        journal = simulate(name, cycle, seconds)
        fields = {**Findings(journal).header, "board": "0123456789ab", "start": "power"}
        del fields["origin"]
        store = FlashStore(messages.header(fields))
        for record in notes + journal[1 : None if name == "ended" else -3]:
            store.append(record)
            while store.urgent:
                store.save()
        store.close()
    Path(segments.path(2, "j", store._own.end)).touch()
    # Reading releases the sessions, so it works on a copy.
    os.mkdir("copy")
    Path("journal").copy_into("copy")
    os.chdir("copy")
    store, expected = FlashStore(b"\0session=next"), {}
    for _ in range(2):
        journal = [store.header, *(store.read(number)[1] for number in range(1, store.end))]
        expected[Findings(journal).header["name"]] = {
            "record_count": len(journal),
            "sha256": sha256(b"".join(journal)).hexdigest(),
            "labels": Findings(journal).labels,
        }
        store.release(store.end)
    os.chdir("..")
    os.removedirs("copy/journal")
    return expected


def write_forest():
    """Train on random features, of which the first two determine the class."""
    features = np.random.default_rng(0).integers(0, 256, (9000, INPUTS), np.uint8)
    labels = (features[:, 0] > 100).astype(np.uint8) + (features[:, 1] > 160)
    forest = Forest()
    forest.learn(features, labels, 3)
    forest.save(Path("rhythm-forest.json"))
    return {
        "features": features[:60].tobytes().hex(),
        "predictions": forest.predict(features[:60]).tolist(),
    }


if __name__ == "__main__":
    os.mkdir(sys.argv[1])
    os.chdir(sys.argv[1])
    results = {
        "library": write_library(),
        "journal": write_journal_directory(),
        "forest": write_forest(),
    }
    Path("expected.json").write_text(json.dumps(results) + "\n", encoding="utf-8")
