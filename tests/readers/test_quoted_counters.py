from support import DATA, DEMO, report

from warpsight.model import DictStore, RuleResult
from warpsight.readers.text.quoted import with_quoted


def test_the_details_page_gives_the_reports_causes():
    for printed, recorded in zip(report(DATA / "readers" / "details.txt"), report(DEMO), strict=False):
        assert [one.cause for one in printed.diagnose().findings] == [one.cause for one in recorded.diagnose().findings]
    name = "memory_l1_wavefronts_shared_ideal"
    assert report(DATA / "readers" / "details.txt")[1][name] == report(DEMO)[1][name]


def test_excess_wavefronts_need_the_hardware_to_agree():
    said = "resulting in a total of 2048 excessive wavefronts (13% of the total 15360 wavefronts)."
    assert not with_quoted(DictStore({}), [RuleResult("", "", "optimization", said)]).names()


def test_later_launches_of_a_module_keep_its_cubin():
    assert all(launch._record.details.modules()[0].load().cubin.startswith(b"\x7fELF") for launch in report(DEMO))
