#!/usr/bin/env bash
# Runs the built-in agents on the planning benchmark in unseen homes, as docs/results.md reports it. It resumes.
# Usage: scripts/benchmark.sh MOCAP WORK
set -euo pipefail
mocap=$1
work=$2

lwm data benchmark "$mocap" --homes unseen --out "$work/tasks"
lwm eval --tasks "$work/tasks" --out "$work/results" \
    --agent refine@joint refine@joint,world_model=reproject refine@joint,world_model=sim cem gradient \
    cem,locate=False cem@joint unconditioned
