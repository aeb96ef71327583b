"""The changes of a DataLoader: they are kept only where the program would still get the same batches."""

import itertools
import multiprocessing
import textwrap
import time
import weakref
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from warpsight.run.injected.warpsight_injected.tuner.batches import state_summary
from warpsight.run.injected.warpsight_injected.tuner.changes.loader_twins import LoaderTwin, StreamTwin
from warpsight.run.injected.warpsight_injected.tuner.messages import ChangeOffer
from warpsight.run.tune.timing import switches

LOADER = """
    import random, time
    import numpy as np
    import torch

    class Noisy(torch.utils.data.Dataset):
        generator = np.random.default_rng(0)
        def __len__(self):
            return 400
        def __getitem__(self, index):
            time.sleep(0.01)
            return {"x": torch.randn(8) + random.random() + np.random.rand(), "name": f"sample {index}"}

    model = torch.nn.Linear(8, 1, dtype=torch.float64)
    optimizer = torch.optim.RMSprop(model.parameters(), 1e-4)
    loader = torch.utils.data.DataLoader(Noisy(), batch_size=4, shuffle=True)
    while True:
        for batch in loader:
            model(batch["x"].double()).sum().backward()
            optimizer.step()
"""


def test_workers_are_kept_for_a_loader_that_augments_at_random(tuned, applied):
    result = tuned(LOADER)
    trial = result.trials[0]
    assert (trial.change, trial.status) == ("loader_workers", "kept") and trial.speedup > 1.4
    assert result.base_step_ns > 1.4 * result.exact_step_ns
    (line,), _ = applied(result.patch)
    assert line.startswith("loader = torch.utils.data.DataLoader(Noisy(), batch_size=4, shuffle=True, num_workers=")


def test_epochs_end_when_they_would_while_a_twin_takes_turns_with_a_loaders_workers(paused):
    source = LOADER.replace("return 400", "return 40").replace("shuffle=True", "num_workers=1")
    source = source.replace("for batch in loader:", "for number, batch in enumerate(loader, 1):")
    program = paused(source + "        assert number == 10\n")
    change = switches([program.offers["loader_prefetch"]])
    for active, steps in ((change, 3), ([], 12), (change, 25), ([], 12)):
        (reply,) = program.program.ask("time", 60, active=active, lead_in=1, steps=steps)
        assert reply["step_ns"] > 30e6  # one worker needs 40 ms for a batch, and none may be loaded in a pause


class Endless:
    """A sampler whose length is only nominal."""

    def __iter__(self):
        return itertools.cycle(range(10))

    def __len__(self):
        return 10


@pytest.fixture
def twin_for():
    """Gives the change to a deeper queue for a loader's iterator, in this process."""
    torch = pytest.importorskip("torch")

    def make(iterator, change_class=LoaderTwin):
        constructions = SimpleNamespace(own_iterators=weakref.WeakSet(), is_paused=False)
        step = SimpleNamespace(torch=torch, hooks=SimpleNamespace(constructions=constructions))
        offer = ChangeOffer("key", "loader_prefetch", "title", (), "")
        return change_class(step, offer, iterator, {"num_workers": 1}, {"prefetch_factor": 8}, None)

    return make


def loader_of(dataset, **arguments):
    return pytest.importorskip("torch").utils.data.DataLoader(dataset, num_workers=1, **arguments)


def test_a_twin_does_not_end_an_endless_sampler(twin_for):
    batches = iter(loader_of(range(10), sampler=Endless()))
    with ExitStack() as undo:
        twin_for(batches).switch_on(undo, None)
        assert len(list(itertools.islice(batches, 35))) == 35


def test_a_twin_loads_nothing_past_the_end_of_its_epoch(twin_for):
    loaded = multiprocessing.Value("i", 0)

    class Counted:
        def __len__(self):
            return 20

        def __getitem__(self, index):
            loaded.value += 1
            return index

    loader = loader_of(Counted())
    first_epoch = iter(loader)
    assert len(list(first_epoch)) == 20
    change = twin_for(first_epoch)
    with ExitStack() as undo:
        change.switch_on(undo, None)
        batches = iter(loader)
        assert len(list(itertools.islice(batches, 20))) == 20
        time.sleep(0.5)  # for the worker to load whatever it has been asked for
        assert loaded.value == 40 and next(batches, None) is None


@pytest.mark.parametrize("switched_at", range(1, 11))
def test_an_epoch_keeps_its_length_wherever_a_twin_is_switched_on_again(twin_for, switched_at):
    batches = iter(loader_of(range(10)))
    change = twin_for(batches)
    with ExitStack() as undo:
        change.switch_on(undo, None)
        count = len(list(itertools.islice(batches, switched_at)))
    with ExitStack() as undo:
        change.switch_on(undo, None)
        assert count + len(list(batches)) == 10


