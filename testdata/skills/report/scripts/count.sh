set -eu
words=$(wc -w <"$1")
echo "$words words${SIGNATURE:+, signed $SIGNATURE}" | tee /mnt/user-data/outputs/report.txt
