"""Runs that are extended, saved or resumed, and machines that get in the way."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from langchain_openai import ChatOpenAI
from sklearn.base import clone
from support import Server, answer, command, history, rough, saved, table, wait_until

import eqsmith

QUICK = {"model": None, "max_samples": 1}


def line(x, noise=0.01, **more):
    x = np.array(x, float)
    return {
        "x": x,
        "y": 2 * x + 1 + noise * np.random.default_rng(len(x)).normal(size=len(x)),
    } | more


def test_a_run_can_be_extended_again_and_replayed():
    run = eqsmith.discover(line(range(9)), "y", **QUICK).extend(line([10])).extend(line([11, 12]))
    assert len(run.problem) == 12 and history(eqsmith.replay(run)) == history(run)


def test_a_column_that_begins_to_vary_becomes_an_input(tmp_path):
    x, z = np.linspace(1, 4, 12), np.tile([1.0, 3, 5], 4)
    first = {"x": x, "z (m)": np.full(12, 2.0), "y": 2 * x}
    eqsmith.discover(first, "y", **QUICK).save(tmp_path)
    same = eqsmith.load(tmp_path).extend({"x": [5], "y": [10]})
    assert same.problem.inputs == ("x",)
    run = same.extend({"x": x, "z": z, "y": x * z})
    assert run.predict({"x": [7], "z": [9]}) == pytest.approx([63])
    assert run.problem.units == {"z (m)": "m"} and not run.notes


def test_outliers_keep_their_positions_in_the_user_s_tables():
    first, more = line(range(30)), line(range(30, 40))
    first["y"][[2, 29, 11]] = np.nan, np.nan, 400
    more["y"][[0, 5]] = np.nan, -300
    run = eqsmith.discover(first, "y", **QUICK)
    assert run.outliers == [11] and run.extend(more).outliers == [11, 35]


def test_a_failed_resume_leaves_the_finished_result(server, tmp_path):
    options = {"model": server.url, "method": "llm-sr"}
    first = eqsmith.discover(rough(), "y", max_samples=8, out=tmp_path, **options)

    def failing(state):
        if state["round"] > 3:
            raise RuntimeError("broken")

    for _ in range(2):
        with eqsmith.prepare(rough(), "y", max_samples=24, out=tmp_path, **options) as session:
            session.add_node("failing", failing, after="fit")
            with pytest.raises(RuntimeError):
                session.run()
        kept = eqsmith.load(tmp_path)
        assert history(kept) == history(first) and len(kept.trace) == len(first.trace)
        assert str(kept.best) == str(first.best) and kept.options["max_samples"] == 8
    unbroken = eqsmith.discover(rough(), "y", max_samples=24, **options)
    assert history(eqsmith.resume(tmp_path)) == history(unbroken)
    assert history(eqsmith.load(tmp_path)) == history(unbroken)
    assert not list(tmp_path.glob("finished-*"))


@pytest.fixture
def small_disk():
    """No file may grow past a size, which is how a full disk looks to a writer."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size or limits[0], limits[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_failed_save_can_be_tried_again(finished, small_disk, tmp_path):
    small_disk(50_000)
    with pytest.raises(eqsmith.EqsmithError, match="Cannot write to"):
        finished.save(tmp_path)
    small_disk(None)
    assert not list(tmp_path.iterdir())
    finished.save(tmp_path)
    assert history(eqsmith.load(tmp_path)) == history(finished)


@pytest.mark.parametrize("room", [1000, 9000, 60_000])
def test_a_full_disk_is_named_and_the_run_goes_on_later(room, server, small_disk, tmp_path):
    options = {"model": server.url, "method": "llm-sr", "max_samples": 40}
    unbroken = eqsmith.discover(rough(), "y", **options)
    small_disk(room)
    with pytest.raises(eqsmith.EqsmithError, match="Cannot write to"):
        eqsmith.discover(rough(), "y", out=tmp_path, **options)
    small_disk(None)
    assert history(eqsmith.discover(rough(), "y", out=tmp_path, **options)) == history(unbroken)


def test_a_folder_never_answers_another_question(tmp_path):
    def within(size):
        return eqsmith.Knowledge(predicate=lambda equation: equation.size <= size)

    def ask(**changes):
        options = {"knowledge": within(20), "units": {"x": "m"}, "out": tmp_path} | QUICK
        return eqsmith.discover(line(range(9)), "y", **options | changes)

    assert ask().outcome.seconds == ask().outcome.seconds
    for change, cause in (
        ({"knowledge": within(3)}, "other predicate"),
        ({"knowledge": eqsmith.Knowledge(predicate=lambda e: e.size > 20)}, "other predicate"),
        ({"units": {"x": "s"}}, "other units"),
        ({"descriptions": {"x": "dose"}}, "other descriptions"),
    ):
        with pytest.raises(eqsmith.EqsmithError, match=cause):
            ask(**change)


