"""Stands in for sbatch, srun, sacct, scontrol and scancel, by the name that it is called under.

A job is a local process. Its state lies in the folder `jobs` beside the commands.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

command, arguments = Path(sys.argv[0]).name, sys.argv[1:]
jobs = Path(sys.argv[0]).with_name("jobs")
jobs.mkdir(exist_ok=True)


def start(job):
    (jobs / f"{job}.state").write_text("PENDING")
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen([Path(sys.argv[0]).with_name("slurmd"), job], start_new_session=True, **quiet)


if command == "sbatch":
    job = str(100 + len(list(jobs.glob("*.sh"))))
    (jobs / f"{job}.sh").write_text(Path(arguments[-1]).read_text())
    start(job)
    print(f"Submitted batch job {job}")
elif command == "slurmd":
    [job] = arguments
    for earlier in re.findall(r"afterany:(\d+)", (jobs / f"{job}.sh").read_text()):
        while (jobs / f"{earlier}.state").read_text() not in ("COMPLETED", "FAILED"):
            time.sleep(0.1)
    (jobs / f"{job}.state").write_text("RUNNING")
    environment = {"SLURM_JOB_ID": job, "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NTASKS": "1"}
    status = subprocess.call(["bash", jobs / f"{job}.sh"], env=os.environ | environment)
    if (jobs / f"{job}.requeue").exists():
        (jobs / f"{job}.requeue").unlink()
        start(job)
    else:
        (jobs / f"{job}.state").write_text("FAILED" if status else "COMPLETED")
elif command == "srun":
    log = arguments[arguments.index("--output") + 1].replace("%j", os.environ["SLURM_JOB_ID"]).replace("%t", "0")
    with Path(log).open("a") as file:
        sys.exit(subprocess.call(arguments[arguments.index("-u") - 1 :], stdout=file, stderr=file))
elif command == "scontrol":
    (jobs / f"{arguments[-1]}.requeue").touch()
elif command == "sacct":
    print("JobID|State|NodeList", *(f"{path.stem}|{path.read_text()}|" for path in jobs.glob("*.state")), sep="\n")
