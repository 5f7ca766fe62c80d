"""Runs as a script: hosts a model server until its standard input closes, however the run ends."""

import json
import os
import signal
import subprocess
import sys
import threading
from typing import Any

CONTEXT = 4096


def llama(job: dict[str, Any]) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.port, params.hostnames = job["gguf"], job["port"], ["127.0.0.1"]
    params.api_keys, params.ui, params.endpoint_slots = [job["key"]], False, False
    # One slot: on a few cores, reading a shared prefix once beats answering side by side.
    params.n_parallel, params.n_ctx, params.cache_ram_mib = 1, CONTEXT, 1024
    params.warmup, params.fit_params, params.verbosity = False, False, 1
    if job["cores"] <= 4:  # beyond that, llama.cpp's count of physical cores is the better one
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = job["cores"]
    return xllamacpp.Server(params)


def leave_with_the_run(children: list[subprocess.Popen[bytes]]) -> None:
    while os.read(0, 1024):
        pass
    if hasattr(os, "killpg"):
        os.killpg(0, signal.SIGKILL)
    for child in children:
        child.kill()
    os._exit(0)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    children: list[subprocess.Popen[bytes]] = []
    watcher = threading.Thread(target=leave_with_the_run, args=[children], daemon=True)
    watcher.start()
    if "gguf" in job:
        server = llama(job)
        watcher.join()
        del server
    command = [*job["command"], "--host", "127.0.0.1", "--port", str(job["port"])]
    environment = os.environ | {"VLLM_API_KEY": job["key"], "VLLM_NO_USAGE_STATS": "1"}
    children.append(subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=2))
    sys.exit(children[0].wait())


if __name__ == "__main__":
    main()
