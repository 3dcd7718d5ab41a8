# A site profile. Copy it, keep what your cluster needs, and check it with: hpc-ner doctor study.yaml site.yaml
cluster:
  backend: slurm
  partition: a100
  merge_partition: cpu # the reducer needs no GPU
  account: my-project
  qos: preemptible
  constraint: a100_40gb
  gres: "gpu:a100:{gpus}"
  cpus_per_task: 4
  mem_gb: 48
  timeout_min: 240
  max_parallel: 16
  setup:
    - module load cuda
  sbatch: {mail-type: FAIL}
