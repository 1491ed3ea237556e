"""Checks that TensorBoard's reader finds in a run's folder what metrics.jsonl has.

usage: check_events.py FOLDER
"""

import json
import math
import sys
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

folder = Path(sys.argv[1])
expected = {}
for line in (folder / "metrics.jsonl").read_text().splitlines():
    figures = json.loads(line)
    step = figures.pop("step")
    for name, value in figures.items():
        expected.setdefault(name, []).append((step, value))

events = EventAccumulator(str(folder)).Reload()
assert expected and sorted(events.Tags()["scalars"]) == sorted(expected)
for name, points in expected.items():
    for event, (step, value) in zip(events.Scalars(name), points, strict=True):
        assert event.step == step and math.isclose(event.value, value, rel_tol=1e-6), name
print(f"TensorBoard reads {sum(map(len, expected.values()))} figures of {len(expected)} kinds")
