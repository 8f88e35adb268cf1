"""What a planner practises on: a layout, and as many requests about it as are wanted."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

import numpy as np

from palme_envs.grammar import NO_SKILL, NO_SUCH_OBJECT, Plan
from palme_envs.language_table import board, goals, moments, oracle, underway, wordings
from palme_envs.language_table.board import DIRECTIONS, EIGHT, PLACES, SIDES, blocks_in
from palme_envs.language_table.goals import ALONG, BESIDE, SEPARATE, TO_BLOCK, TO_PLACE, TO_ROW, Goal
from palme_envs.language_table.grammar import print_command
from palme_envs.language_table.layouts import draw_blocks, draw_start
from palme_envs.tamp.wordings import word_list

_REFUSED_VERBS = [verb for verb in word_list("verbs") if verb not in ("push", "pull", "slide", "drag")]
_CLEAR = 0.008


class Request(NamedTuple):
    template: str
    goal: Goal
    last_command: Goal | None
    reply: Plan


Lesson = tuple[np.ndarray, Iterator[Request]]  # a layout, and requests about it


def first_of(commands: list[Goal]) -> Plan:
    return Plan(tuple(map(print_command, commands[:1])))


def any_last(commands: list[Goal], earlier: Goal, random: Random) -> Goal | None:
    """Only the image can be trusted, so the last command is any that the task has."""
    return random.choice([earlier] * 4 + commands[:1]) if random.random() < 0.6 else None


def _long(goal: Goal, layout: np.ndarray, earlier: Goal, random: Random) -> Request:
    commands = oracle.commands_for(goal, layout)
    last = any_last(commands, earlier, random)
    return Request(wordings.draw_template(goal.task, random), goal, last, first_of(commands))


def draw_command(layout: np.ndarray, random: Random, task: str | None = None) -> Goal:
    """Any command about blocks that are there, whether or not it can be carried out."""
    task = task or random.choice(goals.COMMANDS)
    block, other = random.sample(blocks_in(layout), 2)
    if task == SEPARATE:
        near = goals.neighbours(layout, block)
        return Goal(task, block, None if len(near) > 1 and random.random() < 0.8 else [*near, other][0])
    where = random.choice(list(PLACES if task == TO_PLACE else DIRECTIONS)) * (
        task in (TO_PLACE, ALONG, BESIDE)
    )
    return Goal(
        task,
        block,
        other if task in (TO_BLOCK, BESIDE) else None,
        where,
        task == ALONG and random.random() < 0.5,
    )


def _sort(layout: np.ndarray, random: Random) -> Iterator[Request]:
    block = random.choice(EIGHT)
    yield _long(Goal("sort"), layout, Goal(TO_PLACE, block, where=oracle.corner_of(block)), random)


def _line(layout: np.ndarray, random: Random) -> Iterator[Request]:
    yield _long(Goal("line"), layout, Goal(TO_ROW, random.choice(EIGHT)), random)


def _group(layout: np.ndarray, random: Random) -> Iterator[Request]:
    for side in random.sample(list(SIDES), 2):
        if len(members := goals.on_side(layout, side)) > 1:
            block, other = random.sample(members, 2)
            yield _long(Goal("group", where=side), layout, Goal(TO_BLOCK, block, other), random)


def _closest(layout: np.ndarray, random: Random, begun_share: float = 0.4) -> Iterator[Request]:
    """Once a block has moved it is no longer the closest, so the last command says which one is meant."""
    for place in random.sample(list(PLACES), 4):
        (nearest, block), (second, _), *_ = goals.by_distance(layout, PLACES[place])
        if begun := random.random() < begun_share:
            block = min(
                random.sample(EIGHT, 2), key=lambda b: math.dist(*layout[[b, goals.partner(layout, b)], 1:3])
            )
        if begun or second - nearest > _CLEAR:
            goal = Goal("closest", block, goals.partner(layout, block), place)
            command = Goal(TO_BLOCK, goal.block, goal.other)
            commands = oracle.commands_for(goal, layout) if begun else [command]
            yield Request(
                wordings.draw_template("closest", random),
                goal,
                command if begun else None,
                first_of(commands),
            )


def _commands(layout: np.ndarray, random: Random) -> Iterator[Request]:
    """A short command is passed on in its plain wording, until it is carried out."""
    while True:
        goal, begun = draw_command(layout, random), random.random() < 0.5
        if begun and random.random() < 0.5:
            tries = (draw_command(layout, random, goal.task) for _ in range(12))
            goal = next((other for other in tries if goals.holds(other, layout, layout)), goal)
        # Where the block began cannot be seen, so these two get one attempt.
        done = begun and (goal.task in (ALONG, SEPARATE) or not oracle.commands_for(goal, layout))
        template, last = wordings.draw_template(goal.task, random), goal if begun else None
        yield Request(template, goal, last, first_of([] if done else [goal]))


def _impossible(layout: np.ndarray, random: Random) -> Iterator[Request]:
    while True:
        goal = draw_command(layout, random, random.choice((TO_BLOCK, TO_PLACE, BESIDE)))
        template, chance = wordings.draw_template(goal.task, random), random.random()
        if chance < 0.4:
            template = random.choice(
                (template, "<push> <block>", "<push> the blocks", "<push> all the blocks")
            )
            verb = random.choice([*random.sample(_REFUSED_VERBS, 4), "stack", "pick up"])
            yield Request(template.replace("<push>", verb), goal, None, Plan(refusal=NO_SKILL))
            continue
        absent = random.choice([name for block, name in enumerate(board.NAMES) if not layout[block, 0]])
        slot = random.choice([slot for slot in ("<block>", "<other>") if slot in template])
        name = (
            absent
            if chance < 0.9
            else f"{random.choice(('purple', 'orange', 'white', 'black'))} {absent.split()[1]}"
        )
        yield Request(template.replace(slot, f"the {name}"), goal, None, Plan(refusal=NO_SUCH_OBJECT))


def any_layout(random: Random) -> np.ndarray:
    """Of any set of blocks, and at any stage."""
    chance, blocks = random.random(), draw_blocks(random.choice((8, 8, 4, "any")), random)
    if chance < 0.2:
        return random.choice((moments.sorting, moments.lining_up, moments.grouping))(random)
    return (
        moments.pairing(random, blocks, same_colour=False) if chance < 0.6 else draw_start(blocks, random)[0]
    )


def _start_or(moment: Callable[[Random], np.ndarray], share: float, random: Random) -> np.ndarray:
    return draw_start(EIGHT, random)[0] if random.random() < share else moment(random)


def _lesson(
    draw_layout: Callable[[Random], np.ndarray],
    draw_requests: Callable[[np.ndarray, Random], Iterator[Request]],
    random: Random,
) -> Lesson:
    layout = draw_layout(random)
    return layout, draw_requests(layout, random)


def _underway(task: str, random: Random) -> Lesson:
    layout, goal, last = underway.draw(task, random)
    reply = first_of(oracle.commands_for(goal, layout))
    first = [Request(wordings.draw_template(task, random), goal, last, reply)] * (last is not None)
    return layout, itertools.chain(first, _closest(layout, random, begun_share=0))


LESSONS: dict[str, Callable[[Random], Lesson]] = {
    **{
        task: functools.partial(_lesson, functools.partial(_start_or, moment, starts), requests)
        for task, moment, starts, requests in (
            ("closest", moments.pairing, 0.35, _closest),
            ("sort", moments.sorting, 0.05, _sort),
            ("group", moments.grouping, 0.12, _group),
            ("line", moments.lining_up, 0.05, _line),
        )
    },
    "command": functools.partial(_lesson, any_layout, _commands),
    "impossible": functools.partial(_lesson, any_layout, _impossible),
    **{f"{task}-underway": functools.partial(_underway, task) for task in ("closest", "sort", "group")},
}
