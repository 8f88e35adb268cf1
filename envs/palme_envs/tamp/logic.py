"""TAMP without geometry: what rests on what, which skills are feasible, and the oracle."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

TABLE = "table"
REFERRALS = tuple(f"obj_{number}" for number in range(1, 9))


class Skill(NamedTuple):
    verb: str  # "grasp" or "place"
    name: str  # the cube to grasp, or the cube or table to place on


@dataclass(frozen=True)
class Layout:
    piles: tuple[tuple[str, ...], ...]  # each from the bottom up
    held: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for pile in self.piles for name in pile] + ([self.held] if self.held else [])

    def renamed(self, names: Mapping[str, str]) -> Layout:
        piles = tuple(tuple(names[name] for name in pile) for pile in self.piles)
        return Layout(piles, self.held and names[self.held])

    def pile_of(self, name: str) -> tuple[str, ...]:
        return next((pile for pile in self.piles if name in pile), ())

    def above(self, name: str) -> tuple[str, ...]:
        pile = self.pile_of(name)
        return pile[pile.index(name) + 1 :] if pile else ()

    def support(self, name: str) -> str | None:
        pile = self.pile_of(name)
        return (TABLE, *pile)[pile.index(name)] if pile else None

    def after(self, skill: Skill) -> "Layout | None":
        """The layout once the skill has run, or None where it is infeasible."""
        pile = next((pile for pile in self.piles if pile[-1] == skill.name), ())
        others = tuple(other for other in self.piles if other != pile)
        if skill.verb == "grasp":
            if self.held or not pile:
                return None
            return Layout((*others, pile[:-1]) if pile[:-1] else others, skill.name)
        if not self.held or not (pile or skill.name == TABLE):
            return None
        return Layout((*others, (*pile, self.held)))

    def after_all(self, skills: Iterable[Skill]) -> "Layout | None":
        layout: Layout | None = self
        for skill in skills:
            layout = layout.after(skill) if layout else None
        return layout


class Goal(NamedTuple):
    cube: str
    onto: str | None = None  # a cube or the table; None asks to hold the cube

    def holds_in(self, layout: Layout | None) -> bool:
        if layout is None:
            return False
        return layout.held == self.cube if self.onto is None else layout.support(self.cube) == self.onto


def shortest_plan(layout: Layout, goal: Goal) -> list[Skill]:
    """Every cube in the way goes to the table once, those on the destination first."""
    if goal.holds_in(layout):
        return []
    in_the_way = [*reversed(layout.above(goal.onto or TABLE))]
    finish = [Skill("place", goal.onto)] if goal.onto else []
    if layout.held == goal.cube and not in_the_way:
        return finish
    in_the_way += [name for name in reversed(layout.above(goal.cube)) if name not in in_the_way]
    plan = [Skill("place", TABLE)] if layout.held else []
    for name in in_the_way:
        plan += [Skill("grasp", name), Skill("place", TABLE)]
    return [*plan, Skill("grasp", goal.cube), *finish]


def count_moves(plan: Sequence[Skill]) -> int:
    return sum(skill.verb == "grasp" for skill in plan)


def plan_fault(layout: Layout, goal: Goal, plan: Sequence[Skill]) -> str | None:
    """Why the plan is wrong, or None: it must be feasible, reach the goal and waste at most one move."""
    end = layout.after_all(plan)
    if end is None:
        return "infeasible step"
    if not goal.holds_in(end):
        return "goal not reached"
    if count_moves(plan) > count_moves(shortest_plan(layout, goal)) + 1:
        return "plan too long"
    return None
