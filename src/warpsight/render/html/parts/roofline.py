"""The roofline of one launch, or of several on one plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpsight.diagnose.results import Roofline, RooflinePoint
from warpsight.render.html import widgets as w
from warpsight.render.html.parts.plots import Line, Point, log_axis, plot
from warpsight.wording import figure, percent, quantity

_ALIKE = 1.3
"""Ceilings closer than this factor would print their names over one another."""


class Subject(NamedTuple):
    roofline: Roofline | None
    name: str = ""
    tone: str = "hot"


def roofline(*subjects: Subject) -> list[w.Widget]:
    placed = [
        (subject, point)
        for subject in subjects
        if subject.roofline
        for point in subject.roofline.points
        if point.intensity and point.flops_per_s > 0
    ]
    rooflines = [subject.roofline for subject in subjects if subject.roofline]
    if not placed:
        return [w.note(_why_not(rooflines))]
    bandwidth = next((one.peak_dram_bytes_per_s for one in reversed(rooflines) if one.peak_dram_bytes_per_s), None)
    peaks = {point.precision: point.peak_flops_per_s for _, point in placed if point.peak_flops_per_s}
    ridges = [peak / bandwidth for peak in peaks.values()] if bandwidth else []
    intensities = [point.intensity or 1 for _, point in placed]
    x = log_axis(
        "FLOP per byte of DRAM traffic", [*intensities, *ridges, *(ridge / 4 for ridge in ridges)], figure, 2.5
    )
    rates = [*(point.flops_per_s for _, point in placed), *peaks.values(), *([x.low * bandwidth] if bandwidth else [])]
    y = log_axis("FLOP/s", rates, lambda rate: quantity(rate, "flop/s").removesuffix("FLOP/s"), 1.8)
    lines: list[Line] = []
    above = float("inf")
    for precision, peak in sorted(peaks.items(), key=lambda item: -item[1]):
        name = f"{precision} peak, {quantity(peak, 'flop/s')}" if above / peak > _ALIKE else ""
        start = peak / bandwidth if bandwidth else x.low
        lines.append(Line([(start, peak), (x.high, peak)], "soft" if lines else "", name))
        above = peak
    if bandwidth:
        end = min(max(ridges, default=x.high), y.high / bandwidth)
        lines.append(Line([(x.low, x.low * bandwidth), (end, end * bandwidth)]))
    points = []
    for subject, point in placed:
        at = (point.intensity or 1, point.flops_per_s)
        name = " ".join(filter(None, [subject.name, point.precision * (len(peaks) > 1 or not subject.name)]))
        points.append(Point(at, _facts(name, point), subject.tone, "" if subject.name else name))
        lines += [Line([at, (at[0], point.roof_flops_per_s)], "guide")] if point.roof_flops_per_s else []
    slope = f" The slope is DRAM's peak, {quantity(bandwidth, 'byte/s')}." if bandwidth else ""
    subject, first = placed[0] if len(subjects) == 1 else next(one for one in placed if one[0] is placed[-1][0])
    _, *facts = _facts("", first)
    caption = f"{subject.name or first.precision}: {', '.join(facts)}.{slope}"
    return [plot("Roofline", x, y, lines, points, 280), w.note(caption)]


def _facts(name: str, point: RooflinePoint) -> list[str]:
    facts = [name, f"{quantity(point.flops_per_s, 'flop/s')} at {figure(point.intensity or 0)} FLOP/byte"]
    roof = point.roof_flops_per_s
    return [*facts, f"{percent(point.flops_per_s / roof)} of the roof above it"] if roof else facts


def _why_not(rooflines: Sequence[Roofline]) -> str:
    if not rooflines:
        return "The report does not count this launch's operations. Record them with `ncu --set full`."
    if any(one.points for one in rooflines):
        if all(one.dram_bytes_per_s is None for one in rooflines):
            return "DRAM traffic was not collected. Record it with `ncu --set full`."
        return "There is no DRAM traffic to set the operations against."
    return "There is no floating-point work."
