import json

import h5py
import numpy as np
import pandas as pd
import pytest
from support import Server, answer, table

import eqsmith
from eqsmith.cli import main
from eqsmith.studies.bench import bench
from eqsmith.studies.distill import distill


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "suite/data").mkdir(parents=True)
    rows = pd.DataFrame(table(lambda x, z: 2.3 * x**2 + z, rows=150))[["y", "x", "z"]].to_numpy()
    np.savez(tmp_path / "suite/data/one.npz", train=rows[:100], test=rows[100:], ood=rows[100:])
    problem = {
        "name": "one",
        "family": "made",
        "target": "y",
        "inputs": ["x", "z"],
        "law": "k*x**2 + z",
    }
    (tmp_path / "suite/problems.json").write_text(json.dumps([problem]))
    return str(tmp_path / "suite")


def test_bench_measures_and_resumes(suite, tmp_path):
    with Server(lambda _: answer("c0*x**2 + c1")) as server:
        options = {
            "methods": ["direct", "default"],
            "models": [server.url, "none"],
            "seeds": [0, 1],
            "max_samples": 2,
        }
        first = bench(suite, tmp_path / "out", **options)
        assert bench(suite, tmp_path / "out", **options) == first and len(server.requests) == 8
    results = (
        pd.read_csv(tmp_path / "out/results.csv")
        .groupby(["method", "model"])
        .mean(numeric_only=True)
    )
    assert results["match"].to_dict() == {
        ("default", "none"): 1,
        ("default", "scripted"): 1,
        ("direct", "scripted"): 0,
    }
    direct = results.loc["direct", "scripted"]
    assert (
        direct["acc_all_0.01"] == 0 < direct["acc_share_0.1"] < 1 and 0 < direct["ood_nmse"] < 0.1
    )
    header, _, *lines = (line.strip("| ").split(" | ") for line in first.splitlines())
    assert [dict(zip(header, line, strict=True))["valid"] for line in lines] == ["1 ± 0"] * 2 + [
        "-"
    ]
    assert "±" in first and (tmp_path / "out/samples.png").stat().st_size


@pytest.mark.parametrize(
    "keys", [["train_data", "id_test_data", "ood_test_data"], ["train", "test", "ood_test"]]
)
def test_bench_reads_the_llm_srbench_layout(keys, tmp_path):
    rows = pd.DataFrame(table(lambda t, A: -0.3 * A**2 * t))[["y", "t", "A"]].to_numpy()
    (tmp_path / "data").mkdir()
    layouts = {
        "lsr_transform": ("lsr_transform", ["train", "test"]),
        "lsr_synth_chem_react": ("lsr_synth/chem_react", keys),
    }
    with h5py.File(tmp_path / "lsr_bench_data.hdf5", "w") as file:
        for split, (group, parts) in layouts.items():
            entry = {
                "name": "one",
                "symbols": ["r", "t", "A"],
                "symbol_descs": ["rate", "time", "amount"],
                "expression": "-0.3*A(t)**2*t",
            }
            pd.DataFrame([entry]).to_parquet(tmp_path / "data" / f"{split}-00000-of-00001.parquet")
            for part in parts:
                file[f"{group}/one/{part}"] = rows
    main(["bench", str(tmp_path), "--out", str(tmp_path / "out"), "--models", "none"])
    results = pd.read_csv(tmp_path / "out/results.csv")
    assert (
        list(results["family"]) == list(layouts)
        and results["match"].all()
        and results["ood_nmse"].count() == 1
    )


