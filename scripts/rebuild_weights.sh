#!/usr/bin/env bash
# Rebuilds every bundled model. Run it again to resume.
# Usage: scripts/rebuild_weights.sh MOCAP WORK [options for every `lwm train`, such as --bfloat16]
# It is sized for a GPU with 16 cores. ONLY=homes or ONLY=footage makes the models for one of the two.
set -euo pipefail
mocap=$1 work=$2 only=${ONLY:-} options=("${@:3}")
export OMP_NUM_THREADS=1

train() { lwm train "$1" --out "$work/$2" "${@:3}" "${options[@]}"; }
in_homes() { train "$1" "$2" --data "$work/mocap" "$work/actor" --val "$work/val" --save-every 500 "${@:3}"; }

policy() {
    in_homes policy policy --steps 4000 --no-vary --workers 4
    in_homes policy policy-varied --steps 2500 --learning-rate 1e-3 --init "$work/policy" --workers 4
}

head_policy() { # it has little use for pictures, so it takes a tiny encoder
    in_homes policy head --model.goal head --model.waypoint-masking 0 --model.width 96 --model.unet-widths 64 96 \
        --model.encoder-options.patch-size 64 --model.encoder-options.embed-dim 8 --steps 4000 --workers 3
}

world_models() {
    in_homes depth depth --steps 5000 --batch-size 384 --workers 7
    in_homes world-model peva --steps 5000 --batch-size 576 --guide "$work/depth" --perceptual --spread 0.4 --workers 7
}

if [[ $only != footage ]]; then
    lwm data import "$mocap/train" --out "$work/mocap" --replays 12
    lwm data import "$mocap/val" --out "$work/val" --replays 2 --homes unseen
    lwm data generate --out "$work/actor" --recordings 4000 --frames 64 --home-count 4000
    runs=()
    for run in policy head_policy world_models; do
        $run &
        runs+=($!)
    done
    for run in "${runs[@]}"; do wait "$run"; done
    python3 "$(dirname "$0")/bundle.py" "$work"/{policy-varied,head,depth,peva}
fi
if [[ $only != homes ]]; then
    lwm data generate --out "$work/varied" --varied --recordings 500 --frames 10 --image-size 224 --home-count 500
    train depth real --data "$work/varied" --encoder vit_small_patch14_dinov2.lvd142m --widths 96 32 \
        --steps 2500 --batch-size 16 --idle-weight 1
    python3 "$(dirname "$0")/bundle.py" "$work/real"
fi
