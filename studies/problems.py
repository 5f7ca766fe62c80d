"""Problems with test rows and, where known, a law: a suite's layout, and LLM-SRBench's."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eqsmith.equations.errors import EqsmithError
from eqsmith.equations.numerics.kernel import Array

_DOMAINS = ("chem_react", "bio_pop_growth", "phys_osc", "matsci")
# The data set's own loader reads the longer keys, and its users report the shorter ones.
_SPLITS = {
    "train": "train", "train_data": "train",
    "test": "test", "id_test_data": "test",
    "ood_test": "ood", "ood_test_data": "ood",
}  # fmt: skip


@dataclass
class Task:
    """`splits()` gives "train", "test", and maybe "ood" and "probe", the target first."""

    name: str
    family: str
    target: str
    inputs: list[str]
    splits: Callable[[], dict[str, Array]]
    descriptions: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    law: str | None = None
    tolerance: float = 1e-4

    def table(self, rows: Array) -> dict[str, Array]:
        return dict(zip([self.target, *self.inputs], rows.T, strict=True))

    def arguments(self, train: Array) -> dict[str, Any]:
        """All that a search may see."""
        return {
            "data": self.table(train),
            "target": self.target,
            "descriptions": self.descriptions,
            "units": self.units,
        }


def read_tasks(source: str) -> list[Task]:
    if str(source).startswith("hub:"):
        from huggingface_hub import snapshot_download

        try:
            source = snapshot_download(source.removeprefix("hub:"), repo_type="dataset")
        except Exception as error:
            raise EqsmithError(
                f"Cannot download {source}: {str(error).strip().partition(chr(10))[0]} "
                "LLM-SRBench is gated: accept its terms on the hub, and set HF_TOKEN."
            ) from None
    folder = Path(source).expanduser()
    try:
        if (folder / "problems.json").is_file():
            return list(_suite(folder))
        if (folder / "lsr_bench_data.hdf5").is_file():
            return list(_srbench(folder))
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise EqsmithError(
            f"The problems in {folder} are malformed: {type(error).__name__}: {error}"
        ) from None
    raise EqsmithError(f"{folder} holds neither problems.json nor lsr_bench_data.hdf5.")


def _arrays(path: Path) -> dict[str, Array]:
    with np.load(path) as arrays:
        return {name: arrays[name].astype(float) for name in arrays}


def _suite(folder: Path) -> Iterator[Task]:
    for entry in json.loads((folder / "problems.json").read_bytes()):
        known = {key: value for key, value in entry.items() if key in Task.__dataclass_fields__}
        yield Task(
            **known, splits=partial(_arrays, folder.resolve() / "data" / f"{entry['name']}.npz")
        )


def _hdf5(path: Path, group: str) -> dict[str, Array]:
    try:
        import h5py
    except ImportError:
        raise EqsmithError("Reading LLM-SRBench needs eqsmith's [srbench] extra.") from None
    with h5py.File(path) as file:
        arrays = file.get(group, {})
        splits = {_SPLITS[key]: np.asarray(arrays[key], float) for key in arrays if key in _SPLITS}
        if not {"train", "test"} <= set(splits):
            raise EqsmithError(f"{path} lacks the rows of {group}. It has: {list(arrays)}.")
        return splits


def _srbench(folder: Path) -> Iterator[Task]:
    layouts = [("lsr_transform", "lsr_transform")]
    layouts += [(f"lsr_synth_{domain}", f"lsr_synth/{domain}") for domain in _DOMAINS]
    for split, group in layouts:
        files = [
            f for f in sorted(folder.rglob("*.parquet")) if split in str(f.relative_to(folder))
        ]
        for entry in (row for file in files for row in pd.read_parquet(file).to_dict("records")):
            target, *inputs = symbols = list(entry["symbols"])
            rows = partial(
                _hdf5, folder.resolve() / "lsr_bench_data.hdf5", f"{group}/{entry['name']}"
            )
            descriptions = dict(zip(symbols, entry["symbol_descs"], strict=True))
            yield Task(
                entry["name"], split, target, inputs, rows, descriptions, law=entry["expression"]
            )
