import dataclasses

import pytest
from support import ROOT, record

from warpsight.model import Details, DictStore

SHAPES = ROOT / "examples" / "timeline" / "shapes.ncu-repz"


class _Edited(Details):
    def __init__(self, original, streams):
        super().__init__(original.device())
        self.modules = original.modules
        self.sm_samples = lambda: streams


@pytest.fixture
def edited():
    """A launch of shapes.ncu-repz with each SM's block passed through `change`, and these metrics replaced."""

    def edit(change=lambda block: block, values=None, instances=None, without=(), index=0):
        launch = record(SHAPES, index)
        streams = tuple(
            stream._replace(blocks=tuple(map(change, stream.blocks))) for stream in launch.details.sm_samples()
        )
        names = [name for name in launch.metrics.names() if not name.startswith(tuple(without))]
        metrics = {name: launch.metrics.get(name) for name in names}
        metrics |= {name: metrics[name]._replace(value=value) for name, value in (values or {}).items()}
        lists = {name: launch.metrics.instances(name) for name in names if "sampl" in name or "Triage" in name}
        store = DictStore(metrics, lists | (instances or {}))
        return dataclasses.replace(launch, metrics=store, details=_Edited(launch.details, streams))

    return edit
