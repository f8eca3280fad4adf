"""Stands in for laneway-probe, with answers like an H100's. STAND_IN_CARD may be "exclusive"."""

import fcntl
import json
import os
import sys

CARD, CONTEXT, PROCESSES, BUILD, FENCE, SPREAD, TRIAL, STREAMS, NARROW, CHEAP, *LOADS = range(12)
FOLDER = os.environ["MPS_STAND_IN"]
EXCLUSIVE = os.environ.get("STAND_IN_CARD") == "exclusive"
CLIENT = os.path.exists(f"{os.environ['CUDA_MPS_PIPE_DIRECTORY']}/control")
PERCENT = float(os.environ["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"]) if CLIENT else 100
SMS = int(PERCENT * 132 / 100) // 2 * 2
GPU = os.open(f"{FOLDER}/gpu", os.O_CREAT)
LOADED = f"{FOLDER}/loaded-{os.getpid()}"


def answer(topic, mode, sms):
    if os.path.exists(LOADED):
        os.unlink(LOADED)
    if EXCLUSIVE and topic not in (CARD, PROCESSES, BUILD):
        fcntl.flock(GPU, fcntl.LOCK_NB | (fcntl.LOCK_SH if CLIENT else fcntl.LOCK_EX))
    if topic in LOADS:
        os.mknod(LOADED)
    sliced = not CLIENT and any(name.startswith("loaded-") for name in os.listdir(FOLDER))
    latency = {"median_us": 2400 if sliced else 40, "worst_us": 2500}
    granted = (sms // 8 * 8 if mode == "fence" else sms) or SMS
    card = {"name": "Stand-in", "bus_id": "1", "driver": "580.1", "cuda": "13.0", "capability": 90}
    card |= {"sms": SMS, "memory": 1 << 36, "free_memory": 0, "mps_client": CLIENT}
    card["compute_mode"] = "EXCLUSIVE_PROCESS" if EXCLUSIVE else "DEFAULT"
    return {
        CARD: card,
        CONTEXT: card,
        PROCESSES: [],
        FENCE: 8,
        SPREAD: {"granted_sms": granted, "busy_sms": granted, "tiles_per_second": granted},
        TRIAL: {"latency": latency, "paused": mode == "gate"},
        STREAMS: 1,
        NARROW: 0.06 if sliced else 0.03,
        CHEAP: latency,
    }.get(topic)


for line in sys.stdin:
    try:
        print(json.dumps({"answer": answer(**json.loads(line))}), flush=True)
    except BlockingIOError:
        print(json.dumps({"error": "CUDA-capable device(s) is/are busy"}), flush=True)
