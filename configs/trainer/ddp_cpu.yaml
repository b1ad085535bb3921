# Two CPU processes, which share the cores. data.batch_size counts for each.
trainer:
  accelerator: cpu
  devices: 2
  strategy: ddp
