"""Sweeps under mishaps, which really happen here: signals, exhausted memory and a full disk."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from helpers import SUPPORT, same_weights

import vtgbench
from vtgbench.harness.launch import local, slurm


@pytest.fixture
def sweep(tiny):
    Path("armed").touch()
    return [
        "--plugin",
        str(SUPPORT / "mishaps.py"),
        *tiny.data,
        "head=unlucky",
        "text.dim=2",
        "train.epochs=3",
    ]


def launch(*arguments, before=()):
    command = [*before, sys.executable, "-m", "vtgbench", "run", "--json", "device=cpu", *arguments]
    # A shell's background job ignores Ctrl-C, and would pass that on.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=listen)


def finished():
    return sorted(result["settings"]["head.mishap"] for result in vtgbench.load_results("runs"))


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("jobs", "mishaps"), [(1, "bug,memory,none"), (2, "bug,memory,kill,none")])
def test_a_failing_cell_is_shown_with_its_log_and_stops_no_other(cli, run, sweep, jobs, mishaps):
    settings = [*sweep, f"head.mishap={mishaps}", f"jobs={jobs}"]
    error = cli("run", "device=cpu", *settings, status=1).err
    assert finished() == ["none"]
    reasons = ["KeyError: 'a slip'", "allocate memory", "perhaps for lack of memory"][: jobs + 1]
    board = Path("runs/leaderboard.md").read_text()
    assert all(reason in error and reason in board for reason in reasons)
    assert any("in loss\n" in log.read_text() for log in Path("runs").rglob("log.txt"))  # the traceback
    Path("armed").unlink()
    results = run(*settings[:-1])
    assert all(same_weights(results[-1], result) for result in results)
    assert not list(Path("runs").rglob("failed.json"))


@pytest.mark.slow
def test_a_cell_that_kills_the_process_cannot_hold_up_the_rest(sweep):
    for expected in ([], ["none"]):
        assert launch(*sweep, "head.mishap=kill,none").wait() == -signal.SIGKILL
        assert finished() == expected


@pytest.mark.slow
@pytest.mark.parametrize(("sign", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_workers_end_with_their_sweep_and_the_same_command_finishes_it(cli, sweep, sign, status):
    settings = [*sweep, "head.mishap=hang,none"]
    process = launch(*settings, "jobs=2")
    eventually(lambda: Path("hanging").exists() and finished())
    workers, kept = (
        psutil.Process(process.pid).children(),
        {p: p.read_bytes() for p in Path("runs").rglob("result.json")},
    )
    process.send_signal(sign)
    assert process.wait(120) == status
    eventually(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))
    Path("armed").unlink()
    assert "resuming after epoch 1" in cli("run", "device=cpu", *settings).err
    assert (len(workers), finished()) == (2, ["hang", "none"])
    assert all(path.read_bytes() == content for path, content in kept.items())


@pytest.mark.slow
def test_two_sweeps_share_folders_and_do_each_thing_once(tiny):
    settings = [*tiny.protege, *tiny.small, "head=emb", "train.epochs=1"]
    processes = [launch(*settings, f"seed={seeds}") for seeds in ("0,1", "1,0")]
    (first, log), (second, other_log) = (process.communicate() for process in processes)
    assert json.loads(first) == json.loads(second)[::-1]
    assert [(log + other_log).count(text) for text in ("Pre-training", "epoch 1/1")] == [1, 2]


@pytest.mark.slow
def test_a_full_disk_loses_nothing(run, sweep):
    """The runs and the cache lie on a file system of a few hundred kilobytes, in a namespace of this test's own."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*unshare, "mount", "-t", "tmpfs", "none", "data"]):
        pytest.skip("no mount namespaces")
    Path("disk").mkdir()
    script = 'mount -t tmpfs -o size=200k none disk; VTGBENCH_CACHE=disk/cache "$@"; s=$?; cp -a disk kept; exit $s'
    settings = [*sweep, "seed=0,1,2,3,4,5,6,7"]
    process = launch(*settings, "out=disk/runs", before=[*unshare, "sh", "-c", script, "sh"])
    error = process.communicate()[1]
    assert (process.returncode, "No space left" in error, "Traceback" in error) == (1, True, False), error
    shutil.copytree("kept", "disk", dirs_exist_ok=True)
    kept = vtgbench.load_results("disk/runs")
    assert 0 < len(kept) < 8
    results, fresh = run(*settings, "out=disk/runs"), run(*settings)
    assert all(result in results for result in kept)
    assert [result["metrics"] for result in results] == [result["metrics"] for result in fresh]


def test_cells_spread_over_the_gpus(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)

    def plans(device):
        return [
            SimpleNamespace(runtime=SimpleNamespace(on_gpu=device != "cpu"), settings=SimpleNamespace(device=device))
        ]

    assert local.devices(plans("auto"), None) == ["cuda:0", "cuda:1"]
    assert local.devices(plans("auto"), 3) == ["cuda:0", "cuda:1", "cuda:0"]
    assert local.devices(plans("cuda:1"), None) == local.devices(plans("cpu"), None) == [None]


@pytest.fixture
def cluster(monkeypatch):
    pytest.importorskip("submitit")
    (folder := Path("slurm").absolute()).mkdir()
    for name in ("sbatch", "srun", "sacct", "scontrol", "scancel", "slurmd"):
        (folder / name).write_text(f"#!{sys.executable}\n{(SUPPORT / 'fake_slurm.py').read_text()}")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0.2)
    return folder / "jobs"


@pytest.mark.slow
def test_slurm_jobs_wait_for_shared_work_and_are_queued_again_on_pre_emption(run, tiny, cluster):
    Path("armed").touch()
    settings = ["--plugin", str(SUPPORT / "mishaps.py"), *tiny.protege, "head=unlucky", "head.mishap=pre-emption,none"]
    preempted, plain = run(*settings, "text.dim=2", "train.epochs=3", "launcher=slurm", "slurm.options=[qos=low]")
    assert same_weights(preempted, plain)
    logs = "".join(path.read_text() for path in Path("runs").rglob("*_log.out"))
    assert [logs.count(text) for text in ("Pre-training", "resuming after epoch 1")] == [1, 1]
    second = (cluster / "101.sh").read_text()
    assert all(f"#SBATCH --{line}" in second for line in ("dependency=afterany:100", "requeue", "qos=low"))


@pytest.mark.slow
def test_curves_reach_tensorboard(run, tiny):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    [result] = run(*tiny.data, *tiny.small, "head=emb", "train.epochs=2", "train.tensorboard=true")
    [folder] = Path("runs").rglob("tensorboard")
    curve = {
        event.step: event.value for event in reading.EventAccumulator(str(folder)).Reload().Scalars("losses/bound")
    }
    assert curve == pytest.approx({epoch["epoch"]: epoch["losses"]["bound"] for epoch in result["training"]["epochs"]})
