#!/usr/bin/env bash
# sbatch examples/slurm.sbatch, from a clone on a shared disk. The counts must match ddp_nodes.yaml.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00

export PNO_DATA=$PWD/data OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
srun pno fit -c configs/best/mnist_knapsack.yaml -c configs/trainer/ddp_nodes.yaml --then_test true
