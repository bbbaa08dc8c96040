#!/bin/bash
# Follows the README in a Debian root that has only make and git: bare_root.sh WAY..., of root user optional.
# With DATA=FILE, `root` also trains on that file.
# It needs root, and tests the last commit. Turning a library off is not the same as lacking it, so here it is lacking.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
base=$checkout/.cache/bare-root.tar
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

fail() { echo "$1" >&2 && exit 1; }

new_root() {
  rm -rf "$root" && mkdir -m 755 "$root"
  if [ -f "$base" ]; then
    tar -xf "$base" -C "$root"
  else
    debootstrap --variant=minbase --include=make,git bookworm "$root" >/dev/null
    echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/no-sync"
    mkdir -p "$(dirname "$base")"
    tar -cf "$base.partial" -C "$root" --exclude='*.deb' . && mv "$base.partial" "$base"
  fi
  cp /etc/resolv.conf "$root/etc/resolv.conf"
  git clone -q --no-local "$checkout" "$root/home/gradus"
}

# as USER COMMAND: in the clone, with a new login's environment. The mounts end with the command.
as() {
  # shellcheck disable=SC2016 # The inner shell expands them.
  unshare -m sh -c 'for folder in proc sys dev; do mount --rbind /$folder "$0/$folder"; done
    exec chroot --userspec="$1" "$0" env -i HOME=/home PATH=/usr/sbin:/usr/bin:/sbin:/bin sh -c "cd /home/gradus && $2"' \
    "$root" "$1" "$2"
}

apt_get() { as root "DEBIAN_FRONTEND=noninteractive apt-get -y -qq --no-install-recommends $* >/dev/null"; }

# trains USER ARGUMENTS: `make train` must end with a model, from the kernels for this CPU.
trains() {
  as "$1" "make train $2" >"$root/tmp/train.log" 2>&1 || { cat "$root/tmp/train.log" && fail "make train failed"; }
  grep -E '^(Data:|Run:|Validation loss)' "$root/tmp/train.log"
  grep -q '^The model is in' "$root/tmp/train.log" || fail "It trained no model"
  ! grep '^Using the CPU' "$root/tmp/train.log" || fail "A build without CUDA has no GPU to speak of"
  if grep -qw avx2 /proc/cpuinfo; then
    grep -qE '^Run:.* with avx(2|512)' "$root/tmp/train.log" || fail "It did not use this CPU's vector instructions"
  fi
}

way_root() {
  new_root
  trains root ""
  if [ -n "${DATA:-}" ]; then
    cp "$DATA" "$root/home/${DATA##*/}"
    trains root "DATA='../${DATA##*/}'"
  fi
  as root "make test"
}

way_user() {
  new_root
  ! as nobody "make train" 2>"$root/tmp/hint.log" || fail "It built without a compiler"
  grep -q 'apt install g++ cmake' "$root/tmp/hint.log" || fail "It did not say what to install"
  apt_get update
  apt_get install g++ cmake libeigen3-dev libfmt-dev libcli11-dev libtomlplusplus-dev nlohmann-json3-dev doctest-dev
  chown -R nobody "$root/home"
  trains nobody ""
  as nobody "make test"
}

# lacks PACKAGE ARGUMENTS MESSAGE: with all but that package, prepare builds, works, and names what is missing.
lacks() {
  echo "without $1"
  apt_get purge "$1"
  as root "rm -f build/CMakeCache.txt && cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=None -DGRADUS_TESTS=OFF >/dev/null &&
    make apps/prepare >/dev/null && build/apps/prepare README.md --out /tmp/tokens --overwrite >/dev/null"
  ! as root "HF_ENDPOINT=http://127.0.0.1:9 build/apps/prepare $2 --out /tmp/other" 2>"$root/tmp/lacks.log" || fail "It needs $1"
  grep "$3" "$root/tmp/lacks.log" || fail "It did not name what is missing: $(cat "$root/tmp/lacks.log")"
  apt_get install "$1"
}

# MPI and Arrow are lacking throughout.
way_optional() {
  new_root
  as root "sh third_party/install.sh && echo text | tee /tmp/a.gz /tmp/a.csv >/tmp/a.zst"
  lacks libssl-dev "README.md --tokenizer owner/model" OpenSSL
  lacks libcurl4-openssl-dev "README.md --tokenizer owner/model" libcurl
  lacks libpcre2-dev "README.md --tokenizer bpe:300" PCRE2
  as root "sed '1s/{/{\"normalizer\": {\"type\": \"NFC\"},/' /tmp/tokens/tokenizer.json >/tmp/nfc.json"
  lacks libutf8proc-dev "README.md --tokenizer /tmp/nfc.json" libutf8proc-dev
  lacks zlib1g-dev /tmp/a.gz zlib1g-dev
  lacks libzstd-dev /tmp/a.zst libzstd-dev
  lacks libcsv-dev /tmp/a.csv libcsv-dev
  echo "without minja"
  echo '{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}' >"$root/tmp/chat.jsonl"
  as root "cmake -S . -B build -DCMAKE_DISABLE_FIND_PACKAGE_minja=ON >/dev/null && make apps/prepare >/dev/null"
  as root "build/apps/prepare /tmp/chat.jsonl --out /tmp/other 2>&1 | grep libminja-dev" || fail "It did not name minja"
}

for way in "$@"; do
  echo "== $way, in a bare root"
  "way_$way"
done
