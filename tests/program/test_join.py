"""A trace with a report."""

from dataclasses import replace

import pytest
from support import DEMO, record, report

from warpsight.program import diagnose_program
from warpsight.readers.traces import open_traces

NAIVE = record(DEMO)
FINDING = report(DEMO)[0].diagnose().findings[0]
COLD_US = report(DEMO)[0].diagnose().duration_ns / 1000
SHAPE = {"grid": NAIVE.grid, "block": NAIVE.block}


def joined(program, *launches):
    return diagnose_program(open_traces([str(program.save())]), launches)


def test_a_kernels_fix_is_a_share_of_the_step_on_its_warm_time(program, cli):
    for _ in program.steps():
        program.launch(NAIVE.demangled, 400, **SHAPE)
        program.launch("other", 600)
    result = cli(program.save(), DEMO, "--format", "json").json["program"]
    top, (profiled,) = result["findings"][0], result["profiled"]
    assert (top["cause"], top["launch"]) == (FINDING.cause, 0)
    assert top["saving"] == pytest.approx(0.4 * FINDING.saving, abs=0.005)
    assert top["where"][0]["line"] == FINDING.where[0].line
    assert (profiled["warm_ns"], profiled["cold_ns"]) == (400_000, report(DEMO)[0].diagnose().duration_ns)
    assert "under ncu" in cli(program.save(), DEMO).out


def test_a_kernels_fix_waits_its_turn_while_the_host_is_the_limit(program):
    for _ in program.steps():
        program.compute(3000)
        program.launch(NAIVE.demangled, 1000, **SHAPE)
    result = joined(program, NAIVE)
    assert [finding.cause for finding in result.findings] == ["host_work"]
    assert [stage.cause for stage in result.plan][:2] == ["host_work", FINDING.cause]


@pytest.mark.parametrize("other", [{"block": [7, 1, 1]}, {"registers per thread": 255}])
def test_specialisations_of_one_name_stay_apart(program, other):
    for _ in program.steps():
        program.launch(NAIVE.name, COLD_US, **SHAPE)
        program.launch(NAIVE.name, COLD_US * 2, **SHAPE | other)
    result = joined(program, NAIVE)
    assert [(one.step_calls, one.warm_ns) for one in result.profiled] == [(1, pytest.approx(COLD_US * 1000, abs=2))]
    assert "33%" in result.caveats[0]


def test_a_launch_on_another_grid_is_neither_shown_nor_priced(program):
    for _ in program.steps():
        program.launch(NAIVE.name, COLD_US, **SHAPE | {"grid": [3, 1, 1]})
    result = joined(program, NAIVE)
    assert result.profiled == ()
    assert not [finding for finding in result.findings if finding.launch is not None]
    assert "other launch shapes" in result.caveats[0]


def test_one_grid_with_two_problem_sizes_is_told_apart_by_time(program):
    for _ in program.steps():
        program.launch(NAIVE.name, COLD_US, **SHAPE)
        program.launch(NAIVE.name, COLD_US * 9, **SHAPE)
    result = joined(program, replace(NAIVE, index=5, grid=(4, 1, 1)), NAIVE)
    assert [(kernel.launch, kernel.step_calls) for kernel in result.profiled] == [(0, 1)]
    assert result.profiled[0].warm_ns == pytest.approx(COLD_US * 1000, abs=2)


def test_a_small_grid_with_another_time_is_another_problem(program):
    for _ in program.steps():
        program.launch(NAIVE.name, COLD_US * 9, **SHAPE | {"grid": [132, 1, 1]})
    assert joined(program, replace(NAIVE, grid=(132, 1, 1))).profiled == ()


def test_the_kernels_floor_is_kept(program, cli):
    for _ in program.steps():
        program.launch(NAIVE.name, COLD_US, **SHAPE)
    (profiled,) = cli(program.save(), DEMO, "--format", "json").json["program"]["profiled"]
    assert profiled["floor_ns"] == report(DEMO)[0].diagnose().floor_ns
    assert "At best about" in cli(program.save(), DEMO).out


def test_a_kernel_at_its_roof_says_to_stop(program, cli):
    tuned = next(launch for launch in report(DEMO) if launch.diagnose().at_roof)
    for _ in program.steps():
        program.launch(tuned.demangled, tuned.diagnose().duration_ns / 1000, grid=tuned.grid, block=tuned.block)
    assert "stop tuning" in cli(program.save(), DEMO, "--format", "json").json["program"]["conclusion"]


def test_templates_match_across_demanglers_and_only_with_their_own_functor(program):
    traced = "void at::native::each<4, at::native::(anonymous namespace)::{}<float>, true>(int, std::array<char*, 2ul>)"
    for _ in program.steps():
        program.launch(traced.format("AddFunctor"), COLD_US, **SHAPE)
        program.launch(traced.format("MulFunctor"), COLD_US * 2, **SHAPE)
    printed = "void at::native::each<(int)4, at::native::<unnamed>::AddFunctor<float>, (bool)1>(int, T2)"
    result = joined(program, replace(NAIVE, name="each", demangled=printed))
    assert [one.name for one in result.profiled] == [traced.format("AddFunctor")]


def test_a_report_of_another_program_is_said_to_be(program):
    for _ in program.steps():
        program.launch("k", 100)
    assert "same program" in joined(program, NAIVE).caveats[0]


@pytest.mark.parametrize(("kernels", "expected"), [(1, 2 * 4 * 1024 * 1024), (2, None)])
def test_recorded_shapes_give_the_footprint_of_an_operators_only_kernel(program, monkeypatch, kernels, expected):
    given = []

    def diagnose(launch, footprint_bytes, argument_bytes):
        given.append(footprint_bytes)
        return report(DEMO)[0].diagnose()

    monkeypatch.setattr("warpsight.program.fixes.from_report.diagnose", diagnose)
    for _ in program.steps():
        with program.span("aten::neg", "cpu_op", **{"Input Dims": [[1024, 1024]], "Input type": ["float"]}):
            for name in (NAIVE.name, "second")[:kernels]:
                program.launch(name, COLD_US, **SHAPE)
    joined(program, NAIVE)
    assert given == [expected]


@pytest.mark.parametrize(("call", "expected"), [("LaunchKernel", 4096), ("GraphLaunch", None)])
def test_the_measured_arguments_reach_the_kernel_unless_a_graph_launches_it(program, monkeypatch, call, expected):
    given = []

    def diagnose(launch, footprint_bytes, argument_bytes):
        given.append(argument_bytes)
        return report(DEMO)[0].diagnose()

    monkeypatch.setattr("warpsight.program.fixes.from_report.diagnose", diagnose)
    for _ in program.steps():
        program.run(program.call(call), NAIVE.name, COLD_US, 7, **SHAPE)
    path = program.save(warpsight={"live": {"argument_bytes": {NAIVE.name: 4096}}})
    diagnose_program(open_traces([str(path)]), [NAIVE])
    assert given == [expected]
