import itertools
import json
import os
import subprocess
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from palme import InputError
from palme_envs.tamp.grammar import GRAMMAR
from palme_experiments.data import lerobot_writer
from palme_experiments.data.lerobot import LeRobotDataset
from palme_experiments.data.lerobot_writer import CAMERA, Part, Recording, Step
from palme_experiments.evaluation.episode import read_episodes
from palme_experiments.evaluation.replay import replay
from palme_experiments.training.file_sources import LeRobotSourceConfig

LENGTHS = (7, 13, 4, 12)


def numbered(number):
    return np.full((16, 24, 3), 6 * number, np.uint8)


@pytest.fixture
def dataset(tmp_path):
    """Two files of two episodes, whose frames show their numbers."""
    numbers = itertools.count()

    def recording(episode):
        own = itertools.islice(numbers, LENGTHS[episode])
        steps = (Step(numbered(n), {"action": np.float32([n, -n])}) for n in own)
        return Recording(f"task {episode % 2}", episode % 2, {0: "push", 2: "push", 3: "done"}, steps)

    parts = [Part(0, 0, 0), Part(1, 2, 20)]
    for part in parts:
        lerobot_writer.write_part(tmp_path, part, map(recording, range(part.first_episode, 4)[:2]), 30)
    lerobot_writer.finish(tmp_path, parts, ["task 0", "task 1"], 30, "mine")
    return tmp_path


def test_frame_action_and_task_line_up_across_files(dataset):
    episodes = list(LeRobotDataset(dataset).episodes([CAMERA], ["action", "index"]))
    assert [(len(e), e[-1].task) for e in episodes] == [(n, f"task {i % 2}") for i, n in enumerate(LENGTHS)]
    assert [(f.subtask, f.begins) for f in episodes[2]] == [
        ("push", True), ("push", False), ("push", True), ("done", True)
    ]  # fmt: skip
    frames = list(itertools.chain(*episodes))
    for number in np.random.default_rng(0).permutation(len(frames)):
        assert (frames[number].images[0].read() == numbered(number)).all()
        assert (frames[number].columns["action"], frames[number].columns["index"]) == (
            [number, -number],
            number,
        )
    statistics = json.loads((dataset / "meta/stats.json").read_text())["action"]
    np.testing.assert_allclose([statistics["mean"][0], statistics["std"][1]], [17.5, np.arange(36).std()])


def test_each_subtask_gives_as_many_frames_with_the_question_of_its_start(tmp_path):
    push = "push the red moon to the center"
    steps = (Step(numbered(n), {"action": np.float32([0, 0])}) for n in range(13))
    recording = Recording("tidy up", 0, {0: push, 9: push, 12: "done"}, steps)
    lerobot_writer.write_part(tmp_path, Part(0, 0, 0), [recording], 10)
    lerobot_writer.finish(tmp_path, [Part(0, 0, 0)], ["tidy up"], 10, "mine")
    source = {"type": "lerobot", "path": str(tmp_path), "per_subtask": 3}
    records = list(LeRobotSourceConfig(**source, robot="language-table").records())
    assert [r.images[0].read().max() // 6 for r in records] == [0, 3, 6, 9, 10, 11, 12, 12, 12]
    reply = "Push the red moon to the center."
    assert [r.asked[0][1:] for r in records] == [
        asked for asked in ((reply, ()), (reply, (push,)), ("Done.", (push,))) for _ in range(3)
    ]
    for misplaced in (source, source | {"robot": "tamp", "every": 2}):
        with pytest.raises(InputError, match="`per_subtask` with a `robot`"):
            LeRobotSourceConfig.read(misplaced, "mine")


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("data/chunk-000/file-001.parquet", "file-001.parquet, which holds episode 2"),
        (f"videos/{CAMERA}/chunk-000/file-000.mp4", "file-000.mp4, which holds episode 0"),
        ("meta/episodes/chunk-000/file-001.parquet", "lists 2 of the dataset's 4"),
        ("meta/info.json", "no LeRobot dataset"),
    ],
)
def test_a_missing_file_is_named(dataset, lost, message):
    (dataset / lost).unlink()
    with pytest.raises(InputError, match=message):
        list(LeRobotDataset(dataset).episodes([CAMERA]))


