"""From records to tables. Nothing here imports torch or knows of Slurm."""