def test_a_short_limit_on_many_rows_is_spent_on_the_search():
    data = table(lambda a, b: 3 * a * np.exp(-b), rows=2_000_000)
    with eqsmith.prepare(data, "y", model=None, time_limit=3) as session:
        assert session.search.clock.reserve <= 1
        assert session.run().verdict.kind == "exact"


@pytest.mark.parametrize("as_error", [False, True])
@pytest.mark.parametrize("own_client", [False, True])
def test_an_echoed_key_is_kept_nowhere(as_error, own_client, monkeypatch, tmp_path):
    key = "sk-0123456789abcdef"
    monkeypatch.setenv("EQSMITH_API_KEY", key)
    monkeypatch.setattr("eqsmith.agent.chat.FIRST_PAUSE", 0.001)
    echo = {"content": f"{key} {answer('c0*x')}", "reasoning_content": key}
    with Server(lambda _: (200, key) if as_error else echo, models=[{"id": key}]) as server:
        own = ChatOpenAI(base_url=server.url, api_key=key, model="m", max_retries=0)
        model = own if own_client else server.url
        run = eqsmith.discover(
            rough(), "y", model=model, method="direct", max_samples=1, out=tmp_path
        )
    run.report(tmp_path / "report.html")
    assert b"[key]" in (tmp_path / "trace.jsonl").read_bytes()
    assert not [file for file in tmp_path.iterdir() if key.encode() in file.read_bytes()]


def test_half_a_character_in_a_reply_is_replaced():
    with Server(lambda _: f"\ud83d {answer('c0*x')}") as server:
        run = eqsmith.discover(rough(), "y", model=server.url, method="deliberate", max_samples=28)
    assert run.usage.valid == 28 and run.trace.calls[0].reply.startswith("? ")


@pytest.mark.parametrize("cards", [[{}], [{"id": None}, {"id": "m", "meta": 3}], [{"name": "m"}]])
def test_a_list_of_models_may_be_odd(cards):
    with Server(models=cards) as server:
        run = eqsmith.discover(rough(), "y", model=server.url, method="direct", max_samples=1)
    assert run.usage.valid == 1


def test_a_regressor_with_a_chat_model_can_be_cloned(server):
    server.script = lambda _: answer("c0*x0")
    model = ChatOpenAI(base_url=server.url, api_key="none", model="scripted")
    twin = clone(eqsmith.SymbolicRegressor(model, method="direct", max_samples=1))
    assert twin.fit([[1, 2], [2, 1], [3, 5]], [2, 4, 6]).run_.usage.calls == 1


def test_a_terminal_without_greek_and_one_that_is_full(tmp_path):
    file = saved(tmp_path, "θ,y\n1,2\n2,4\n3,6\n4,8\n5,10\n")
    arguments = ("discover", file, "--target", "y", "--model", "none")
    western = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    out, _ = command(*arguments, **western).communicate()
    assert "GREEK SMALL LETTER THETA" in out
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            _, err = command(*arguments, stdout=full).communicate()
        assert err.endswith("No space left on device\n") and "Traceback" not in err


@pytest.mark.skipif(sys.platform != "linux", reason="it watches the process load a library")
@pytest.mark.parametrize("library", ["_multiarray_umath", "llvmlite", "pydantic_core"])
def test_an_interrupt_during_the_first_imports_is_quiet(library, rough_file):
    process = command("discover", rough_file, "--target", "y", "--model", "none")
    wait_until(lambda: library in Path(f"/proc/{process.pid}/maps").read_text())
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130


@pytest.mark.slow
def test_the_kernel_runs_where_no_cache_can_be_written(tmp_path):
    copy = tmp_path / "eqsmith"
    shutil.copytree(Path(eqsmith.__file__).parent, copy, ignore=lambda *_: ["__pycache__"])
    blocked = copy / "equations" / "numerics" / "__pycache__"
    blocked.touch()  # a file in a folder's place stops even the superuser
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    code = (
        "import eqsmith; print(eqsmith.fit('k*x', {'x': [1, 2], 'y': [3, 6]}, 'y').constants['k'])"
    )
    out = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | homes
    )
    assert json.loads(out) == pytest.approx(3)