def examples(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_solvers_teach_in_a_runs_own_prompts(suite, tmp_path, server):
    distill(tmp_path / "a.jsonl", source=suite)
    taught = {example["kind"]: example["messages"] for example in examples(tmp_path / "a.jsonl")}
    assert (
        taught["fit_terms"][-1]["content"].startswith("<tool>fit_terms(")
        and taught["solve_under"][-1]["content"] == '<tool>solve_under(target="y")</tool>'
        and "x**2" in taught["answer"][-1]["content"]
    )
    settings = eqsmith.Settings(prompt_style="compact", solvers=False)
    eqsmith.discover(
        table(lambda x, z: np.sin(x)), "y", model=server.url, max_samples=1, settings=settings
    )
    assert taught["answer"][:-2] == server.requests[0]["messages"][:-1]


def teacher(*attempts, final="c0*x**2 + z"):
    codes = iter(attempts)

    def script(body):
        if "short Python functions" in body["messages"][0]["content"]:
            return f"```python\ndef extract_dataset_info(y, x, z):\n    return {next(codes)}\n```"
        return f"It grows like a square. {answer(final)}"

    return Server(script)


def test_a_model_teaches_in_two_stages_and_its_hint_stays_out(suite, tmp_path):
    with teacher("k*x**2 + z", "np.corrcoef(x, y)[0, 1]") as server:
        distill(tmp_path / "a.jsonl", server.url, suite, style="full")
    assert all("true law" in body["messages"][-1]["content"] for body in server.requests)
    taught = examples(tmp_path / "a.jsonl")
    assert [example["kind"] for example in taught] == ["analysis", "answer", "answer-after-failure"]
    assert not any("true law" in str(e) or "x**2" in str(e["messages"][:-1]) for e in taught)


@pytest.mark.parametrize(
    "code, final", [("'a square in x, plus z'", "c0*x**2 + z"), ("x.mean()", "c0*x")]
)
def test_printed_laws_and_bad_fits_are_dropped(suite, tmp_path, code, final):
    with (
        teacher(code, final=final) as server,
        pytest.raises(eqsmith.EqsmithError, match="nothing was written"),
    ):
        distill(tmp_path / "a.jsonl", server.url, suite)


def test_a_teacher_that_fails_midway_loses_nothing(suite, tmp_path):
    listing = tmp_path / "suite/problems.json"
    listing.write_text(json.dumps(json.loads(listing.read_text()) * 2))
    with teacher("x.mean()") as server, pytest.raises(eqsmith.EqsmithError, match="refused"):
        script = server.script
        server.script = lambda body: (
            script(body) if len(server.requests) < 3 else (402, "no credit")
        )
        distill(tmp_path / "a.jsonl", server.url, suite)
    assert [example["kind"] for example in examples(tmp_path / "a.jsonl")] == ["analysis", "answer"]


@pytest.mark.parametrize(
    "line, cause",
    [
        ("distill {new} --count 0", "count must be"),
        ("distill {new} --jobs 0 --count 1", "jobs cannot be 0"),
        ("distill {suite}/problems.json", "exists"),
        ("bench {suite} --out {new} --every 0", "every must be"),
        ("bench {suite} --out {new} --noise nan", "noise must be"),
        ("finetune {suite}/problems.json --out {new} --epochs 0", "epochs must be"),
        ("finetune {suite}/problems.json --out {new}", "Line 1"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(line, cause, suite, tmp_path):
    with pytest.raises(SystemExit, match=cause):
        main([word.format(suite=suite, new=tmp_path / "new") for word in line.split()])
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_distill_finetune_discover(tmp_path, monkeypatch):
    pytest.importorskip("trl")
    monkeypatch.setenv("EQSMITH_CACHE", str(tmp_path / "cache"))
    main(["distill", str(tmp_path / "a.jsonl"), "--count", "4"])
    main(["finetune", str(tmp_path / "a.jsonl"), "--out", str(tmp_path / "tuned")])
    assert {"config.json", "model.safetensors"} <= {
        path.name for path in (tmp_path / "tuned").iterdir()
    }
    run = eqsmith.discover(
        table(lambda x: x**2), "y", model=f"local:{tmp_path / 'tuned'}", max_samples=4
    )
    assert run.usage.valid and run.verdict.kind == "exact"
