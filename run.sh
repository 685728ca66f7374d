#!/usr/bin/env bash
# Sets up, builds and runs Headway.
#   ./run.sh [flags]              serves a small chat model, which it downloads first
#   ./run.sh COMMAND [arguments]  runs build/headway with these arguments
set -euo pipefail
source "$(dirname "$0")/scripts/setup.sh"

# Answers simple questions, and is small and quick enough for any laptop.
default_model=HuggingFaceTB/SmolLM2-360M-Instruct

install_environment environment.yml .deps
[[ -f $root/build/build.ninja ]] || in_build_environment cmake --preset default >&2
in_build_environment cmake --build build --target headway >&2

case ${1:--} in
  -h | --help | --version) ;;
  -*)
    install_model "$default_model"
    set -- run "$model" "$@"
    ;;
esac
exec "$root/build/headway" "$@"
