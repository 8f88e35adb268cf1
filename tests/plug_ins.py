"""Planners and policies with planted faults or no skill, which tests load by import path."""

import dataclasses
import os
from random import Random

import gymnasium

from palme_envs.language_table import grammar, practice
from palme_envs.language_table import oracle as table_oracle
from palme_envs.robots import ROBOTS
from palme_envs.tamp import oracle
from palme_envs.tamp.skills import ScriptedSkills
from palme_policies import Plan

HOSTILE = '=cmd|" <script>document.title="hacked"</script> 50% \\input{x} [a](b)'


class Oracle:
    inputs = ("state", "goal")

    def plan(self, goal, observation, history):
        return oracle.plan(observation)


class RandomCommands:
    """The strongest random floor: every command suits the board, and the oracle says "done"."""

    inputs = table_oracle.INPUTS

    def plan(self, goal, observation, history):
        if not table_oracle.plan(observation).skills:
            return Plan()
        random = Random(repr((observation["start"].tolist(), len(history))))
        return Plan((grammar.print_command(practice.draw_command(observation["state"], random)),))


class StopsEarly(Oracle):
    def plan(self, goal, observation, history):
        plan = oracle.plan(observation)
        return plan if len(plan.skills) > 1 else Plan()


class IgnoresObstacles(Oracle):
    """Runs only the goal's own move, then says "done": a bad plan, though it also ends too early."""

    def plan(self, goal, observation, history):
        cube, onto = oracle.decode_goal(observation["goal"])
        skills = [f"grasp the {cube} object", *([f"place it on the {onto} object"] if onto else [])]
        return Plan(tuple(skills[len(history) :]))


class SwapsRoles(Oracle):
    def plan(self, goal, observation, history):
        return oracle.plan({**observation, "goal": observation["goal"][::-1]})


class Misses(ScriptedSkills):
    def act(self, observation):
        state = observation["state"].copy()
        state[:, 0] -= 0.045
        return super().act({**observation, "state": state})


class CrashesOnRed(Oracle):
    def plan(self, goal, observation, history):
        if "red" in goal:
            raise KeyError("no red please")
        print("chatter on standard output")
        return oracle.plan(observation)


class Dies(Oracle):
    def plan(self, goal, observation, history):
        if os.path.exists("die") and "red" in goal:
            os._exit(1)
        return oracle.plan(observation)


def hostile_tamp(**options):
    tamp = ROBOTS["tamp"].environment(**options)
    return gymnasium.wrappers.TransformObservation(tamp, lambda seen: seen | {"instruction": HOSTILE}, None)


HOSTILE_ROBOT = dataclasses.replace(ROBOTS["tamp"], environment=hostile_tamp, tasks=("p1",))