def test_version_2_1_with_numbered_subtasks(tmp_path):
    (tmp_path / "meta").mkdir()
    features = {"top": {"dtype": "video"}, "subtask_index": {"dtype": "int64"}}
    paths = {
        "data_path": "{episode_chunk}-{episode_index}.pq",
        "video_path": "{video_key}{episode_index}.mp4",
    }
    info = {"codebase_version": "v2.1", "features": features, "total_episodes": 1, **paths}
    (tmp_path / "meta/info.json").write_text(json.dumps(info))
    (tmp_path / "meta/tasks.jsonl").write_text('{"task_index": 5, "task": "tidy up"}')
    (tmp_path / "meta/episodes.jsonl").write_text('{"episode_index": 3, "length": 4}')
    names = pa.table({"subtask_index": [0, 1], "__index_level_0__": ["reach", "pull"]})
    parquet.write_table(names, tmp_path / "meta/subtasks.parquet")
    rows = {"episode_index": [3] * 4, "frame_index": range(4), "timestamp": np.arange(4) / 10}
    parquet.write_table(
        pa.table(rows | {"task_index": [5] * 4, "subtask_index": [0, 0, 0, 1]}), tmp_path / "0-3.pq"
    )
    with av.open(tmp_path / "top3.mp4", "w") as video:
        stream = video.add_stream("libx264", 10, width=24, height=16)
        for number in range(4):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(10 * number))))
        video.mux(stream.encode())
    records = LeRobotSourceConfig(type="lerobot", path=str(tmp_path), every=2).records()
    assert [(round(r.images[0].read().mean() / 60), *r.asked[0][:2]) for r in records] == [
        (0, "tidy up", "reach"), (2, "tidy up", "reach"), (3, "tidy up", "pull")
    ]  # fmt: skip


def test_collected_episodes_teach_the_planners_own_replies(cli):
    assert "2 episodes, of which 2" in cli.ok(
        "collect", "tamp", "--task", "p1", "--episodes", 2, "--out", "demos"
    )
    recorded = list(read_episodes(Path("demos/palme"), "p1-executed"))
    stored = list(LeRobotDataset(Path("demos")).episodes([CAMERA], ["action", "next.success"]))
    assert [[frame.columns["action"] for frame in frames[:-1]] for frames in stored] == [
        e.actions for e in recorded
    ]
    assert [frames[-1].columns["next.success"] for frames in stored] == [True, True]
    for frame, (_, seen) in zip(stored[1], replay(recorded[1], frames=True), strict=True):
        assert (frame.images[0].read() == seen["rgb"]).all()

    taught = [r.asked[0] for r in LeRobotSourceConfig(type="lerobot", path="demos", robot="tamp").records()]
    assert [(asked.question, asked.answer) for asked in taught] == [
        (episode.goal, GRAMMAR.print(decision.plan)) for episode in recorded for decision in episode.decisions
    ]
    assert "different run" in cli.error("collect", "tamp", "--task", "p1", "--episodes", 3, "--out", "demos")
    assert "no task 'p3'" in cli.error("collect", "tamp", "--task", "p3", "--episodes", 1, "--out", "x")
    assert "other files" in cli.error("collect", "tamp", "--episodes", 1, "--out", "demos/meta")


@pytest.fixture
def peer():
    if not (python := os.environ.get("LEROBOT_PYTHON")):
        pytest.skip("LEROBOT_PYTHON names no interpreter that has lerobot")
    script = Path(__file__).with_name("lerobot_peer.py")
    return lambda *arguments: subprocess.run([*python.split(), script, *arguments], check=True)


@pytest.mark.parametrize("kind", ["video", "image"])
def test_we_read_what_lerobot_writes(peer, tmp_path, kind):
    peer("write", tmp_path / "theirs", kind)
    dataset = LeRobotDataset(tmp_path / "theirs")
    frames = list(itertools.chain(*dataset.episodes(dataset.cameras, ["action"])))
    assert len(frames) == 47 and len(list(dataset.folder.glob("data/*/*"))) > 1
    for number, frame in enumerate(frames):
        first, episode = frame.columns["action"]
        shown = round(np.mean(frame.images[0].read()) / 5)
        assert (shown, first, frame.task) == (number, number, f"task {episode % 2:.0f}")


def test_lerobot_reads_what_we_write(peer, cli):
    cli.ok("collect", "language-table", "--task", "closest", "--episodes", 9, "--out", "ours")
    peer("read", "ours", "read.npz")
    theirs, frames = (
        dict(np.load("read.npz")),
        itertools.chain(*LeRobotDataset(Path("ours")).episodes([CAMERA])),
    )
    played = [
        (seen["rgb"], action, episode.goal)
        for episode in read_episodes(Path("ours/palme"), "closest")
        for (_, seen), action in zip(replay(episode, frames=True), [*episode.actions, [0, 0]], strict=True)
    ]
    for name, values in zip(("rgb", "action", "task"), zip(*played, strict=True), strict=True):
        np.testing.assert_array_equal(theirs[name], values)
    assert theirs["subtask"].tolist() == [frame.subtask for frame in frames]