def test_an_epoch_that_was_left_early_does_not_shorten_the_next(twin_for):
    loader = loader_of(range(10), persistent_workers=True)
    with ExitStack() as undo:
        twin_for(iter(loader)).switch_on(undo, None)
        assert len(list(itertools.islice(loader, 5))) == 5
        batches = iter(loader)
    assert len(list(batches)) == 10


def test_an_epoch_starts_only_the_twins_workers_until_the_change_is_switched_off(twin_for):
    started = multiprocessing.Value("i", 0)

    def count_start(worker):
        with started.get_lock():
            started.value += 1

    loader = loader_of(range(10), worker_init_fn=count_start)
    first_epoch = iter(loader)
    assert len(list(first_epoch)) == 10 and started.value == 1
    with ExitStack() as undo:
        twin_for(first_epoch).switch_on(undo, None)
        assert len(list(loader)) == 10
        batches = iter(loader)
        samples = [int(batch) for batch in itertools.islice(batches, 4)]
        assert started.value == 1
    samples += map(int, batches)
    assert samples == list(range(10)) and started.value == 2


def test_a_stream_with_persistent_workers_is_read_in_each_epoch(twin_for):
    class Stream(pytest.importorskip("torch").utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(10))

    loader = loader_of(Stream(), persistent_workers=True)
    with ExitStack() as undo:
        twin_for(iter(loader), StreamTwin).switch_on(undo, None)
        assert [sum(1 for _ in loader) for _ in range(3)] == [10, 10, 10]


def test_workers_that_would_repeat_each_others_random_numbers_differ(paused):
    outputs = paused(LOADER.replace("np.random.rand()", "self.generator.random()")).check("loader_workers")
    assert outputs.status == "differ" and "generator of its own" in outputs.detail


@pytest.mark.parametrize(
    "caching",
    ["self.cache[index] = 1", "self.slots[index] = 1", "self.seen[index] = True", "CACHE.add(index)", "read(index)"],
)
def test_a_data_set_with_a_cache_gets_no_workers(caching):
    np = pytest.importorskip("numpy")
    source = f"""
        import functools
        CACHE, read = set(), functools.lru_cache(abs)
        class Samples:
            def __init__(self):
                self.cache, self.slots, self.seen = {{}}, [None] * 99, np.zeros(99, bool)
            def __getitem__(self, index):
                {caching}
    """
    variables = {"np": np}
    exec(compile(textwrap.dedent(source), "/project/samples.py", "exec"), variables)
    dataset = variables["Samples"]()
    before = state_summary(dataset)
    assert state_summary(dataset) == before
    dataset[50]
    assert state_summary(dataset) != before


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ("loader.dataset.noise += 0.01", "dataset.noise"),
        ("loader.dataset.memory.append(torch.ones(8))", "dataset.memory"),
        ("loader.dataset.labels[50] = float(batch['x'].sum())", "dataset.labels"),
    ],
)
def test_a_data_set_that_the_loop_changes_gets_no_workers(paused, change, path):
    state = "noise, labels, memory = 0.0, [0.0] * 99, collections.deque([torch.zeros(8)], maxlen=1)"
    source = LOADER.replace("generator = np.random.default_rng(0)", state).replace(
        "import random", "import collections, random"
    )
    outputs = paused(f"{source}            {change}\n").check("loader_workers")
    assert outputs.status == "differ" and f"The program changes `{path}` during an epoch" in outputs.detail


@pytest.mark.parametrize("collate", ["job.collate", "lambda samples: job.scale and default_collate(samples)"])
def test_a_collate_function_that_the_loop_changes_gets_no_workers(paused, collate):
    job = """
    from torch.utils.data import default_collate
    class Job:
        scale = 1.0
        def collate(self, samples):
            return {"x": self.scale * default_collate(samples)["x"]}
    import time; time.sleep(0.5)  # the tuner wraps functions and methods for as long as there is no model
    job = Job()
    """
    source = job + LOADER.replace("shuffle=True", f"collate_fn={collate}") + "            job.scale += 0.01\n"
    outputs = paused(source).check("loader_workers")
    assert outputs.status == "differ" and "The program changes `collate_fn." in outputs.detail


def test_a_change_between_epochs_and_a_timer_do_not_rule_workers_out(paused):
    source = LOADER.replace("generator = np.random.default_rng(0)", "epoch, seconds = 0, 0.0").replace("400", "12")
    source = source.replace("time.sleep(0.01)", "time.sleep(0.01); self.seconds += 0.01")
    program = paused(source + "        loader.dataset.epoch += 1\n")
    assert program.offers["loader_workers"].obstacle is None and program.check("loader_workers").status == "agree"


