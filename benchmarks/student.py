"""A small model before and after fine-tuning, on generated laws that it never saw.

python benchmarks/student.py MODEL_SPEC...
"""

import sys

import numpy as np

import eqsmith
from eqsmith.agent.replies import read_tool_calls
from eqsmith.studies.laws import generated_tasks
from eqsmith.studies.metrics import measure

UNSEEN_SEED, PROBLEMS, SAMPLES = 1000, 20, 4
tasks = list(generated_tasks(PROBLEMS, UNSEEN_SEED))
settings = eqsmith.Settings(solvers=False, grammar=False)

for model in sys.argv[1:]:
    jobs = [task.arguments(task.splits()["train"]) | {"seed": i} for i, task in enumerate(tasks)]
    runs = eqsmith.discover_many(
        jobs, n_jobs=1, model=model, settings=settings, max_samples=SAMPLES
    )
    valid = sum(run.usage.valid for run in runs) / (PROBLEMS * SAMPLES)
    uses = [use.ok for run in runs for use in run.trace.tools]
    asked = [
        c
        for run in runs
        for c in run.trace.calls
        if c.prompt[-1]["content"].endswith("call a tool.")
    ]
    ignored = sum(not read_tool_calls(call.reply) for call in asked)
    errors = [measure(run.best, t, t.splits())["nmse"] for run, t in zip(runs, tasks, strict=True)]
    own = [
        run.tried.query("proposer == 'model' or proposer == 'seed'").scoring_nmse.min()
        for run in runs
    ]
    print(f"{model}: median NMSE {np.median(own):.3g} from its answers alone, without solvers")
    print(
        f"{model}: {valid:.0%} valid; {sum(uses)} of {len(uses)} tool calls well formed, and "
        f"{ignored} of {len(asked)} requests for one ignored; median test NMSE "
        f"{np.median(errors):.3g}"
    )
