"""A comparison as one HTML page that needs no other file and names no path."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..core.method_table import IMAGE_BASED_METHODS, TRAINED_METHODS, summaries
from ..core.monitor import Monitor
from ..core.noise_floor import near_floor_remark
from ..imaging.pictures import FULL_SCALES, HEAT_STOPS
from .gallery import embed_pictures
from .score_formats import COSTS, MEANS, NOISE_FLOOR, SPLIT_NAMES, Figure
from .scoring import Record

PAGE_BYTES = 20_000_000  # leaves room under the 25 MB that mail services take
_BYTES_PER_SLOT = 150  # what names a method's pictures of one view


def report_html(
    result: Record, folder: Path, downloads: Mapping[str, str], monitor: Monitor
) -> str:
    """`downloads` holds the name and text of each file that the page offers."""
    methods = list(result["methods"].values())
    scores, costs = (
        [each for each in figures if any(method[each.key] is not None for method in methods)]
        for figures in (MEANS, COSTS)
    )
    cameras = [view["camera"] for view in methods[0]["views"]]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # and keep the order

    def render(pictures: Mapping[int, Mapping[str, str]]) -> str:
        return environment.get_template("report.html").render(
            protocol=result["protocol"],
            methods=methods,
            explanations=summaries(TRAINED_METHODS, IMAGE_BASED_METHODS),
            scores=scores,
            costs=costs,
            noise_floor=NOISE_FLOOR,
            near_floor_remark=near_floor_remark,
            split_names=SPLIT_NAMES,
            sizes=list(dict.fromkeys((each["width"], each["height"]) for each in cameras)),
            heat=HEAT_STOPS.tolist(),
            downloads=downloads,
            data=_script_data(methods, [each for each in scores if each != NOISE_FLOOR], pictures),
        )

    slots = len(methods) * len(cameras)
    room = PAGE_BYTES - len(render({}).encode(errors="replace")) - slots * _BYTES_PER_SLOT
    return render(embed_pictures(folder, methods, room, monitor))


def _script_data(
    methods: Sequence[Record], scores: Sequence[Figure], pictures: Mapping[int, Mapping[str, str]]
) -> dict[str, Any]:
    def result(view: Record, uris: Mapping[str, str]) -> dict[str, Any]:
        known = [figure for figure in scores if view[figure.key] is not None]
        files = {"image": view["image"], **view["maps"]}
        return {
            "values": {figure.key: view[figure.key] for figure in known},
            "texts": {figure.key: figure.text(view[figure.key]) for figure in known},
            "pictures": {kind: uris[name] for kind, name in files.items() if name in uris},
        }

    views = [
        {
            "name": view["name"],
            "width": view["camera"]["width"],
            "height": view["camera"]["height"],
            "truth": pictures.get(index, {}).get(view["truth"]),
            "results": [result(each["views"][index], pictures.get(index, {})) for each in methods],
        }
        for index, view in enumerate(methods[0]["views"])
    ]
    return {
        "methods": [
            {"label": m["label"], "curve": m["curve"], "split": SPLIT_NAMES.get(m["curve_split"])}
            for m in methods
        ],
        "scores": [
            {"key": each.key, "title": each.title, "higherIsBetter": each.higher_is_better}
            for each in scores
        ],
        "fullScales": FULL_SCALES,
        "views": views,
    }
