#!/usr/bin/env bash
# Rebuilds every bundled model. Run it again to resume.
# Usage: scripts/rebuild_weights.sh MOCAP WORK [options for every `lwm train`, such as --bfloat16]
# LONGER=20 trains the world models 20 times as long, for a GPU. Under `timeout 600`, repeat it until it succeeds.
set -euo pipefail
mocap=$1 work=$2 longer=${LONGER:-1}
shift 2

lwm data import "$mocap/train" --out "$work/mocap" --replays 12
lwm data import "$mocap/val" --out "$work/val" --replays 2
lwm data generate --out "$work/actor" --recordings 600 --frames 120

shared=(--data "$work/mocap" "$work/actor" --val "$work/val" "$@")
lwm train policy --no-vary --model.reaches "${shared[@]}" --out "$work/policy"
lwm train policy --steps 2000 --batch-size 192 --learning-rate 1e-3 "${shared[@]}" --out "$work/policy-varied" \
    --init "$work/policy"
lwm train depth --steps $((7000 * longer)) "${shared[@]}" --out "$work/depth"

# Guessing a room takes many homes more than it takes many steps.
lwm data import "$mocap/train" --out "$work/many-homes" --replays 12 --home-count 10000
lwm data generate --out "$work/many-actors" --recordings 800 --frames 30 --home-count 800
lwm train world-model --guide "$work/depth" --rooms --depth 2 --steps $((1200 * longer)) --batch-size 48 \
    --learning-rate 4e-3 --idle-weight 1 --data "$work/many-homes" "$work/many-actors" "$@" --out "$work/peva"

# The head policy has little use for pictures or homes, so it takes a tiny encoder and fewer replays.
lwm data import "$mocap/train" --out "$work/few-replays" --replays 2
lwm data generate --out "$work/short-actor" --recordings 115 --frames 120
lwm train policy --model.goal head --model.waypoint-masking 0 --model.width 96 --model.unet-widths 64 96 \
    --model.encoder-options.patch-size 64 --model.encoder-options.embed-dim 8 --steps 2500 --batch-size 128 \
    --data "$work/few-replays" "$work/short-actor" --val "$work/val" "$@" --out "$work/head"

lwm data generate --out "$work/varied" --varied --recordings 500 --frames 10 --image-size 224 --home-count 500
lwm train depth --encoder vit_small_patch14_dinov2.lvd142m --widths 96 32 --steps 2500 --batch-size 16 --idle-weight 1 \
    --data "$work/varied" "$@" --out "$work/real"
python "$(dirname "$0")/bundle.py" "$work"/{policy-varied,head,depth,peva,real}
