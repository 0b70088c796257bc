# shellcheck shell=sh disable=SC2154 # kernel.sh, which this follows, sets the variables
# What has code of its own on arm64: placing probes, the shim's unwinder, and stopping a thread.

attempt placement test_placement
for scenario in "stacks inside-libc" "stacks other-stacks" "stacks interrupted" "stacks odd-frames" \
	"calls failure" "calls other-thread" "threads destructors" "forks fork" "operators forms" \
	"operators exhaustion" "model 1 3 5000"; do
	# shellcheck disable=SC2086 # a program and its arguments
	echo "$scenario: $(ACCOUNTD_SAMPLE=1 LD_PRELOAD=$SHIM $scenario 2>&1)" >>hazards.txt
done

is_asleep() {
	grep -q 'State:.S' "/proc/$program/status" && grep -q 'TracerPid:.0' "/proc/$program/status"
}

# disturb NAME VARIABLE=VALUE...: injects with libfatal.so, which kills or signals at a given step.
disturb() {
	label=$1
	progress "$label"
	shift
	env LD_PRELOAD=/usr/local/bin/libfatal.so FATAL_PID="$program" "$@" accountd --pid "$program" \
		--inject --duration 1ms --audit off --quiet --verbose 2>>"$label.txt" || true
}

# ending NAME: how the program's call ended. Then the program does.
ending() {
	await has_lines "$1.said" 2
	end_programs
}

# A wait that started again would end a second late.
for call in nanosleep select condition epoll; do
	start "timed-$call" waiter $call 6000
	sleep 1
	disturb "timed-$call"
	ending "timed-$call"
done

# At step 24 the routine has run, and the thread's registers are yet to be put back.
for call in pause epoll read; do
	start "signalled-$call" waiter $call 600000
	disturb "signalled-$call" FATAL_STEP=24 FATAL_SIGNAL=10 FATAL_SURVIVES=1
	ending "signalled-$call"
done

for step in $FATAL_STEPS; do
	start "killed-$step" waiter nanosleep 600000
	disturb "killed-$step" FATAL_STEP="$step"
	await is_asleep
	kill -USR1 "$program"
	ending "killed-$step"
done

start chaos chaos /usr/local/bin/libleaky.so restless
disturb chaos
tell chaos ""
end_programs
