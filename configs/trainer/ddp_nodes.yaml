# Two nodes of four GPUs, under torchrun or SLURM. The run folder must be on a shared disk.
trainer:
  accelerator: gpu
  devices: 4
  strategy: ddp
  num_nodes: 2
