# The set-up steps that run.sh, test.sh and .ci/run share. Each does nothing when its result is up to date, and none
# needs root. Progress goes to stderr.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$root/.venv/bin/python

say() { echo "==> $*" >&2; }

create_venv() { [[ -x $root/.venv/bin/pip ]] || python3 -m venv "$root/.venv" >&2; }

# install_python_packages REQUIREMENTS: installs into .venv.
install_python_packages() {
  local stamp=$root/.venv/installed/${1//\//-}
  cmp -s "$root/$1" "$stamp" && return
  say "Installing the Python packages of $1"
  create_venv
  "$python" -m pip install --quiet --disable-pip-version-check --requirement "$root/$1" >&2
  install -D -m 644 "$root/$1" "$stamp"
}

# install_environment FILE FOLDER: creates a conda-forge environment.
install_environment() {
  local file=$root/$1 prefix=$root/$2 tool
  cmp -s "$file" "$prefix/environment.yml" && return
  say "Installing the packages of $1 into $2"
  # Packages keep their files' dates, so the build would not notice a changed header.
  [[ ! -e $prefix ]] || rm -rf "$prefix" "$root/build" "$root/build-tsan" "$root/build-fuzz"
  if tool=$(type -P micromamba || type -P mamba || type -P conda); then
    "$tool" env create --quiet --yes --prefix "$prefix" --file "$file" >&2
  else
    install_python_packages scripts/requirements-rattler.txt
    "$python" "$root/scripts/create_environment.py" "$file" "$prefix" >&2
  fi
  cp "$file" "$prefix/environment.yml"
}

# install_xgrammar: unpacks its source archive into .deps, since no package has it as a C++ library.
install_xgrammar() {
  local pin=$root/scripts/requirements-xgrammar.txt fixes=$root/scripts/xgrammar.sed folder=$root/.deps/xgrammar
  cat "$pin" "$fixes" | cmp -s - "$folder/stamp" && return
  say "Unpacking XGrammar into .deps"
  rm -rf "$folder"
  create_venv
  "$python" -m pip download --quiet --disable-pip-version-check --no-deps --requirement "$pin" --dest "$folder" >&2
  tar --extract --touch --strip-components 1 --directory "$folder" --file "$folder"/xgrammar-*.tar.gz
  sed --in-place --file "$fixes" "$folder"/cpp/{grammar_compiler,grammar_functor,json_schema_converter,tokenizer_info}.cc \
    "$folder"/cpp/support/logging.h
  cat "$pin" "$fixes" >"$folder/stamp"
}

install_libraries() {
  install_environment environment.yml .deps
  install_xgrammar
}

# in_build_environment COMMAND...: runs in the repository, with our CMake and Ninja and any CUDA toolkit on the path.
in_build_environment() {
  (cd "$root" && PATH=$root/.deps/bin:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin "$@")
}

# configure_with_tests PRESET [CMAKE ARGUMENTS...]
configure_with_tests() {
  install_libraries
  install_environment tests/environment.yml .deps-tests
  in_build_environment cmake --log-level WARNING --preset "$@" \
    -DHEADWAY_TESTS=ON -DGTest_DIR="$root/.deps-tests/lib/cmake/GTest"
}

# install_model HUB_NAME: downloads a model, converts it to Q8_0 in .models, and sets `model` to its path.
install_model() {
  model=$root/.models/${1##*/}-Q8_0.gguf
  [[ -f $model && -z $(find "$root/scripts/convert" -name '*.py' -newer "$model") ]] && return
  install_python_packages scripts/requirements.txt
  say "Downloading and converting $1"
  (cd "$root" && "$python" -m scripts.convert "$1" "$model" --format q8_0 >/dev/null)
}
