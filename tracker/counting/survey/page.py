"""The page of `--plot`, for a client: the scene, the totals, the peak hour, and bars over time."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from taylorboost.media.images import Image
from taylorboost.media.plots import plain, save_figure
from taylorboost.storage.files import PathLike
from tracker.counting.survey.clock import DAY, HOUR, MINUTE, in_words
from tracker.counting.survey.totals import Series, Survey, Totals

_WIDTH = 8.27  # inches, as of A4
_DOTS = 150  # an inch
_HEADING_HEIGHT = 0.85  # inches
_SCENE_HEIGHT = 3.0  # inches
_ROW_HEIGHT = 0.24  # inches, of the table
_LEGEND_HEIGHT = 0.45  # inches
_CELL_MARGIN = 0.5  # letters
_CHART_HEIGHT = 1.9  # inches
_MOST_SERIES = 40  # lines' directions and zones on the page
_MOST_CLASSES = 8  # with a colour and a column of their own; the rest are "other"
_MOST_BARS = 60  # where the page chooses the interval
_MOST_TICKS = 6  # on a clock axis
_ROUND_TIMES = (
    1,
    2,
    5,
    10,
    30,
    *(minutes * MINUTE for minutes in (1, 2, 5, 15, 30)),
    *(hours * HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * DAY for days in (1, 2, 7, 28, 364)),
)
_PEAK_STEP = 15 * MINUTE  # between the hours that are compared, unless the intervals are shorter
_LINE_COLOUR = "#ffd400"
_ZONE_COLOUR = "#35d0ff"
_PEAK_STYLE: dict[str, Any] = {"facecolor": "#ffe9a8", "linewidth": 0}
_GAP_STYLE: dict[str, Any] = {
    "facecolor": "#eeeeee",
    "edgecolor": "#aaaaaa",
    "hatch": "////",
    "linewidth": 0,
}


class Peak(NamedTuple):
    start: float
    end: float


def round_time(seconds: float, parts: int) -> int:
    """The shortest round length of which so many cover these seconds."""
    return next((each for each in _ROUND_TIMES if each * parts >= seconds), _ROUND_TIMES[-1])


def peak_of(totals: Totals, name: str) -> Peak | None:
    """The busiest hour of a line or zone, or in a shorter recording the busiest interval."""
    width = 1
    if totals.survey.seconds >= HOUR:
        if HOUR % totals.every or totals.every > _PEAK_STEP:
            totals = Totals(totals.survey, _PEAK_STEP)
        width = HOUR // totals.every
    counts = sum(each.sum(axis=1) for series, each in totals.counts.items() if series.name == name)
    sums = np.convolve(np.asarray(counts), np.ones(width, int), "valid")
    first = int(sums.argmax())
    if not sums[first]:
        return None
    return Peak(totals.boundaries[first], totals.boundaries[first + width])


def write_page(path: PathLike, survey: Survey, every: int | None, title: str, scene: Image) -> None:
    """`scene` is a frame in which nobody can be recognised."""
    totals = Totals(survey, every or round_time(survey.seconds, _MOST_BARS))
    save_figure(_Page(totals).figure(title, scene), path)


class _Page:
    def __init__(self, totals: Totals) -> None:
        self._totals, self._survey = totals, totals.survey
        self._series = list(totals.counts)[:_MOST_SERIES]
        self._peaks = {each.name: peak_of(totals, each.name) for each in self._series}
        self._peak_name = "peak hour" if self._survey.seconds >= HOUR else "busiest interval"
        by_class = np.sum([each.sum(axis=0) for each in totals.counts.values()], axis=0)
        seen = [int(i) for i in (-by_class).argsort(kind="stable") if by_class[i]]
        self._classes = {self._survey.labels[i]: [i] for i in seen[:_MOST_CLASSES]}
        """The columns of `Totals.counts` under each name on the page."""
        if seen[_MOST_CLASSES:]:
            self._classes["other classes"] = seen[_MOST_CLASSES:]
        self._colours = dict(zip(self._classes, map(colormaps["tab10"], itertools.count())))

    def figure(self, title: str, scene: Image) -> Figure:
        groups = [list(each) for _, each in itertools.groupby(self._series, lambda s: s.name)]
        table_height = _ROW_HEIGHT * (len(self._series) + 2)
        heights = [_HEADING_HEIGHT, _SCENE_HEIGHT, table_height, _LEGEND_HEIGHT]
        heights += [_CHART_HEIGHT] * len(groups)
        whole = Figure((_WIDTH, sum(heights) + 0.6), dpi=_DOTS, layout="constrained")
        whole.get_layout_engine().set(rect=(0.03, 0.01, 0.94, 0.98))  # type: ignore[union-attr, call-arg]
        parts: Any = whole.subfigures(len(heights), height_ratios=heights)
        heading, picture, table, legend, *rows = parts
        self._write_heading(heading, title)
        self._draw_scene(picture.subplots(), scene)
        self._write_table(table.subplots())
        self._write_legend(legend)
        for row, group in zip(rows, groups):
            for panel, series in zip(
                row.subplots(1, len(group), sharey=True, squeeze=False).flat, group
            ):
                self._draw_bars(panel, series)
        return whole

    def _time(self, seconds: float) -> str:
        """As exact as the intervals are."""
        form = "%H:%M:%S" if self._totals.every % MINUTE else "%H:%M"
        if self._survey.seconds > DAY:
            form = "%d %b" if self._totals.every % DAY == 0 else f"%d %b {form}"
        return self._survey.clock.at(seconds).strftime(form)

    def _write_heading(self, part: Any, title: str) -> None:
        survey = self._survey
        start, end = survey.clock.at(0), survey.clock.at(survey.seconds)
        last_day = "" if start.date() == end.date() else f"{end:%A} {end.day} {end:%B %Y}, "
        period = (
            f"{start:%A} {start.day} {start:%B %Y}, {start:%H:%M:%S} to {last_day}{end:%H:%M:%S}"
        )
        recorded = float(self._totals.recorded.sum())
        notes = [f"{in_words(recorded)} of video, in intervals of {in_words(self._totals.every)}."]
        if len(survey.spans) > 1 or survey.seconds - recorded >= 1:
            notes.append(f"For another {in_words(survey.seconds - recorded)} there is none.")
        if survey.clock.is_guess:
            notes.append(f"Times are guessed from {survey.clock.source}.")
        if left_out := len(self._totals.counts) - len(self._series):
            notes.append(f"{left_out} more directions or zones are not shown.")
        part.text(0.01, 0.95, plain(f"Count: {title}"), size=16, weight="bold", va="top")
        part.text(0.01, 0.52, period, size=10, va="top")
        part.text(0.01, 0.26, " ".join(notes), size=8, color="0.3", va="top", wrap=True)

    def _draw_scene(self, panel: Any, scene: Image) -> None:
        lines, zones, size = self._survey.layout
        assert size
        panel.imshow(scene[..., ::-1], extent=(0, *size, 0))
        panel.set_autoscale_on(False)
        panel.set_axis_off()
        for name in self._peaks:
            points = np.array((lines | zones)[name])
            colour, place = _LINE_COLOUR, points[0] + (points[1] - points[0]) / 3
            if name in zones:
                colour, place = _ZONE_COLOUR, points.mean(axis=0)
                panel.fill(*points.T, color=colour, alpha=0.12)
            panel.plot(*np.vstack([points, points[:1]]).T, color=colour, linewidth=2)
            ground = {"facecolor": colour, "linewidth": 0, "boxstyle": "round,pad=0.25"}
            text = panel.text(
                *place.clip(0, size), plain(name), size=8, ha="center", va="center", bbox=ground
            )
            text.set_in_layout(False)

    def _write_table(self, panel: Any) -> None:
        has_zones = bool(self._survey.layout.zones)
        heading = ["", *map(plain, self._classes), "total", self._peak_name]
        rows = [[*heading, "mean stay"] if has_zones else heading]
        for series in self._series:
            counts, peak = self._totals.counts[series].sum(axis=0), self._peaks[series.name]
            row = [_title(series), *(f"{counts[own].sum():,}" for own in self._classes.values())]
            row += [f"{counts.sum():,}", self._peak_cell(series, peak) if peak else ""]
            if has_zones:
                seconds = self._totals.seconds[series].sum()
                row.append(f"{seconds / counts.sum():,.1f} s" if seconds else "")
            rows.append(row)
        widths = [max(map(len, column)) + 2 for column in zip(*rows)]
        panel.set_axis_off()
        table = panel.table(rows, colWidths=widths, cellLoc="right", bbox=(0, 0, 1, 1))
        table.set_fontsize(8)  # which shrinks until every cell fits
        table.set_in_layout(False)
        for (row, column), cell in table.get_celld().items():
            cell.PAD = _CELL_MARGIN / widths[column]
            cell.set(facecolor="0.94" if row % 2 else "white", linewidth=0)
            is_bold = row == 0 or column == len(self._classes) + 1
            cell.set_text_props(
                weight="bold" if is_bold else "normal", ha="right" if column else "left"
            )

    def _peak_cell(self, series: Series, peak: Peak) -> str:
        """A line's peak is that of both its directions together, and each has its share of it."""
        count = sum(
            (event.name, event.direction) == series and peak.start <= event.time < peak.end
            for event in self._survey.events
        )
        return f"{count:,} in {self._time(peak.start)}–{self._time(peak.end)}"

    def _write_legend(self, part: Any) -> None:
        keys = {plain(name): Patch(color=colour) for name, colour in self._colours.items()}
        if any(self._peaks.values()):
            keys[self._peak_name] = Patch(**_PEAK_STYLE)
        if self._gaps():
            keys["no video"] = Patch(**_GAP_STYLE)
        if keys:
            part.legend(
                keys.values(),
                keys,
                loc="center",
                ncols=8,
                frameon=False,
                fontsize=8,
                handlelength=1.2,
                columnspacing=1.2,
            )

    def _gaps(self) -> list[tuple[float, float]]:
        first, last = self._totals.boundaries[[0, -1]]
        edges = [first, *itertools.chain(*self._survey.spans), last]
        least = self._totals.every / 100  # less would not show
        return [(start, end) for start, end in zip(edges[::2], edges[1::2]) if end - start > least]

    def _draw_bars(self, panel: Any, series: Series) -> None:
        totals = self._totals
        # Steps that fall to 0 between the intervals draw any number of bars at once.
        gap = 0.06 * totals.every
        edges = np.column_stack([totals.boundaries[:-1] + gap, totals.boundaries[1:] - gap]).ravel()
        below = np.zeros(len(edges) - 1)
        for name, columns in self._classes.items():
            above = below.copy()
            above[::2] += totals.counts[series][:, columns].sum(axis=1)
            panel.stairs(
                above, edges, baseline=below, fill=True, color=self._colours[name], linewidth=0
            )
            below = above
        if peak := self._peaks[series.name]:
            panel.axvspan(peak.start, peak.end, zorder=0, **_PEAK_STYLE)
        for start, end in self._gaps():
            panel.axvspan(start, end, zorder=0.1, **_GAP_STYLE)
        first, last = totals.boundaries[[0, -1]]
        step = max(round_time(last - first, _MOST_TICKS), totals.every)
        ticks = np.arange(self._survey.clock.first_boundary(step), last + step / 2, step)
        panel.set_xticks(ticks, [self._time(tick).replace(" ", "\n") for tick in ticks])
        panel.set_xlim(first, last)
        panel.update_datalim([(first, 0), (first, 1)])
        panel.autoscale_view(scalex=False)
        panel.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        panel.set_title(
            f"{_title(series)}, per {in_words(totals.every)}", loc="left", size=9, weight="bold"
        )
        panel.tick_params(labelsize=7)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.3)


def _title(series: Series) -> str:
    arrows = {"left": "←", "right": "→", "up": "↑", "down": "↓"}
    if not series.direction:
        return f"{plain(series.name)}: stays"
    return f"{plain(series.name)}: {series.direction} {arrows[series.direction]}"
