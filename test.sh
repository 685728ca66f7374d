#!/usr/bin/env bash
# Sets up, builds and runs every test. Arguments go to CMake, such as -DHEADWAY_CUDA=OFF.
set -euo pipefail
source "$(dirname "$0")/scripts/setup.sh"

install_python_packages scripts/requirements.txt
install_python_packages tests/requirements.txt
if [[ -z ${HEADWAY_REAL_MODEL:-} ]]; then
  install_model HuggingFaceTB/SmolLM2-135M-Instruct
  HEADWAY_REAL_MODEL=$model
fi
HEADWAY_REAL_MODEL=$(realpath -e "$HEADWAY_REAL_MODEL")
export HEADWAY_REAL_MODEL HEADWAY_BUILD=$root/build

configure_with_tests default "$@"
in_build_environment cmake --build build
in_build_environment ctest --test-dir build --output-on-failure --no-tests=error
cd "$root"
"$python" -m pytest
