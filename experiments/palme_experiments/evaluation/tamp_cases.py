"""TAMP questions about still frames, and how their replies are judged."""

from dataclasses import replace
from random import Random

from palme_envs.tamp import oracle, practice, questions, wordings
from palme_envs.tamp.grammar import GRAMMAR, parse_skill
from palme_envs.tamp.logic import Goal, plan_fault
from palme_envs.tamp.problems import draw_problem, encode_goal
from palme_envs.tamp.questions import QUESTIONS
from palme_envs.tamp.scene import Scene, draw_scene
from palme_envs.tamp.stage import shared_stage
from palme_experiments.evaluation.cases import Case, Observer
from palme_experiments.evaluation.episode import Decision

Cubes = tuple[int, int]


def _observer(scene: Scene, goal: Goal | None = None) -> Observer:
    truth = {"state": scene.to_state(), "goal": encode_goal(goal, scene)}
    return lambda keys: shared_stage().sense(scene, {"rgb", *keys}) | truth


def colour(cubes: Cubes, seed: int, split: str, alike: bool = False) -> Case:
    random = Random(seed)
    scene = draw_scene(random, random.randint(*cubes), alike)
    return Case.with_one_answer(_observer(scene), *questions.colour(scene, random, scene.referrals))


def question(task: str, cubes: Cubes, seed: int, split: str) -> Case:
    """Even seeds ask what is true, odd seeds what is not."""
    random = Random(seed)
    count, asked = random.randint(*cubes), None
    while asked is None:
        scene = draw_scene(random, count)
        asked = QUESTIONS[task](scene, random, seed % 2 == 0)
    return Case.with_one_answer(_observer(scene), asked.text, asked.answer)


def planning(task: str, structures: str, cubes: Cubes, seed: int, split: str, alike: bool = False) -> Case:
    """`structures` is "paper", "train" or "held-out". The task "both" alternates p1 and p2."""
    scene, goal = draw_problem(("p1", "p2")[seed // 4 % 2] if task == "both" else task, seed, cubes, alike)
    assert goal
    text = wordings.word_goal(
        scene.spoken(goal), Random(f"wording {seed}"), split if structures == "held-out" else structures
    )
    return _plan_case(scene, goal, text)


def freely_worded(cubes: Cubes, seed: int, split: str) -> Case:
    """Each of the free sentences in turn, on four scenes in a row."""
    kind, template = wordings.FREE[seed // 4 % len(wordings.FREE)]
    scene, goal = draw_problem("p1" if kind == "grasp" else "p2", seed, cubes)
    assert goal
    return _plan_case(
        scene, goal, wordings.fill(template, {"cube": goal.cube, "base": goal.onto or ""}, Random(seed))
    )


def _plan_case(scene: Scene, goal: Goal, text: str) -> Case:
    def fault(reply: Decision) -> str | None:
        if reply.plan.refusal:
            return "refused"
        return plan_fault(
            scene.layout, goal, [scene.resolved(parse_skill(skill)) for skill in reply.plan.skills]
        )

    right = oracle.plan({"state": scene.to_state(), "goal": encode_goal(goal, scene)})
    return Case(_observer(scene, goal), text, GRAMMAR.print(right), fault)


def not_refused(cubes: Cubes, seed: int, split: str) -> Case:
    """Possible goals, half in training structures and half in held-out ones."""
    case = planning("both", ("train", "held-out")[seed // 8 % 2], cubes, seed, split)
    return replace(case, fault=lambda reply: reply.plan.refusal and "refused")


def impossible(kind: str, cubes: Cubes, seed: int, split: str) -> Case:
    """The reply must refuse, and for the right reason."""
    random = Random(seed)
    scene = draw_scene(random, random.randint(*cubes))
    request = practice.REQUESTS[kind](scene.layout, random, split)

    def fault(reply: Decision) -> str | None:
        if not reply.plan.refusal:
            return "not refused"
        return None if reply.plan.refusal == request.reply.refusal else "refused for the wrong reason"

    return Case(_observer(scene), request.text(random), GRAMMAR.print(request.reply), fault)
