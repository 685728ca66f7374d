#!/usr/bin/env bash
# Runs the CUDA kernels under compute-sanitizer. Needs a GPU, and the programs that ./test.sh builds.
set -euo pipefail
build=${HEADWAY_BUILD:-build}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# check TOOL LABEL COMMAND...: starts a run in the background, which leaves a log in the folder if it fails.
check() {
  local log=$folder/$1-$2.log
  # A test makes a graph update fail on purpose, and the program checks every call itself.
  local options=()
  [[ $1 != memcheck ]] || options=(--report-api-errors no)
  # From Hopper on, a decode product's rehearsal reads shared memory that is being written, and drops the result.
  if [[ $1 == racecheck ]] && grep -qE 'arch=compute_(9|1)' "$build/compile_commands.json"; then
    options=(--kernel-name-exclude kns=run_job)
  fi
  compute-sanitizer --tool "$1" "${options[@]}" --error-exitcode 1 "${@:3}" <"$folder/passes" >"$log" 2>&1 &&
    rm "$log" && echo "clean: $1, $2" &
}

# The first pass is longer than the tiny indexer's budget, so that blocks are selected.
printf '%s\n' "prefill $(seq -s ' ' 300 340)" "decode 7" "decode 8 9 10" >"$folder/passes"
for preset in tiny tiny-llama tiny-gemma4; do
  model=$("$build/headway" synth "$preset" --random -o "$folder/$preset")
  for tool in memcheck racecheck synccheck; do check "$tool" "$preset" "$build/logits" "$model" cuda f16 f16; done
done
for tool in racecheck synccheck; do check "$tool" sampler "$build/ops_test" --gtest_filter='*SampleSequences*/cuda'; done
for tool in memcheck racecheck synccheck; do
  check "$tool" cache "$build/experts_test" --gtest_filter='*APrompt*/cuda:*ASilentHost*/cuda'
done

export GTEST_TOTAL_SHARDS=12
for ((shard = 0; shard < GTEST_TOTAL_SHARDS; ++shard)); do
  GTEST_SHARD_INDEX=$shard check memcheck "ops-$shard" "$build/ops_test" --gtest_filter='*/cuda'
done
wait

shopt -s nullglob
for log in "$folder"/*.log; do
  echo "FAILED: ${log##*/}"
  grep --text -E '=========|FAILED' "$log" | head -n 20
  status=1
done
exit "${status:-0}"
