"""Runs in a Python that has the real `lerobot`: it writes a dataset, or saves one's frames as arrays."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

action, root, *rest = sys.argv[1:]
if action == "write":
    vector = {"dtype": "float32", "shape": (2,), "names": None}
    camera = {"dtype": rest[0], "shape": (64, 96, 3), "names": ["height", "width", "channels"]}
    features = {"observation.images.top": camera, "action": vector}
    dataset = LeRobotDataset.create(
        "me/mine", 10, features=features, root=root, use_videos=rest[0] == "video"
    )
    if CODEBASE_VERSION >= "v3":  # so small that files roll over
        dataset.meta.update_chunk_settings(data_files_size_in_mb=0.002, video_files_size_in_mb=0.003)
    number = 0
    for episode, length in enumerate((7, 12, 9, 11, 8)):
        for _ in range(length):
            frame = {"action": np.float32([number, episode])}
            frame["observation.images.top"] = np.full((64, 96, 3), 5 * number, np.uint8)
            task, number = f"task {episode % 2}", number + 1
            if CODEBASE_VERSION >= "v3":
                dataset.add_frame(frame | {"task": task})
            else:
                dataset.add_frame(frame, task)
        dataset.save_episode()
    getattr(dataset, "finalize", lambda: None)()
else:
    from lerobot.datasets.language_render import active_at

    dataset = LeRobotDataset("me/mine", root=root)
    items = [dataset[index] for index in range(len(dataset))]
    np.savez(
        rest[0],
        rgb=[(255 * item[dataset.meta.camera_keys[0]].permute(1, 2, 0)).round().byte() for item in items],
        action=[item["action"] for item in items],
        task=[item["task"] for item in items],
        subtask=[
            active_at(float(item["timestamp"]), persistent=item["language_persistent"], style="subtask")[
                "content"
            ]
            for item in items
        ],
    )
