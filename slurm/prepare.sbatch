#!/bin/bash
# Draw and tokenize the episodes, and stage the models. It prints the run folder and its number of tasks.
#
#   sbatch prepare.sbatch study.yaml [key=value ...]
#
# The node must reach the Hugging Face Hub, or find all in its cache. If not, run `hpc-ner prepare` on a login node.
#SBATCH --job-name=hpc_ner-prepare
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=60

# Load your modules and activate your environment here.

python -m hpc_ner prepare "$@"
