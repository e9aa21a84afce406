tr a-z A-Z < "$1" | tee /mnt/user-data/outputs/loud.txt
