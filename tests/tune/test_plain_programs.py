"""Programs with no module, whose step is a call of one of their own functions or methods."""

import shutil

import pytest


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler on a CPU")
def test_the_hot_function_of_a_program_with_no_module_is_compiled(paused):
    program = paused("""
        import torch
        def smooth(grid):
            return (grid.roll(1) + grid.roll(-1)) / 2
        def advance(grid):
            return smooth(grid).mul(1.01).tanh()
        def main():
            grid = torch.randn(1000)
            while True:
                grid = advance(grid + 0.1)
        main()
    """)
    assert program.offers["compile"].title == "torch.compile of advance"
    assert program.patch("compile") == ["@torch.compile"]


def test_a_closure_that_only_updates_its_variables_is_the_step_and_is_checked_by_them(paused):
    program = paused("""
        import torch
        def make_step():
            weights, total = torch.randn(64, 64), torch.zeros(64)
            def step():
                nonlocal total
                total = 0.5 * total + (torch.randn(8, 64) @ weights).float().sum(0)
            return step
        step = make_step()
        while True:
            step()
    """)
    outputs = program.check("bf16")
    assert outputs.status == "agree" and not outputs.is_identical


SOLVER = """
    import torch
    def product(first, second):
        return first @ second
    class Solver:
        def __init__(self):
            self.weights, self.state, self.owner = torch.randn(64, 64) / 8, torch.randn(64, 64), self
        def advance(self):
            for _ in range(3):
                self.state = product(self.state, self.weights).tanh().float() + 0.1
    solver = Solver()
    def advance_global():
        solver.state = (solver.state @ solver.weights).tanh().float() + 0.1
    while True:
        STEP()
"""


def test_a_method_is_the_step_and_is_checked_by_its_objects_attributes(paused):
    program = paused(SOLVER.replace("STEP", "solver.advance"))
    assert program.offers["compile"].title == "torch.compile of Solver.advance"
    (patched,) = program.sources.patched([program.offers["compile"]]).values()
    assert b"    @torch.compile\n    def advance(self)" in patched
    outputs = program.check("bf16")
    assert outputs.status == "agree" and not outputs.is_identical


def test_a_wrong_attribute_of_a_global_object_differs(paused):
    source = SOLVER.replace("STEP", "advance_global").replace("+ 0.1", '+ 0.1 + torch.is_autocast_enabled("cpu")')
    outputs = paused(source).check("bf16")
    assert outputs.status == "differ" and "solver.state" in outputs.detail
