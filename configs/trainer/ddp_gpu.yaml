# Every GPU of this machine. data.batch_size counts for each.
trainer:
  accelerator: gpu
  devices: -1
  strategy: ddp
