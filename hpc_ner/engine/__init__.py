"""What one task does on a compute node: meta-training, then evaluation."""
