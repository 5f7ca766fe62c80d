import subprocess
import sys

import joblib
import psutil
import pytest
from support import history, rough, wait_until

import eqsmith
from eqsmith.tools.solvers import workers
from eqsmith.tools.solvers.processes import Helpers


def search(count, samples=28):
    settings = eqsmith.Settings(workers=count)
    return eqsmith.discover(rough(), "y", model=None, max_samples=samples, settings=settings)


@pytest.fixture
def handed_in(monkeypatch):
    """The futures that helpers have finished."""
    futures, pass_on = [], workers._pass_on
    monkeypatch.setattr(
        workers, "_pass_on", lambda own, sent: (futures.append(sent), pass_on(own, sent))
    )
    return futures


def test_helpers_change_nothing_but_the_time(handed_in):
    assert history(search(2)) == history(search(1))
    assert handed_in and not any(future.exception() for future in handed_in)


def test_an_easy_law_starts_no_helper():
    code = (
        "import eqsmith, psutil; x = range(1, 30); "
        "eqsmith.discover({'x': x, 'y': [3 * v**2 for v in x]}, 'y', model=None); "
        "print(psutil.Process().children())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_searches_at_once_share_the_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    first, second = Helpers(None), Helpers(None)
    assert [first.available(), second.available(), first.available()] == [7, 3, 3]
    second.close()
    assert first.available() == 7
    first.close()
    nested = joblib.Parallel(2, backend="threading")(
        joblib.delayed(lambda: Helpers(None).available())() for _ in range(2)
    )
    assert nested == [0, 0]


@pytest.mark.slow
def test_a_lost_helper_loses_nothing_and_none_outlives_its_search(rough_file):
    arguments = "--target y --model none --set workers=2 --max-samples 40 --json"
    line = [sys.executable, "-m", "eqsmith", "discover", str(rough_file), *arguments.split()]

    def started():
        process = psutil.Popen(line, stdout=subprocess.PIPE)
        wait_until(lambda: any("popen_loky" in " ".join(c.cmdline()) for c in process.children()))
        return process, [c for c in process.children() if "popen_loky" in " ".join(c.cmdline())][0]

    process, helper = started()
    wait_until(lambda: helper.cpu_times().user > 1)
    helper.kill()
    assert search(1, 40).best.in_full() in process.communicate()[0].decode()
    process, helper = started()
    process.kill()
    process.communicate(timeout=30)  # it ends only once nothing holds the pipe
    wait_until(lambda: not helper.is_running() or helper.status() == psutil.STATUS_ZOMBIE, 10)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_run(handed_in):
    distributed = pytest.importorskip("distributed")
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with distributed.Client(**cluster, dashboard_address=None), joblib.parallel_config("dask"):
        spread = search(None)
    assert history(spread) == history(search(1))
    assert handed_in and not any(future.exception() for future in handed_in[:3])
