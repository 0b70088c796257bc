# shellcheck shell=bash
# bash completion for accountd. Commands and options come from --help.

# Prints "OPTION VALUE" for each option of a command; a flag has no value.
_accountd_options() {
	"$1" "$2" --help 2>/dev/null | sed -nE '
		s/^  (-[[:alnum:]]), (--[^ ]+)( [^ ]+)?.*/\1\3\n\2\3/p
		s/^  (--[^ ]+)( [^ ]+)?.*/\1\2/p'
}

_accountd_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_accountd_value() {
	case "$1 $2" in
	*\ FILE) _filedir ;;
	*\ DIR) _filedir -d ;;
	*\ PID) _pids ;;
	*\ SIGNAL) _signals ;;
	--audit\ *) _accountd_offer "auto off always" ;;
	--format\ * | -f\ *) _accountd_offer "trace csv pprof folded" ;;
	--at\ *) _accountd_offer "first end peak" ;;
	--list\ *) _accountd_offer "findings descriptors regions files sites peak_sites" ;;
	--fail-on\ *) _accountd_offer "heap-growth non-heap-growth retention fragmentation thread-caches
		runtime-heap mmap-growth thread-stacks mapped-files shared-memory open-files socket-buffers
		page-tables swap copy-on-write huge-pages lazy-free spike oom-kill unexplained" ;;
	--group\ *) _accountd_offer "cgroup container tree" ;;
	esac
}

_accountd() {
	local cur prev words cword split command option value i
	local -A values
	_init_completion -s || return

	if ((cword == 1)); then
		_accountd_offer "--help --version $("$1" --help 2>/dev/null |
			sed -n '/^Commands:/,/^$/s/^  \([^ ]*\) .*/\1/p')"
		return
	fi

	# --pid and --cgroup are each a command and one of its own options.
	command=${words[1]} i=2
	[[ $command != -* ]] || command=--pid i=1
	[[ ${words[1]} != --cgroup ]] || command=--cgroup
	while read -r option value; do
		values[$option]=$value
	done < <(_accountd_options "$1" "$command")

	for (( ; i < cword; i++)); do
		if [[ ${words[i]} == -?* && ${words[i]} != -- ]]; then
			[[ -z ${values[${words[i]}]-} ]] || ((++i))
		elif [[ $command == run || $command == gate ]]; then
			break
		fi
	done
	if ((i < cword)); then
		[[ ${words[i]} != -- ]] || ((++i))
		_accountd_command "$i"
	elif ((i > cword)) || $split; then
		_accountd_value "$prev" "${values[$prev]-}"
	elif [[ $cur == -* || $command =~ ^(--pid|--cgroup|top|serve|doctor)$ ]]; then
		_accountd_offer "$(printf '%s\n' "${!values[@]}" | grep ^--)"
	elif [[ $command == run || $command == gate ]]; then
		_accountd_command "$i"
	elif [[ $command == mark ]]; then
		_pids
	else
		_filedir
	fi
}

# Completes the command line that starts at this word. COMP_WORDS splits at "=" where words does not.
_accountd_command() {
	local i offset=0 piece
	for ((i = 0; i < $1; i++)); do
		for ((piece = 0; piece < ${#words[i]}; offset++)); do
			((piece += ${#COMP_WORDS[offset]}))
		done
	done
	_command_offset "$offset"
}

complete -F _accountd accountd
