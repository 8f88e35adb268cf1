import json
from pathlib import Path

import av
import numpy as np
import pytest

from palme_experiments.evaluation.episode import read_episodes
from palme_experiments.evaluation.statistics import mcnemar, wilson


def rows(results):
    return {row["task"]: row for row in results["rows"]}


def records(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.jsonl")}


@pytest.mark.parametrize(
    ("successes", "episodes", "interval"), [(9, 10, (59.6, 98.2)), (0, 20, (0, 16.1)), (40, 80, (39.3, 60.7))]
)
def test_wilson(successes, episodes, interval):
    np.testing.assert_allclose(np.multiply(wilson(successes, episodes), 100), interval, atol=0.05)


def test_mcnemar():
    assert mcnemar(10, 2) == mcnemar(2, 10) == pytest.approx(0.0386, abs=5e-5)
    assert mcnemar(0, 0) == 1


def test_results_do_not_depend_on_the_workers(cli):
    arguments = "--rows", "q3", "p2", "p1-executed", "--episodes", 20, "--workers"
    for workers in (1, 3):
        results = cli.json("eval", "tamp", *arguments, workers, "--out", f"w{workers}")
    assert records("w1") == records("w3")
    oracle = "--planner", "oracle", "--rows", "p1", "p2", "--episodes", 32, "--workers"
    for workers in (1, 8):  # with the oracle, since each worker takes seconds to load a model
        cli.ok("eval", "tamp", *oracle, workers, "--out", f"o{workers}")
    assert records("o1") == records("o8")
    for row in ("q3", "p2", "p1-executed"):
        assert len({episode.decisions[0].frame for episode in read_episodes(Path("w1"), row)}) == 20
    assert (results["planner"], results["inputs"], results["seed"]) == ("model", ["rgb"], 0)
    assert len(results["model_hash"]) == 16
    assert "jax" in results["versions"]


def test_the_oracle_is_the_ceiling_and_doing_nothing_the_floor(cli):
    results = cli.json("eval", "tamp", "--planner", "oracle", "--episodes", 8, "--baselines")
    assert {task: row["successes"] for task, row in rows(results).items()} == dict.fromkeys(
        ("p1", "p2", "p1-executed", "p2-executed"), 8
    )
    (noop,) = results["baselines"]
    assert [row["successes"] for row in noop["rows"]] == [0] * 4


def test_a_crash_fails_only_its_own_episode(cli):
    arguments = "--planner", "plug_ins:CrashesOnRed", "--rows", "p2", "p2-executed", "--episodes", 12
    for task, row in rows(cli.json("eval", "tamp", *arguments, "--out", "e")).items():
        crashed = sum("red" in episode.goal for episode in read_episodes(Path("e"), task))
        assert 0 < crashed == 12 - row["successes"]
        assert row["causes"] == {"crash: KeyError: 'no red please'": crashed}


def test_a_dead_worker_is_named_and_the_same_command_resumes(cli):
    command = "eval", "tamp", "--planner", "plug_ins:Dies", "--rows", "p1", "--episodes", 40, "--workers", 1
    cli.ok(*command, "--out", "whole")
    first = (
        next(episode.seed for episode in read_episodes(Path("whole"), "p1") if "red" in episode.goal) // 8 * 8
    )
    Path("die").touch()
    assert f"p1 seeds {first} to {first + 7}" in cli.error(*command, "--out", "parts")
    Path("die").unlink()
    cli.ok(*command, "--out", "parts")
    kept, lost, *_ = sorted(Path("parts").rglob("*.jsonl"))
    written = kept.stat().st_mtime_ns
    lost.unlink()
    cli.ok(*command, "--out", "parts")
    assert kept.stat().st_mtime_ns == written
    assert records("parts") == records("whole")
    assert "seed was 0, now 1" in cli.error(*command, "--out", "parts", "--seed", 1)


@pytest.mark.parametrize(
    ("arguments", "part"),
    [
        (("--planner", "plug_ins:StopsEarly"), "stop"),
        (("--planner", "plug_ins:IgnoresObstacles"), "planner"),
        (("--planner", "plug_ins:SwapsRoles"), "planner"),
        pytest.param(
            ("--planner", "oracle", "--policy", "plug_ins:Misses"), "policy", marks=pytest.mark.slow
        ),
        pytest.param(
            ("--planner", "plug_ins:SwapsRoles", "--policy", "plug_ins:Misses"),
            "several",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_blame_names_the_planted_fault(cli, arguments, part):
    (row,) = cli.json("eval", "tamp", *arguments, "--rows", "p2-executed", "--episodes", 4)["rows"]
    assert row["successes"] <= 1
    assert row["blame"] == {part: 4 - row["successes"]}


def test_an_episode_replays_from_its_actions(cli):
    cli.ok(
        "eval",
        "tamp",
        "--planner",
        "oracle",
        "--rows",
        "p1-executed",
        "--episodes",
        4,
        "--disturb",
        "--out",
        "e",
    )
    episode = list(read_episodes(Path("e"), "p1-executed"))[3]
    replay = "replay", "e", "--row", "p1-executed", "--seed", 3
    assert f"{len(episode.actions)} actions exactly: success" in cli.ok(*replay, "--video", "v.mp4")
    with av.open("v.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) > len(episode.actions)
    assert "already exists" in cli.error(*replay, "--video", "v.mp4")

    (file,) = Path("e").rglob("*.jsonl")
    edited = json.loads(file.read_text().splitlines()[3])
    edited["actions"][5][0] -= 0.5
    file.write_text(json.dumps(edited))
    assert "another state" in cli.error(*replay)
