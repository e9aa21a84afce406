#!/bin/sh
# Stands before npm, npx, bun and bunx on PATH. A request for packages that the
# sandbox has is answered from those. All else goes to the tool itself.
# The names are long because a shell passes on its changes to exported variables.
_skilld_tool=${0##*/} _skilld_real='' _skilld_rest=$PATH:
while [ -n "$_skilld_rest" ] && [ -z "$_skilld_real" ]; do
	_skilld_file=${_skilld_rest%%:*}/$_skilld_tool _skilld_rest=${_skilld_rest#*:}
	if [ -f "$_skilld_file" ] && [ -x "$_skilld_file" ] && [ "${_skilld_file%/*}" != /.skilld-support/bin ]; then
		_skilld_real=$_skilld_file
	fi
done

case $_skilld_tool:${1-} in
npx:* | bunx:* | *:install | *:i | *:add | *:ci | *:x | bun:a | npm:exec | npm:-*)
	_skilld_runtime=$(command -v node || echo bun)
	# The answer is "done TEXT", or "run N PROGRAM" for the arguments after the first N.
	_skilld_answer=$("$_skilld_runtime" /.skilld-support/npm-prepared.cjs "$_skilld_tool" "$@" </dev/null)
	case $_skilld_answer in
	"done "*)
		printf '%s\n' "${_skilld_answer#* }"
		exit
		;;
	"run "*)
		_skilld_answer=${_skilld_answer#* }
		shift "${_skilld_answer%% *}"
		exec "${_skilld_answer#* }" "$@"
		;;
	esac
	;;
esac

case $_skilld_tool:$_skilld_real in
npx: | bunx:)
	case ${1-} in -y | --yes) shift ;; esac
	exec bun x "$@"
	;;
*:)
	echo "$0: 1: $_skilld_tool: not found" >&2
	exit 127
	;;
esac
exec "$_skilld_real" "$@"
