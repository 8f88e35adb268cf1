"""`palme demo`: a few episodes, their video and a small table."""

from pathlib import Path
from typing import Any

from palme_experiments.episodes import run_episode
from palme_experiments.evaluation.evaluate import evaluate_with_baselines
from palme_experiments.evaluation.job import Job
from palme_experiments.folders import new_folder
from palme_experiments.reporting.tables import success_table
from palme_experiments.reporting.terminal import print_table
from palme_experiments.video import write_video
from palme_policies import Agent

# Environment, options, seed, and the seed's own goal in plain words, or else as it is drawn.
_EPISODES = (
    ("tamp", {"task": "p2", "cubes": 5}, 0, "put the pink cube on the yellow one"),
    ("tamp", {"task": "p1", "cubes": 4, "disturb": True}, 1, "pick up the black block"),
    ("tamp", {"task": "free"}, 2, "juggle the cubes"),
    ("language-table", {"task": "line"}, 0, "put the blocks in a line"),
    ("kitchen", {"task": "drawer", "disturb": True}, 0, ""),
)
_TABLE = ("p1", "p2")  # executed rows keep eight simulators open, which would double the memory
_TABLE_EPISODES = 100


def demo(model: str) -> Path:
    agents = {"tamp": Agent.load("tamp", model)}
    planner: Any = agents["tamp"].planner
    if any(encoder.type == "objects" for encoder in planner.model.config.encoders.values()):
        agents |= {robot: Agent.load(robot, model) for robot in ("language-table", "kitchen")}
    episodes = []
    for robot, options, seed, goal in (episode for episode in _EPISODES if episode[0] in agents):
        episodes.append(
            run_episode(agents[robot], robot, options, seed, goal, lambda line: print(line, flush=True))
        )
        print(
            "  The simulator confirms the goal.\n"
            if episodes[-1].success
            else f"  Ended: {episodes[-1].cause}.\n"
        )
    folder = new_folder("demo")
    print("Rendering the video, at double speed...", flush=True)
    write_video(episodes, folder / "demo.mp4", speed=2)  # drawing it is most of the demo's time
    print(f"Video: {folder / 'demo.mp4'}\n\nEvaluating on {_TABLE_EPISODES} test scenes a row...", flush=True)
    job = Job(suite="tamp", model=model, episodes=_TABLE_EPISODES, only=_TABLE, blame=False)
    print_table(success_table(evaluate_with_baselines(job, folder, workers=1)))
    print(f"Next: palme report {folder}")
    return folder
