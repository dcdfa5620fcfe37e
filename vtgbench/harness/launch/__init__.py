"""Carries out commands: in this process, in worker processes, or as Slurm jobs."""
