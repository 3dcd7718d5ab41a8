# The throw-away cluster that slurm/slurm-sandbox starts. Its GPUs are fake.
device: cpu
cluster: {backend: slurm, partition: a100, cpus_per_task: 1, mem_gb: 4, timeout_min: 120}
