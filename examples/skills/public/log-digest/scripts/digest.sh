#!/usr/bin/env bash
# Prints the commonest kinds of line in a log.
set -euo pipefail
export LC_ALL=C # logs hold bytes that are not text, and ties sort the same everywhere

usage() {
  echo "usage: digest.sh [-e] [-n COUNT] [FILE]" >&2
  exit 2
}

count=10
wanted='[^[:space:]]'
while getopts en: option; do
  case $option in
    e) wanted='error|fail|fatal|panic|exception|critical|warn' ;;
    n) count=$OPTARG ;;
    *) usage ;;
  esac
done
shift $((OPTIND - 1))
[[ $# -le 1 && $count =~ ^[1-9][0-9]{0,8}$ ]] || usage

select_lines() {
  # Status 1 only says that no line matched.
  grep -aiE -e "$wanted" -- "$1" || [[ $? -eq 1 ]]
}

mask() {
  sed -E \
    -e $'s/^\xef\xbb\xbf//' \
    -e 's/[[:space:]]+$//' \
    -e 's/[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|0x[0-9a-fA-F]+|[0-9a-f]{12,}/<id>/g' \
    -e 's/[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]([0-9]{2}:)/\1/g' \
    -e 's/[0-9]{2}:[0-9]{2}:[0-9]{2}([.,][0-9]+)?(Z|[+-][0-9]{2}:?[0-9]{2})?/<time>/g' \
    -e 's/[0-9]{4}-[0-9]{2}-[0-9]{2}/<time>/g' \
    -e 's/[0-9]+(\.[0-9]+)*/<n>/g'
}

# sed reads to the end, where head would leave sort with a broken pipe.
digest=$(select_lines "${1:--}" | mask | sort | uniq -c | sort -s -k1,1nr | sed -n "1,${count}p")
printf '%s\n' "${digest:-no matching lines}"
