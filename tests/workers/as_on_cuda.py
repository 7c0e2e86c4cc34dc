"""Stands where the protocol's process would, and loads models as if they had come to a GPU.

    python -m tests.workers.as_on_cuda WORKSPACE MODELS

It writes what came of each model, and every question to the Hub, into `loaded.json`.
"""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from workers.protocol.startup import load_protocol


def main(workspace, models):
    load_protocol()
    import httpx2
    import torch
    from transformers.integrations import hub_kernels

    from workers.protocol.loading import load

    asked, outcomes = [], {}

    def refuse(_client, request, **_):
        asked.append(str(request.url))
        raise httpx2.ConnectError("The Hub was asked.")

    httpx2.Client.send = refuse
    hub_kernels.get_device_type = lambda *_, **__: "cuda"
    torch.cuda.get_device_capability = lambda *_, **__: (9, 0)
    torch.cuda.get_device_properties = lambda *_, **__: SimpleNamespace(major=9, minor=0)
    # A program that calls `load` itself has no such variable, so it must do without.
    for switch in (os.environ["USE_HUB_KERNELS"], "YES"):
        os.environ["USE_HUB_KERNELS"] = switch
        for folder in models.iterdir():
            try:
                outcome = load(folder, "bfloat16")[0].config._attn_implementation
            except Exception as error:
                outcome = repr(error)
            outcomes.setdefault(folder.name, []).append(outcome)
    compiles = not torch._native.common_utils.check_native_jit_disabled()
    found = {"asked": asked, "outcomes": outcomes, "compiles": compiles}
    (workspace / "loaded.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
