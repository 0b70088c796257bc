# shellcheck shell=sh
# accountd's jobs, in a guest of any kernel and processor. jobs.py judges the files.

# A wait that fails is noted, and the script goes on, so that one boot shows every fault.
await() {
	for pause_s in 0.02 0.1 0.3 $(yes 1 | head -90); do
		! "$@" >/dev/null 2>&1 || return 0
		sleep "$pause_s"
	done
	echo "$name: $*" | tee -a timeouts.txt
}

# The console shows how far a guest that hangs has come, and where the time goes.
progress() {
	echo "$* at $(cut -d" " -f1 /proc/uptime) s"
}

has_lines() {
	[ "$(wc -l <"$1")" -ge "$2" ]
}

# attempt NAME COMMAND...: keeps what it says, and its status.
attempt() {
	name=$1
	progress "$name"
	shift
	"$@" >"$name.txt" 2>&1 && echo 0 >"$name.status" || echo $? >"$name.status"
}

# start NAME COMMAND...: a program that answers each line with one. It becomes $name and $program.
start() {
	name=$1
	shift
	mkfifo "/tmp/$name"
	"$@" <>"/tmp/$name" >"$name.said" &
	program=$!
	echo $program >"$name.pid"
	programs="$programs $program"
	await has_lines "$name.said" 1
}

# tell NAME LINE...
tell() {
	name=$1
	shift
	for line; do
		answers=$(wc -l <"$name.said")
		echo "$line" >"/tmp/$name"
		await has_lines "$name.said" $((answers + 1))
	done
}

# observe OPTION...: one collector for all the programs, as loading probes is slow in a guest.
observe() {
	progress "watching up to $name"
	accountd --pid "$programs" --quiet --interval 500ms --jsonl /tmp/readings \
		--summary "$name.summary" "$@" 2>"$name.txt" &
	collector=$!
}

# shows NAME PATTERN
shows() {
	name=$1
	await grep -Eq "\"pid\":$(cat "$1.pid"),.*($2)" /tmp/readings
	progress "$name shown"
}

end_programs() {
	for program in $programs; do
		kill "$program"
		wait "$program" 2>/dev/null || true
	done
	programs=
}

finish() {
	kill $collector
	wait $collector || true
	end_programs
	rm /tmp/readings
}

tracer_has_begun() {
	shows "$1" '"source":"probes"|probes need|seccomp filter'
}

: >timeouts.txt
programs=
SHIM=/usr/local/bin/libaccountd.so

attempt doctor accountd doctor
attempt run accountd run --audit off --summary run.json --html /tmp/run.html -- client
attempt leak accountd gate --audit off --max-growth 2/iter -- corpus 2000 0 leak_list
attempt bounded accountd gate --audit off --max-growth 2/iter -- corpus 2000 0 cache

# The ledger by each route, and the tracer.
start census env LD_PRELOAD=$SHIM service 0
start glibc service 0
start jemalloc env LD_PRELOAD=libjemalloc.so.2 service 0
for name in census glibc jemalloc; do
	tell $name leak
done
observe --audit off
for name in census glibc jemalloc; do
	shows $name '"ledger":[^}]*"live_bytes":3[0-9]{7}'
done
finish

start traced puppet
start thrown thrower throw
observe --max-overhead none
tracer_has_begun traced
tracer_has_begun thrown
tell traced "keep 100 100000" "random 200" fail
tell thrown once twice
finish

start napper env LD_PRELOAD=$SHIM napper malloc
# shellcheck disable=SC2016 # the inner shell expands it
nicely='renice 19 $$ && exec "$@"'
start honest sh -c "$nicely" - env LD_PRELOAD=$SHIM busy 1
start bypass sh -c "$nicely" - env LD_PRELOAD=$SHIM busy 1 libc.so.6
observe --audit always
shows honest '"status":"match"|probes need'
shows bypass 'sneak_past_the_shim|probes need'
shows napper '"status":"mismatch"|probes need'
finish

start injected service 0
observe --inject --mode exact --audit off
shows injected '"source":"injected"'
tell injected leak
shows injected '"balance_bytes":3355[0-9]{4}'
finish
