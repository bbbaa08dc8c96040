#!/bin/bash
# Writes the GPU check's bundle: pack.sh [--emulated] FOLDER DESCRIPTION NAME=FILE...
# The programs go into one archive under those names, because together they are too large otherwise.
set -euo pipefail
here=$(dirname "$0")
most_bytes=48000000

refuse() {
  echo "pack.sh: $*" >&2
  exit 2
}

is_emulated=false
if [ "${1:-}" = --emulated ]; then is_emulated=true && shift; fi
[ $# -ge 3 ] || refuse 'usage: pack.sh [--emulated] FOLDER DESCRIPTION NAME=FILE...'
folder=$1 description=$2

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
mkdir "$staging"/{programs,bundle}
libraries=() optional_libraries=() has_cudnn=false

# Sorts a program's shared libraries into NVIDIA's, which `check` looks for, and the C library's. Any other is an error.
note_libraries() {
  local kind value headers
  headers=$(objdump -p "$2")
  while read -r kind value; do
    case $kind:$value in
      RPATH:* | RUNPATH:*) refuse "$1 looks for libraries in $value, which another machine lacks" ;;
      NEEDED:libcupti.so.*) optional_libraries+=("$value") ;;
      NEEDED:libcublas*.so.*) libraries+=("$value") ;;
      NEEDED:lib[cm].so.* | NEEDED:libdl.so.* | NEEDED:librt.so.* | NEEDED:libpthread.so.* | NEEDED:ld-linux*) ;;
      NEEDED:*) refuse "$1 needs $value, which another machine may lack" ;;
    esac
  done <<<"$headers"
  if grep -qF libcudnn.so.9 "$2"; then has_cudnn=true; fi
}

for program in "${@:3}"; do
  name=${program%%=*} file=${program#*=}
  cp -L -- "$file" "$staging/programs/$name"
  $is_emulated || note_libraries "$name" "$file"
done
# cuDNN is opened at first use, and opens the runtime and NVRTC. Their major version is cuBLAS's.
if $has_cudnn; then
  major=${libraries[0]##*.}
  libraries+=(libcudnn.so.9 "libcudart.so.$major" "libnvrtc.so.$major")
fi

unique() { printf '%s\n' "$@" | sort -u | paste -s -d ' '; }
cat >"$staging/bundle/manifest.sh" <<TEXT
build=$(printf %q "$description")
is_emulated=$is_emulated
has_cudnn=$has_cudnn
libraries=($(unique "${libraries[@]}"))
optional_libraries=($(unique "${optional_libraries[@]}"))
TEXT
tar -czf "$staging/bundle/programs.tar.gz" -C "$staging/programs" .
install "$here/check.sh" "$staging/bundle/check"
cp "$here"/{stages,checks,libraries}.sh "$here"/../../bench/torch_{step,gpt,dsmfn}.py "$staging/bundle"
(cd "$staging/bundle" && sha256sum -- * >../SHA256SUMS && mv ../SHA256SUMS .)

bytes=$(cat "$staging"/bundle/* | wc -c)
((bytes <= most_bytes)) || refuse "a bundle may have $most_bytes bytes, and this one has $bytes; build it for fewer architectures"

# A file is replaced only if it is still as an earlier bundle's checksums have it.
mkdir -p -- "$folder"
for file in "$staging"/bundle/*; do
  name=${file##*/}
  [[ -e $folder/$name || -L $folder/$name ]] || continue
  if [ "$name" = SHA256SUMS ]; then line='  manifest.sh'; else line=$(cd "$folder" && sha256sum -- "$name"); fi
  grep -qsF -- "$line" "$folder/SHA256SUMS" || refuse "$folder/$name is not a bundle's file, or was edited, so it stays; move it away"
done
cp --remove-destination "$staging"/bundle/* "$folder"
if $has_cudnn; then cudnn=with; else cudnn=without; fi
echo "$folder has $(((bytes + 999999) / 1000000)) MB, $cudnn cuDNN. On a machine with a GPU, run $folder/check OUT_DIR"
