# Bash completion for gpuhandle-trace and gpuhandled. The words come from the programs' own --help.
# shellcheck shell=bash

_gpuhandle_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "$current")
}

_gpuhandle_offer_paths() {
	compopt -o filenames 2>/dev/null
	mapfile -t COMPREPLY < <(compgen "${1:--f}" -- "$current")
}

# Completes the last item of a list with commas.
_gpuhandle_offer_list() {
	local last=${current##*,}
	mapfile -t COMPREPLY < <(compgen -P "${current%"$last"}" -W "$1" -- "$last")
}

_gpuhandle_kinds() {
	"$program" explain 2>/dev/null | sed -nE 's/^ *([a-z][a-z-]+)  .*/\1/p'
}

# Fails unless the previous word is an option that takes a value.
_gpuhandle_offer_value() {
	local form pids
	[[ $previous =~ ^--?[a-zA-Z][a-z-]*$ ]] || return
	form=$(sed -nE "s/^ +(-., )?($previous|$previous, --[a-z-]+) ([^ ]+).*/\3/p" <<<"$help")
	case $form in
	'') return 1 ;;
	*'|'*) _gpuhandle_offer "${form//|/ }" ;;
	FILE) _gpuhandle_offer_paths ;;
	PATH)
		current=${current:-/sys/fs/cgroup/}
		_gpuhandle_offer_paths -d
		;;
	KIND*) _gpuhandle_offer_list "$(_gpuhandle_kinds)" ;;
	PID*)
		pids=(/proc/[0-9]*)
		_gpuhandle_offer_list "${pids[*]#/proc/}"
		;;
	esac
}

# $1 is the position of the first word after --.
_gpuhandle_offer_command() {
	if [[ $subcommand == criu && $1 == "$COMP_CWORD" ]]; then
		_gpuhandle_offer 'dump restore'
	elif [[ $subcommand ]]; then
		_gpuhandle_offer_paths
	elif declare -F _command_offset >/dev/null; then
		_command_offset "$1"
	elif [[ $1 == "$COMP_CWORD" ]]; then
		_gpuhandle_offer_paths -c
	else
		_gpuhandle_offer_paths
	fi
}

_gpuhandle() {
	local program=${1/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
	local help subcommands subcommand='' i
	COMPREPLY=()
	help=$("$program" --help 2>/dev/null) || return 0
	subcommands=$(sed -nE '/^Subcommands:/,/^$/s/^  ([a-z]+) .*/\1/p' <<<"$help")

	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			_gpuhandle_offer_command $((i + 1))
			return 0
		elif [[ ! $subcommand ]] && grep -qxFe "${COMP_WORDS[i]}" <<<"$subcommands"; then
			subcommand=${COMP_WORDS[i]}
			help=$("$program" "$subcommand" --help 2>/dev/null)
		fi
	done

	# Bash splits --option=value into three words.
	if [[ $current == = ]]; then
		current=
	elif [[ $previous == = ]]; then
		previous=${COMP_WORDS[COMP_CWORD - 2]}
	fi

	if _gpuhandle_offer_value; then
		return 0
	elif [[ $current != -* && ($subcommand == replay || $subcommand == report) ]]; then
		_gpuhandle_offer_paths
	elif [[ $current != -* && $subcommand == explain ]]; then
		_gpuhandle_offer "$(_gpuhandle_kinds)"
	elif [[ $current != -* && ! $subcommand && $subcommands ]]; then
		_gpuhandle_offer "$subcommands"
	else
		_gpuhandle_offer "$(sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p' <<<"$help")"
	fi
}

complete -F _gpuhandle gpuhandle-trace gpuhandled
