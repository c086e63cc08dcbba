# Your cluster. A sweep file's `executor: {kind: slurm, ...}` adds to this.
kind: slurm
partition: null
account: null
qos: null
constraint: null
gpu_type: null            # h100
exclude: []               # [node17, node23]
time: null                # 12h: ask for allocations this long, and pack several runs in each
max_running: null         # runs at once, for the whole sweep
setup: []                 # [module load cuda/12.4]
prefix: []                # [apptainer, exec, --nv, image.sif]
options: {}               # any other sbatch option: {mail-type: FAIL, exclusive: true}
