#!/usr/bin/env bash
# Runs the built-in agents on the planning benchmark, in both sets of homes. Run it again to resume.
# Usage: scripts/benchmark.sh MOCAP WORK
set -euo pipefail
mocap=$1 work=$2
blind=(unconditioned prior-mean mean-motion@joint random)

for homes in training unseen; do
    lwm data benchmark "$mocap" --homes "$homes" --out "$work/tasks-$homes"
done
lwm eval --tasks "$work/tasks-training" --out "$work/training" \
    --agent cem mppi icem cma refine@joint cem@joint "${blind[@]}" refine@joint,world_model=sim
lwm eval --tasks "$work/tasks-unseen" --out "$work/unseen" \
    --agent cem cem@joint "${blind[@]}" refine@joint,world_model=reproject
