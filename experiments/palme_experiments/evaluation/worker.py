"""Runs chunks of an evaluation. A chunk's result depends on nothing but the job and its seeds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium

from palme_encoders.errors import InputError
from palme_envs.grammar import Plan
from palme_envs.seeds import scene_seeds
from palme_experiments.evaluation.blame import blame
from palme_experiments.evaluation.episode import Decision, Episode, png, to_lines
from palme_experiments.evaluation.job import Job
from palme_experiments.evaluation.rollout import (
    Trial,
    describe_crash,
    each_or_its_error,
    make_environment,
    run_trials,
)
from palme_experiments.evaluation.suites import ExecutedRow, StillRow, find_suite
from palme_policies import Agent, Query
from palme_policies.interfaces import declared
from palme_policies.loading import load_planner, load_robot, policy_maker
from palme_policies.planners import plan_all
from palme_policies.serving.client import RemoteAgent

CHUNK = 8  # episodes that share the planner's batches, which are always padded to this size


class Parts(NamedTuple):
    """What only a loaded planner and policy can tell."""

    inputs: tuple[str, ...]
    policy_inputs: tuple[str, ...]
    model_hash: str | None
    policy_hash: str | None
    answers_questions: bool
    referrals: bool
    retries: int = 0


class Worker:
    def __init__(self, job: Job) -> None:
        self._job, self._suite = job, find_suite(job.suite)
        self._robot = load_robot(self._suite.environment)
        self._environments: tuple[str, list[gymnasium.Env]] = "", []
        self._remote = self._connected() if job.is_remote else None
        if self._remote:
            self._policy_inputs = tuple(
                self._remote.metadata.get("policy_inputs", self._remote.policy.inputs)
            )
            return
        self._planner = load_planner(job.planner, self._robot, job.model, CHUNK)
        if job.shots:
            self._show_solved_plans(job.shots)
        self._make_policy = policy_maker(job.policy, self._robot)
        self._policy_inputs = tuple(self._make_policy().inputs)

    def _connected(self) -> RemoteAgent:
        agent, needed = RemoteAgent(self._job.planner, self._robot), self._suite.environment
        if (served := agent.metadata.get("environment", needed)) != needed:
            raise InputError(f"{self._job.planner} serves {served}, and this suite needs {needed}.")
        return agent

    def _show_solved_plans(self, count: int) -> None:
        planner: Any = self._planner
        rows = [row for row in self._suite.rows.values() if isinstance(row, StillRow) and row.asks == "plan"]
        if not rows or not hasattr(planner, "show") or planner.referrals:
            raise InputError(
                "--shots needs a suite with planning rows, and a model that names cubes by colour."
            )
        cases = [
            rows[i % len(rows)].case(seed, "train") for i, seed in enumerate(scene_seeds("train", count))
        ]
        planner.show([(Query(case.text, case.observe(planner.inputs)), case.expected) for case in cases])

    def _agent(self) -> Agent:
        # One serves all of a chunk's trials: none of them waits for a batch, so they run in turn.
        return self._remote or Agent(
            self._planner, self._make_policy(), self._robot, self._job.replan, self._job.retries
        )

    def parts(self) -> Parts:
        agent = self._agent()
        return Parts(
            tuple(agent.planner.inputs),
            self._policy_inputs,
            agent.model_hash(),
            agent.policy_hash(),
            hasattr(agent.planner, "answer_batch"),
            getattr(agent.planner, "referrals", False),
            agent.retries,
        )

    def run(self, name: str, seeds: Sequence[int]) -> bytes:
        row: Any = self._suite.rows[name]
        return to_lines(
            self._ask(row, seeds) if isinstance(row, StillRow) else self._execute(name, row, seeds)
        )

    def _ask(self, row: StillRow, seeds: Sequence[int]) -> list[Episode]:
        planner: Any = self._planner
        cases = [row.case(seed, self._job.split) for seed in seeds]
        queries = [Query(case.text, case.observe(planner.inputs)) for case in cases]
        frames = [query.observation["rgb"] for query in queries]

        def ask(batch: Sequence[Query]) -> list[Plan] | list[str]:
            batch = [query._replace(observation=declared(query.observation, planner)) for query in batch]
            return planner.answer_batch(batch) if row.is_question else plan_all(planner, batch)

        episodes = []
        for seed, case, frame, reply in zip(
            seeds, cases, frames, each_or_its_error(ask, queries), strict=True
        ):
            episode = Episode(seed=seed, goal=case.text, expected=case.expected)
            try:
                if isinstance(reply, Exception):
                    raise reply
                episode.decisions = [
                    Decision(frame=png(frame), **{"answer" if row.is_question else "plan": reply})
                ]
                episode.cause = case.fault(episode.decisions[0])
            except Exception as error:
                episode.cause = describe_crash(error)
            episode.success = episode.cause is None
            episodes.append(episode)
        return episodes

    def _execute(self, name: str, row: ExecutedRow, seeds: Sequence[int]) -> list[Episode]:
        job, robot = self._job, self._robot
        options = row.options | ({"disturb": True} if job.disturb else {})
        if self._environments[0] != name:
            for environment in self._environments[1]:
                environment.close()
            frames = "rgb" in self._policy_inputs
            self._environments = name, [make_environment(robot, options, frames) for _ in range(CHUNK)]
        trials = [
            Trial(
                environment,
                self._agent(),
                Episode(seed=seed, environment=self._suite.environment, options=options),
            )
            for environment, seed in zip(self._environments[1], seeds, strict=False)
        ]
        run_trials(trials)
        for trial in trials:
            if job.blame and not self._remote and not trial.episode.success:
                trial.episode.blame = blame(trial, robot, job.replan)
        return [trial.episode for trial in trials]
