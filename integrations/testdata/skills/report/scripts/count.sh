set -eu
words=$(wc -w <"$1")
echo "$words words" | tee /mnt/user-data/outputs/report.txt
