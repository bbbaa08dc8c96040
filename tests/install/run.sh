#!/bin/bash
# Uses Gradus from outside the checkout: run.sh WAY..., of package subdirectory fetch compiled plain cuda archive.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$checkout/tests/install/classifier" .
echo 'int main() {}' >classifier/unrelated.cpp

fail() { echo "$1" >&2 && exit 1; }

# A copy of the sources, which a test may delete.
copy_checkout() {
  mkdir -p gradus
  (cd "$checkout" && git ls-files -z | xargs -0 tar -c) | tar -x -C gradus
}

build_classifier() {
  cmake -S classifier -B "$1" -DWAY="$1" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:2}" >"$1.log"
  cmake --build "$1" >>"$1.log"
  "$1/classifier"
  grep '"command"' "$1/compile_commands.json" | grep -v cudnn.cpp >commands.txt # Where there is cuDNN, it needs that file.
  [ "$(wc -l <commands.txt)" = 2 ] || fail "Gradus added files to the build"
  ! grep -q -e -march -e ' -O' -e ' -W' commands.txt || fail "Gradus added flags to the build"
  ! grep unrelated commands.txt | grep -q -e -std -e ' -I' -e ' -D' || fail "Gradus set global flags"
  [ "$1" != cuda ] || find cuda -name 'libgradus_cudnn*' -delete # gradus::cuda links it.
  [ -z "$(find "$1" -name 'libgradus*')" ] || fail "Gradus built a library that nothing links"
  [ ! -e "$1/CTestTestfile.cmake" ] || fail "Gradus added tests"
}

install_library() {
  [ ! -d prefix ] || return 0
  copy_checkout
  # An environment that is only on PATH, as conda's is, must lend no library.
  mkdir -p environment/bin
  for name in fmt Eigen3 nlohmann_json CLI11 CURL; do
    echo "message(FATAL_ERROR \"$name was looked for beside PATH\")" |
      tee "environment/${name}Config.cmake" >"environment/${name}ConfigVersion.cmake"
  done
  PATH=$work/environment/bin:$PATH cmake -S gradus -B gradus/build -DGRADUS_TESTS=OFF -DGRADUS_CUDA=OFF -DGRADUS_MPI=OFF >install.log
  cmake --install gradus/build --prefix "$work/first prefix" >>install.log
  mv "first prefix" prefix
  rm -rf gradus
}

way_package() {
  install_library
  build_classifier package -DCMAKE_PREFIX_PATH="$work/prefix"
}

way_cuda() {
  install_library
  build_classifier cuda -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_CUDA_ARCHITECTURES=90
}

way_subdirectory() {
  mkdir own
  ln -s /usr/include/eigen3/Eigen /usr/include/fmt own
  build_classifier subdirectory -DGRADUS="$checkout" -DOWN_HEADERS="$work/own"
  ! grep -q -e Eigen3_DIR -e fmt_DIR subdirectory/CMakeCache.txt || fail "Gradus looked for an Eigen or fmt of its own"
}

make_repository() {
  copy_checkout
  git -C gradus init -q -b main
  git -C gradus add -A
  git -C gradus -c user.name=test -c user.email=test@example.invalid commit -q -m Gradus
}

way_fetch() {
  make_repository
  build_classifier fetch -DGRADUS="file://$work/gradus"
  rm -rf gradus
}

# gradus::compiled, through find_package and through FetchContent. The program's own file must hold no product.
way_compiled() {
  install_library
  make_repository
  for way in package fetch; do
    cmake -S classifier -B "compiled $way" -DWAY=$way -DCOMPILED=ON -DCMAKE_PREFIX_PATH="$work/prefix" \
      -DGRADUS="file://$work/gradus" --no-warn-unused-cli >compiled.log
    cmake --build "compiled $way" -j 2 >>compiled.log
    "compiled $way/classifier"
    nm -C "compiled $way/CMakeFiles/classifier.dir/main.cpp.o" >symbols.log
    grep -q ' U gradus::nn::Linear<float.*::operator()' symbols.log || fail "The program does not call the library's Linear"
    ! grep -q ' [TW] .*gradus::linear<float' symbols.log || fail "The program compiled its own linear"
  done
  rm -rf gradus
}

way_plain() {
  g++ -std=c++20 -I"$checkout/include" -I/usr/include/eigen3 classifier/main.cpp -o plain
  ./plain
}

way_archive() {
  copy_checkout
  make -C gradus package >archive.log
  mkdir "un packed"
  tar -xzf gradus/build-package/gradus-*.tar.gz -C "un packed" --strip-components 1
  du -h gradus/build-package/gradus-*.tar.gz
  rm -rf gradus
  bin="$work/un packed/bin"
  ! ldd "$bin/../libexec/gradus"/*/train_gpt | grep '=>' | grep -v -e 'libc\.so' -e 'libm\.so' || fail "It needs those libraries"
  ln -s "$bin/train_gpt" linked
  ./linked
  "$bin/inspect" runs/run-1 --out page.html
  # qemu refuses what the named CPU lacks, but runs what a program starts natively; so it runs each part by itself.
  for pair in qemu64:baseline Haswell:avx2; do
    cpu=${pair%:*} level=${pair#*:}
    qemu-x86_64 -cpu "$cpu" -strace "$bin/bench" --version 2>trace.log
    grep -q "libexec/gradus/$level/bench" trace.log || fail "The launcher did not choose $level for $cpu"
    qemu-x86_64 -cpu "$cpu" "$bin/../libexec/gradus/$level/train_gpt" --preset quick --steps 2 --batch 2 --val-tokens 200 \
      --sample-tokens 2 2>trace.log
  done
}

for way in "$@"; do
  echo "== $way"
  "way_$way"
done
