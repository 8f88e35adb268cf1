"""A person who restacks one cube in mid-episode, so that the remaining plan fails."""

from random import Random

from palme_envs.tamp.logic import Goal, count_moves, shortest_plan
from palme_envs.tamp.scene import MAX_PILE, Cube, Scene, stacked


class Disturbance:
    def __init__(self, scene: Scene, goal: Goal | None, random: Random) -> None:
        self._random = random
        self._goal = goal
        self._strike_at = random.randint(1, count_moves(shortest_plan(scene.layout, goal))) if goal else 0

    def restack(self, scene: Scene) -> Cube | None:
        """Where a cube goes now, or None to wait. Ask only while the hand is empty and out of the way."""
        layout, goal = scene.layout, self._goal
        plan = shortest_plan(layout, goal) if goal else []
        if count_moves(plan) > self._strike_at:
            return None
        options = [
            stacked(scene[source[-1]], scene[destination[-1]], self._random)
            for source in layout.piles
            for destination in layout.piles
            if source != destination and len(destination) < MAX_PILE
        ]
        if goal:
            layouts = [scene.with_cube(cube).layout for cube in options]
            options = [
                cube
                for cube, changed in zip(options, layouts, strict=True)
                if plan and not goal.holds_in(changed) and not goal.holds_in(changed.after_all(plan))
            ]
        self._random.shuffle(options)
        return min(options, key=lambda cube: _hidden_by(cube, scene), default=None)


def _hidden_by(moved: Cube, scene: Scene) -> float:
    others = [cube for cube in scene.resting(besides=moved.name) if cube.distance(moved) > cube.size]
    return sum(max(0.0, moved.overlap_in_view(other)) for other in others)