STREAM = """
    import random, time
    import torch

    class Readings(torch.utils.data.IterableDataset):
        generator, position = random.Random(0), 0
        def __iter__(self):
            for number in range(400):
                time.sleep(0.005)
                yield torch.randn(8) + random.random() + number

    model = torch.nn.Linear(8, 1, dtype=torch.float64)
    optimizer = torch.optim.RMSprop(model.parameters(), 1e-4)
    loader = torch.utils.data.DataLoader(Readings(), batch_size=4)
    while True:
        for batch in loader:
            model(batch.double()).sum().backward()
            time.sleep(0.02)
            optimizer.step()
"""


def test_a_stream_gets_one_worker(tuned, applied):
    result = tuned(STREAM)
    trial = result.trials[0]
    assert (trial.change, trial.status) == ("loader_workers", "kept") and trial.speedup > 1.3, trial.detail
    assert applied(result.patch)[0] == ["loader = torch.utils.data.DataLoader(Readings(), batch_size=4, num_workers=1)"]


def test_a_stream_can_get_its_worker_and_a_deep_queue_at_once(paused):
    added = paused(STREAM).patch("loader_prefetch")
    assert added == ["loader = torch.utils.data.DataLoader(Readings(), batch_size=4, num_workers=1, prefetch_factor=8)"]


def test_a_stream_that_remembers_its_place_gets_no_worker(paused):
    program = paused(STREAM.replace("time.sleep(0.005)", "self.position += 1"))
    assert "`dataset.position`" in program.offers["loader_workers"].obstacle
    assert "`dataset.position`" in program.offers["loader_prefetch"].obstacle


def test_a_stream_whose_worker_would_repeat_each_epoch_differs(paused):
    outputs = paused(STREAM.replace("random.random()", "self.generator.random()")).check("loader_workers")
    assert outputs.status == "differ" and "other samples each time" in outputs.detail


SAMPLER = """
    class Chooser:
        position, epoch = 0, 0
        def __init__(self):
            self.losses, self.order = torch.ones(400), list(range(400))
        def __iter__(self):
            self.epoch += 1
            random.shuffle(self.order)
            for number in range(100):
                yield torch.multinomial(self.losses, 4).tolist()
    sampler = Chooser()
"""


def with_sampler(arguments=""):
    source = LOADER.replace("    model = ", SAMPLER + "    model = ")
    return source.replace("batch_size=4, shuffle=True", f"batch_sampler=sampler{arguments}")


@pytest.mark.parametrize(("arguments", "change"), [("", "loader_workers"), (", num_workers=2", "loader_prefetch")])
def test_a_sampler_that_the_loop_changes_is_not_read_further_ahead(paused, arguments, change):
    outputs = paused(with_sampler(arguments) + "            sampler.losses[7] += 1\n").check(change)
    assert outputs.status == "differ" and "The program changes `sampler.losses`" in outputs.detail


def test_a_sampler_that_counts_its_place_is_not_read_ahead(paused):
    source = with_sampler().replace("yield torch", "self.position += 1; yield torch")
    outputs = paused(source).check("loader_workers")
    assert outputs.status == "differ" and "`sampler.position`" in outputs.detail


@pytest.mark.parametrize("batches", [2, 100])
def test_a_sampler_that_shuffles_for_each_epoch_gets_workers(paused, batches):
    source = with_sampler().replace("range(100)", f"range({batches})")
    assert paused(source).check("loader_workers").status == "agree"


def test_weights_that_pytorch_samples_once_an_epoch_may_change(paused):
    sampler = "sampler=torch.utils.data.WeightedRandomSampler(torch.ones(400), 400)"
    source = LOADER.replace("shuffle=True", sampler) + "            loader.sampler.weights[7] += 1\n"
    assert paused(source).check("loader_workers").status == "agree"


REBUILT = LOADER.replace("    loader = ", "    def make_loader(dataset):\n        return ").replace(
    "DataLoader(Noisy()", "DataLoader(dataset"
)


def test_a_data_set_that_is_made_anew_for_each_epoch_gets_workers(tuned):
    result = tuned(REBUILT.replace("in loader:", "in make_loader(Noisy()):").replace("400", "120"))
    trial = result.trials[0]
    assert (trial.change, trial.status) == ("loader_workers", "kept") and trial.speedup > 1.3, trial.detail


def test_a_data_set_that_is_made_anew_is_still_watched(paused):
    source = REBUILT.replace("in loader:", "in make_loader(dataset := Noisy()):").replace("400", "16")
    outputs = paused(source + "            dataset.noise = random.random()\n").check("loader_workers")
    assert outputs.status == "differ" and "The program changes `dataset.noise`" in outputs.detail


def test_a_line_that_also_makes_a_streams_loader_gets_no_workers(paused):
    loaders = """
    class Readings(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(8))
    loader, validation = make_loader(Noisy()), make_loader(Readings())
    while True:
"""
    source = REBUILT.replace(", shuffle=True", "").replace("    while True:\n", loaders)
    assert "would read all of" in (paused(source).offers["loader_workers"].obstacle or "")
