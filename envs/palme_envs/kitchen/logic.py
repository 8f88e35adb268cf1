"""Skills and goals without physics: what is possible, what it does, and the shortest way."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from palme_envs.kitchen.room import BIN, DRAWER, PLACES, SURFACES, TRAVEL, USER
from palme_envs.kitchen.scene import Scene
from palme_envs.kitchen.things import WANTS

GO, PICK, PUT, BRING, OPEN, CLOSE = VERBS = ("go to", "pick up", "put down", "bring", "open", "close")
MOST_WISHES = 3
DESTINATIONS = (USER, BIN, "table")
_LONGEST_PLAN = 40


class Skill(NamedTuple):
    verb: str
    name: str = DRAWER  # of a thing, or for GO a place


class Wish(NamedTuple):
    want: str  # a key of WANTS
    destination: str = USER

    def met(self, scene: Scene) -> bool:
        return any(scene.places.get(name) == self.destination for name in WANTS[self.want])


class Goal(NamedTuple):
    wishes: tuple[Wish, ...]
    shut_drawer: bool = False

    def pending(self, scene: Scene) -> list[Wish]:
        return [wish for wish in self.wishes if not wish.met(scene)]

    def aim(self, scene: Scene) -> Wish | None:
        """The wish that the next step serves: the one for what is held, or else the first that is left."""
        pending = self.pending(scene)
        return next((wish for wish in pending if scene.held in WANTS[wish.want]), next(iter(pending), None))

    def has_room_in(self, scene: Scene) -> bool:
        """Even if nothing else leaves the table first. The tray and the bin always hold three."""
        for want, destination in (wish for wish in self.wishes if wish.destination in SURFACES):
            if (spot := scene.free_spot(want, destination)) is None:
                return False
            scene = scene.with_thing(want, spot)
        return True

    def holds_in(self, scene: Scene) -> bool:
        """The user and the bin must have got nothing else, or fetching everything would do."""
        exact = all(len(scene.at(p)) == sum(w.destination == p for w in self.wishes) for p in (USER, BIN))
        return exact and not self.pending(scene) and (scene.is_shut or not self.shut_drawer)


def feasible(scene: Scene, skill: Skill) -> bool:
    verb, name, here = *skill, scene.here
    if verb == GO:
        return here != name
    if verb == PICK:
        return not scene.held and name in scene.in_view() and scene.can_be_reached(name)
    if verb in (OPEN, CLOSE):
        return here == DRAWER and not scene.held and not achieved(scene, skill)
    place = USER if verb == BRING else here
    if scene.held != name or place is None or (place == DRAWER and not scene.is_open):
        return False
    return scene.free_spot(name, place) is not None


def achieved(scene: Scene, skill: Skill) -> bool:
    """Whether the scene is as the skill leaves it. The head camera shows all that this reads."""
    verb, name = skill
    if verb == GO:
        return scene.here == name
    if verb == PICK:
        return scene.held == name
    if verb in (OPEN, CLOSE):
        return scene.here == DRAWER and (scene.is_open if verb == OPEN else scene.is_shut)
    return name in scene.in_view() and (verb == PUT or scene.here == USER)


def after(scene: Scene, skill: Skill) -> Scene:
    """An infeasible skill changes nothing."""
    verb, name = skill
    if not feasible(scene, skill):
        return scene
    if verb == GO:
        return scene.with_base(PLACES[name].station)
    if verb == PICK:
        return scene.holding(name)
    if verb in (OPEN, CLOSE):
        return scene.with_drawer(TRAVEL * (verb == OPEN))
    if verb == BRING:
        scene = scene.with_base(PLACES[USER].station)
    spot = scene.free_spot(name, scene.here or USER)
    assert spot
    return scene.with_thing(name, spot)


def next_skill(scene: Scene, goal: Goal, look_at: Callable[[Scene, Wish], str | None]) -> Skill | None:
    """None once all is done, or if `look_at` knows no place for a wish that nothing in view meets."""
    pending, held = goal.pending(scene), scene.held
    if held:
        destination = next((wish.destination for wish in pending if held in WANTS[wish.want]), None)
        if destination == USER:
            return Skill(BRING, held)
        place = destination or _place_with_room(scene, held)
        return Skill(PUT, held) if scene.here == place else Skill(GO, place)
    if not pending:
        if scene.is_shut or not goal.shut_drawer:
            return None
        return Skill(CLOSE) if scene.here == DRAWER else Skill(GO, DRAWER)
    for name in WANTS[pending[0].want]:
        if feasible(scene, Skill(PICK, name)):
            return Skill(PICK, name)
    if (next_place := look_at(scene, pending[0])) is None:
        return None
    return Skill(OPEN) if scene.here == next_place == DRAWER else Skill(GO, next_place)


def _place_with_room(scene: Scene, name: str) -> str:
    places = sorted(SURFACES, key=lambda place: place != scene.here)
    return next((place for place in places if scene.free_spot(name, place)), BIN)


def true_place(scene: Scene, wish: Wish) -> str | None:
    places = [scene.places[name] for name in WANTS[wish.want] if scene.can_be_reached(name)]
    return min(places, key=lambda place: place == DRAWER and not scene.is_open, default=None)


def direct_plan(scene: Scene, goal: Goal) -> Iterator[tuple[Skill, Scene]]:
    """Each skill of a robot that knows where everything is, with the scene after it."""
    for _ in range(_LONGEST_PLAN):
        if (skill := next_skill(scene, goal, true_place)) is None:
            return
        scene = after(scene, skill)
        yield skill, scene
