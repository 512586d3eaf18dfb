#!/usr/bin/env bash
# Rebuilds every bundled model. Run it again to resume. It is sized for a GPU and 16 cores.
# Usage: scripts/rebuild_weights.sh MOCAP WORK [options for every `lwm train`, such as --bfloat16]
# STAGES="data depth" runs only those. Stages that do not read each other's results can run at the same time.
set -euo pipefail
mocap=$1 work=$2 options=("${@:3}")

train() { lwm train "$1" --out "$work/$2" "${@:3}" "${options[@]}"; }
in_homes() { train "$1" "$2" --val "$work/val" --save-every 1000 --data "$work/mocap" "$work/actor" "${@:3}"; }

data() {
    lwm data import "$mocap/train" --out "$work/mocap" --replays 12
    lwm data import "$mocap/val" --out "$work/val" --replays 2 --homes unseen
    lwm data generate --out "$work/actor" --recordings 4000 --frames 56 --home-count 4000
}

depth() {
    in_homes depth depth --steps 9000 --batch-size 384 --widths 24 64 112 160 --idle-weight 1 --workers 8
}

head() { # it has little use for pictures, so it takes a tiny encoder
    in_homes policy head --model.goal head --model.waypoint-masking 0 --model.width 96 --model.unet-widths 64 96 \
        --model.encoder-options.patch-size 64 --model.encoder-options.embed-dim 8 --steps 4000 --workers 5
}

real() {
    lwm data generate --out "$work/varied" --varied --recordings 500 --frames 10 --image-size 224 --home-count 500
    train depth real --encoder vit_small_patch14_dinov2.lvd142m --widths 96 32 --steps 2500 --batch-size 16 \
        --idle-weight 1 --data "$work/varied"
}

for stage in ${STAGES:-data depth head real}; do
    "$stage"
done
