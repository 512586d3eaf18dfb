#!/usr/bin/env bash
# Trains all five bundled models anew, and puts them in the package. Run it again to resume.
# Usage: scripts/rebuild_weights.sh MOCAP WORK [options for every `lwm train`, such as --bfloat16]
# STAGES="data policy" runs only those. After `data`, all but `bundle` can run at once, each in its own shell.
# LONGER=20 trains every model 20 times as long, for a GPU.
set -euo pipefail
mocap=$1
work=$2
options=("${@:3}")

# Usage: train KIND FOLDER STEPS OPTIONS...
train() {
    lwm train "$1" --out "$work/$2" --steps $(($3 * ${LONGER:-1})) "${@:4}" "${options[@]}"
}

# Many homes, so that none can be learned by heart.
data() {
    lwm data import "$mocap/train" --out "$work/mocap" --replays 12 --home-count 10000
    lwm data import "$mocap/val" --out "$work/val" --replays 2 --homes unseen
    lwm data generate --out "$work/actor" --recordings 600 --frames 120 --home-count 600
    lwm data generate --out "$work/more-actors" --recordings 2000 --frames 40 --home-count 2000
}

# The policies have little use for pictures, so each frame is one token.
small_policy() {
    train policy "$@" --data "$work/mocap" "$work/actor" --val "$work/val" \
        --model.image-size 16 --model.encoder-options.patch-size 16
}

policy() {
    small_policy policy 4500 --model.reaches --model.unet-widths 96 128
}

head_policy() {
    small_policy head 2200 --batch-size 128 --model.goal head --model.waypoint-masking 0 --model.width 96 \
        --model.unet-widths 64 96 --model.encoder-options.embed-dim 8
}

world_models() {
    local homes=(--data "$work/mocap" "$work/more-actors" --idle-weight 1)
    train depth depth 8000 --learning-rate 3e-3 --val "$work/val" "${homes[@]}"
    train world-model peva 1200 --guide "$work/depth" --rooms --depth 2 --batch-size 48 --learning-rate 4e-3 "${homes[@]}"
}

real_depth() {
    lwm data generate --out "$work/varied" --varied --recordings 500 --frames 10 --image-size 224 --home-count 500
    train depth real 2500 --encoder vit_small_patch14_dinov2.lvd142m --widths 96 32 --batch-size 16 --idle-weight 1 \
        --data "$work/varied"
}

bundle() {
    python "$(dirname "$0")/bundle.py" "$work"/{policy,head,depth,peva,real}
}

for stage in ${STAGES:-data policy head_policy world_models real_depth bundle}; do
    "$stage"
done
