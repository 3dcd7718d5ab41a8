#!/bin/bash
# One task of a prepared run for each array element. Submitting it again does only what is missing.
#
#   sbatch --array=0-LAST_TASK --partition=a100 task.sbatch RUN
#
# Ask for as many GPUs as the config's cluster.gpus_per_task.
#SBATCH --job-name=hpc_ner-task
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=240
#SBATCH --signal=USR2@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Load your modules and activate your environment here.

set +eu
# The run's own copy of the package, so that an upgrade does not change jobs that wait.
code=$(realpath -- "$1/code/latest") || exit 2
export PYTHONPATH=$code${PYTHONPATH:+:$PYTHONPATH}
srun --ntasks=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" python -P -m hpc_ner task --log -- "$1" "$SLURM_ARRAY_TASK_ID"

# Requeue after the time limit's warning (75, 140), a kill (137) or a preemption's grace time (143).
# A job that was cancelled is no longer RUNNING, and stays cancelled.
status=$?
job=$SLURM_JOB_ID
[[ -z $SLURM_ARRAY_JOB_ID ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
if [[ $status =~ ^(75|137|140|143)$ && ${SLURM_RESTART_COUNT:-0} -lt 1000 ]]; then
    for pause in 0 5 30; do # the controller may be busy
        sleep "$pause"
        state=$(squeue --noheader --states=all --jobs="$job" --format=%T) || continue
        if [[ $state != RUNNING ]] || scontrol requeue "$job"; then break; fi
    done
fi
exit "$status"
