"""From corpus files to tokenized episodes. Nothing here imports torch or knows of Slurm."""
