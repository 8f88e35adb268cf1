"""Sends recorded requests through the real openpi-client, in a Python of its own."""

import sys
from pathlib import Path

import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy

url, folder = sys.argv[1], Path(sys.argv[2])
policy, recorded = ActionChunkBroker(WebsocketClientPolicy(url), 1), dict(np.load(folder / "in.npz"))
requests = [{key: values[i] for key, values in recorded.items()} for i in range(len(recorded["prompt"]))]
np.save(folder / "out.npy", [policy.infer(request)["actions"] for request in requests])
