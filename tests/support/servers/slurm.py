"""A throwaway Slurm of one node, from Debian's packages, with a munge key of its own."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.environment import absent, free_port
from tests.support.servers.services import Service, wait_until


class Slurm:
    """`environment` points Slurm's commands at it."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}
        user = pwd.getpwuid(os.geteuid()).pw_name
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost=localhost(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            SlurmUser={user}
            SlurmdUser={user}
            AuthInfo=socket={folder}/munge.socket
            StateSaveLocation={folder}
            SlurmdSpoolDir={folder}
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            MailProg=/bin/true
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU_Memory
            SlurmdParameters=config_overrides
            SchedulerParameters=batch_sched_delay=0
            NodeName=node NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=2 RealMemory=16000
            PartitionName=all Nodes=node Default=YES State=UP
        """)

    def run(self, *command):
        done = subprocess.run(command, env=os.environ | self.environment, capture_output=True)
        return done.stdout.decode().strip()

    def jobs(self):
        """Each one's state and exit status, by id."""
        lines = self.run("squeue", "-h", "--states=all", "-O", "JobID,State,exit_code").splitlines()
        return {job: (state, int(status)) for job, state, status in map(str.split, lines)}


@contextmanager
def slurm_cluster():
    path = f"{os.environ['PATH']}:/usr/sbin"
    munged, slurmctld, slurmd = (
        shutil.which(name, path=path) or absent(f"{name} is not installed")
        for name in ("munged", "slurmctld", "slurmd")
    )
    with tempfile.TemporaryDirectory(prefix="consortium-") as name, ExitStack() as stack:
        slurm, key = Slurm(folder := Path(name)), Path(name, "munge.key")
        key.touch(0o600)
        key.write_bytes(secrets.token_bytes(128))
        files = [f"--{each}={folder}/munge.{each}" for each in ("socket", "pid-file", "seed-file")]
        for command, ready in (
            (
                [munged, "-F", "--force", f"--key-file={key}", *files],
                (folder / "munge.socket").exists,
            ),
            ([slurmctld, "-D"], lambda: True),
            ([slurmd, "-D", "-N", "node"], lambda: True),
        ):
            log, environment = (
                folder / f"{Path(command[0]).name}.log",
                os.environ | slurm.environment,
            )
            stack.callback(Service(log.stem, command, log, ready, env=environment).start().stop)
        try:
            wait_until(lambda: slurm.run("sinfo", "-h", "-o", "%T") == "idle", "the node", 60)
            yield slurm
        except Exception as error:
            error.add_note("\n".join(log.read_text()[-2000:] for log in folder.glob("*.log")))
            raise
        finally:
            slurm.run("scancel", "--me")
            wait_until(lambda: not slurm.run("squeue", "-h"), "Slurm's jobs to end", 60)
