# The first program inside a container. It adds to the image's search paths, and then starts the trainer.

# Slurm's warning of the time limit reaches every process, and a container's runtime makes it fatal again.
trap '' USR2

# The words before -- are variables, which must win over the image's.
while [ "$1" != -- ]; do
    export "$1"
    shift
done
shift

export PYTHONPATH="$SWEEP_PYTHONPATH${PYTHONPATH:+:$PYTHONPATH}"
[ -z "$SWEEP_PATH" ] || export PATH="$SWEEP_PATH${PATH:+:$PATH}"
[ -z "$SWEEP_LD_LIBRARY_PATH" ] || export LD_LIBRARY_PATH="$SWEEP_LD_LIBRARY_PATH${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
[ -n "$SWEEP_EXIT" ] || exec "$@"

# As a step of Slurm's, it outlives its srun, so it keeps its own output and exit code.
exec </dev/null >>"$SWEEP_STDOUT" 2>>"$SWEEP_STDERR"
trap : TERM INT HUP QUIT USR1
: >"$SWEEP_EXIT"
"$@"
echo $? >"$SWEEP_EXIT"
