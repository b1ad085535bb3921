# Two CPU processes, spawned from this one.
trainer:
  accelerator: cpu
  devices: 2
  strategy: ddp_spawn
