"""What an evaluation's worker processes are sent."""

import functools
from typing import Any

from palme_experiments.evaluation.job import Job
from palme_experiments.evaluation.worker import Worker
lazy from palme_experiments.general.worker import GeneralWorker  # it needs JAX, which not every planner does


@functools.lru_cache(maxsize=1)
def _worker_for(job: Job) -> object:
    if not job.data:
        return Worker(job)
    return GeneralWorker(job)


def call_worker(job: Job, method: str, *arguments: Any) -> Any:
    return getattr(_worker_for(job), method)(*arguments)
