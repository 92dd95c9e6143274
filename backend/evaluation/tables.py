"""A comparison as CSV, in which a spreadsheet takes no name for a formula."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from defusedcsv import csv

from .figures import COSTS, SCORES


def methods_csv(methods: Mapping[str, Any]) -> str:
    keys = [*(figure.key for figure in SCORES + COSTS), "training_views", "used_depth"]
    rows = ([method["label"], *(method[key] for key in keys)] for method in methods.values())
    return _csv(["method", *keys], rows)


def views_csv(methods: Mapping[str, Any]) -> str:
    keys = [figure.key for figure in SCORES]
    rows = (
        [method["label"], view["name"], *(view[key] for key in keys)]
        for method in methods.values()
        for view in method["views"]
    )
    return _csv(["method", "view", *keys], rows)


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return text.getvalue()
