# Takes probe.py, the folder above the skills, and questions as KIND:NAME. Prints a line for each.
set -f
finder=$1 above=$2
shift 2

has_node_package() {
	folder=$above
	while [ -n "$folder" ]; do
		[ -e "$folder/node_modules/$1" ] && return
		folder=${folder%/*}
	done
	[ -e "/node_modules/$1" ] || (
		IFS=:
		for folder in $NODE_PATH; do [ -e "$folder/$1" ] && exit; done
		exit 1
	)
}

# Takes the interpreters, and the modules.
find_modules() {
	for python in $1; do
		if command -v -- "$python" >/dev/null; then
			# shellcheck disable=SC2086
			found=$("$python" -c "$finder" $2) || exit
			# Start-up code may have printed too.
			echo "${found##*[!yn]}"
			return
		fi
	done
	for _ in $2; do printf n; done
	echo
}

for question do
	name=${question#*:}
	case $question in
	pip:*)
		find_modules "${name%%:*}" "${name#*:}"
		continue
		;;
	npm:*) has_node_package "$name" ;;
	program:*) command -v -- "$name" >/dev/null ;;
	variable:*) printenv "$name" >/dev/null 2>&1 ;;
	esac && echo y || echo n
done
