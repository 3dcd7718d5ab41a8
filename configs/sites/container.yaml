# Jobs in a container that has this package's dependencies. It must see the run folder, which holds the package itself.
cluster:
  backend: slurm
  setup:
    - module load apptainer
  container: apptainer exec --nv --bind /scratch /scratch/images/hpc_ner.sif
  python: python3
