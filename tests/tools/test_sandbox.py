import socket
import sys

import numpy as np
import pytest
from support import answer, rough, scripted

import eqsmith
from eqsmith.tools import sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only run on Linux")


def function(body):
    return f"import os, socket, subprocess\ndef extract_dataset_info(y, x, z):\n    {body}"


def analysed(body):
    """A whole ProAug run in which the model writes this code."""
    code = f"```python\n{function(body)}\n```"
    model = scripted(
        lambda prompt: code if "Write extract_dataset_info" in prompt else answer("c0*x*z")
    )
    run = eqsmith.discover(rough(), "y", model=model, method="proaug", max_samples=2)
    assert run.usage.valid == 2
    return run, run.trace.filter("analyse").tools


def test_the_result_enters_the_next_prompt():
    run, (use,) = analysed(
        "from scipy.stats import linregress; return {'rows': len(y), 'r': linregress(x, x).rvalue}"
    )
    assert use.result == "{'rows': 90, 'r': 1.0}"
    assert use.result in run.trace.filter("propose").calls[0].prompt[-1]["content"]


def test_an_error_goes_back_for_a_retry():
    run, uses = analysed("return 1/0")
    assert len(uses) == 3 and "ZeroDivisionError" in run.trace.calls[1].prompt[-1]["content"]


@pytest.mark.parametrize(
    "body, cause",
    [
        ("while True: pass", "ran for over"),
        ("return [np.empty(10**8) for _ in iter(int, 1)]", "MemoryError"),
        ("while True: print('x' * 999)", "printed too much"),
        ("return open(FILE).read()", "PermissionError"),
        ("open(FILE, 'w').write('lost')", "PermissionError"),
        ("os.remove(FILE)", "PermissionError"),
        ("return os.environ['SECRET']", "KeyError"),
        ("socket.create_connection(('127.0.0.1', PORT))", "PermissionError"),
        ("subprocess.run(['touch', FILE + '2'])", "PermissionError"),
        ("os.fork()", "PermissionError"),
        ("os.kill(os.getppid(), 0)", "PermissionError"),
    ],
)
def test_harmful_code_is_stopped_and_the_run_finishes(body, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "SECONDS", 0.3 if "pass" in body else 10)
    monkeypatch.setenv("SECRET", "hidden")
    (file := tmp_path / "file").write_text("hidden")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, uses = analysed(
            body.replace("FILE", repr(str(file))).replace("PORT", str(listener.getsockname()[1]))
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert uses and all(
        not use.ok and cause in use.result and "hidden" not in use.result for use in uses
    )
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "hidden"


def test_a_call_leaves_nothing_for_the_next():
    box = sandbox.Sandbox({name: np.ones(3) for name in "yxz"})
    try:
        assert box.run(
            function("y[:] = 7; np.mark = 1; open('note', 'w').write('a'); return os.listdir()")
        ) == (True, "['note']")
        assert box.run(function("return y[0], hasattr(np, 'mark'), os.listdir()")) == (
            True,
            "[1.0, False, []]",
        )
        assert len(box.run(function("return 'a' * 10**6")).text) <= 2000
    finally:
        box.close()


def test_without_isolation_the_code_is_off_and_the_run_says_so(monkeypatch):
    monkeypatch.setattr(sandbox, "_SELF_CHECK", "def extract_dataset_info(y): return 'open'")
    run, uses = analysed("return 1")
    assert not uses and "switched off" in run.notes[0]


def test_the_default_method_offers_it_as_a_tool():
    call = f"<tool>run_analysis</tool>\n```python\n{function('return len(x)')}\n```"
    model = scripted(lambda prompt: answer("c0*x") if "Result of" in prompt else call)
    run = eqsmith.discover(
        rough(), "y", model=model, max_samples=1, settings=eqsmith.Settings(solvers=False)
    )
    assert run.trace.tools[0].result == "120"
