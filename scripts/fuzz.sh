#!/usr/bin/env bash
# Fuzzes the parsers under ASan and UBSan, and stops at the first find. It needs clang++-22 and libclang-rt-22-dev.
#   scripts/fuzz.sh [SECONDS [TARGET...]]   by default, each of tests/fuzz for ten minutes
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(header survey jinja tokenizer calls request)

# The folders whose short string literals make a target's dictionary.
declare -A words=([header]=src/gguf [survey]=src/gguf [jinja]=src/text/jinja [tokenizer]=src/chat [calls]=src/chat/tools
  [request]="src/server src/chat")

configure_with_tests default
configure_with_tests fuzz
in_build_environment cmake --build build --target xgrammar headway_engine
in_build_environment cmake --build build-fuzz --target "${targets[@]/#/fuzz_}"

for target in "${targets[@]}"; do
  say "Fuzzing $target for ${seconds}s"
  work=build-fuzz/corpus/$target
  mkdir -p "$work"
  # shellcheck disable=SC2086
  grep -rhoP --include '*.cpp' --include '*.h' '"[\w<>/|$=:.-]{1,32}"' ${words[$target]} | sort -u >"$work.dict"
  options=(-max_total_time="$seconds" -max_len=2048 -timeout=45 -malloc_limit_mb=256 -print_funcs=0 -print_final_stats=1
    -dict="$work.dict" -artifact_prefix="$work-")
  seeds=(tests/fuzz/seeds/"$target")
  [[ -d ${seeds[0]} ]] || seeds=()
  "build-fuzz/fuzz_$target" "${options[@]}" "$work" "${seeds[@]}"
done
