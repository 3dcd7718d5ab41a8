#!/bin/bash
# Write the report once every task has ended, well or not.
#
#   sbatch --dependency=afterany:ARRAY_JOB merge.sbatch RUN
#SBATCH --job-name=hpc_ner-merge
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=30

# Load your modules and activate your environment here.

python -m hpc_ner merge "$@"
