#!/usr/bin/env bash
# Sets up, builds and runs Headway.
#   ./run.sh [flags]              serves a small chat model, which it downloads first
#   ./run.sh -m FILE [flags]      serves that model instead; so do -hf and the variables of both
#   ./run.sh COMMAND [arguments]  runs build/headway with these arguments
set -euo pipefail
source "$(dirname "$0")/scripts/setup.sh"

# Answers simple questions, and is small and quick enough for any laptop.
default_model=HuggingFaceTB/SmolLM2-360M-Instruct

names_a_model() {
  local argument
  for argument; do
    case $argument in -m | --model | --model=* | -hf | -hfr | --hf[-_]repo | --hf[-_]repo=*) return ;; esac
  done
  [[ -n ${LLAMA_ARG_MODEL:-}${LLAMA_ARG_HF_REPO:-} ]]
}

install_libraries
[[ -f $root/build/build.ninja ]] || in_build_environment cmake --preset default >&2
in_build_environment cmake --build build --target headway >&2

case ${1:--} in
  -h | --help | --version) ;;
  -*)
    if ! names_a_model "$@"; then
      install_model "$default_model"
      set -- "$model" "$@"
    fi
    set -- run "$@"
    ;;
esac
exec "$root/build/headway" "$@"
