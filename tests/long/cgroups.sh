# shellcheck shell=sh disable=SC2154,SC2086 # $pace and $nobody are several words each
# Runs in the guest of test_cgroups.py, which sets $version and $pod, and judges the files left here.

if [ "$version" = 2 ]; then
	root=/sys/fs/cgroup limit=memory.max charge=memory.current
else
	root=/sys/fs/cgroup/memory limit=memory.limit_in_bytes charge=memory.usage_in_bytes
fi
nobody='/usr/local/bin/setpriv --reuid=65534 --regid=65534 --clear-groups'
pace='--interval 250ms'

# make_cgroup NAME [LIMIT]
make_cgroup() {
	mkdir "$root/$1"
	[ -z "$2" ] || echo "$2" >"$root/$1/$limit"
}

# start NAME COMMAND...: runs the command in the cgroup, and leaves its pid in $!.
start() {
	procs=$root/$1/cgroup.procs
	shift
	sh -c 'echo $$ >"$0" && exec "$@"' "$procs" "$@" &
}

# until_has FILE TEXT
until_has() {
	until grep -qs "$2" "$1"; do sleep 0.1; done
}

# The kernel's own figures, as the oracle.
keep_stat() {
	{ cat "$root/$1/memory.stat" && echo "charge $(cat "$root/$1/$charge")"; } >"$2.stat"
}

stop() {
	kill -9 "$1"
	wait "$1" || true
}

each() {
	make_cgroup each.service 256M
	start each.service charger each >/tmp/each
	until_has /tmp/each ready
	accountd --cgroup each $pace --duration 3s --summary each.json >each.txt
	keep_stat each.service each
	stop $!
}

# The limit is the pod's, and the process is in a container below it.
leak() {
	container=pod$pod/3f4e8a1c92b7cdef0123456789abcdef0123456789abcdef0123456789abcdef
	make_cgroup "pod$pod" 96M
	[ "$version" = 1 ] || echo +memory >"$root/pod$pod/cgroup.subtree_control"
	make_cgroup "$container"
	start "$container" $nobody charger leak
	sleep 0.5
	$nobody accountd --pid $! --interval 1s --summary nobody.json --jsonl nobody.jsonl >nobody.txt &
	accountd --cgroup 3f4e8a1c92b7 --interval 500ms --summary leak.json --record leak.db >leak.txt
	wait
}

spike() {
	make_cgroup spike 200M
	start spike accountd run $pace --summary spike.json -- charger spike 3 2>spike.txt
	wait
	make_cgroup sudden 16M
	# The collector is spared, as it may be reading the victim, whose memory then lingers.
	start sudden sh -c 'echo -1000 >/proc/self/oom_score_adj && exec "$@"' - \
		accountd run --audit off --summary sudden.json -- \
		sh -c 'echo 0 >/proc/self/oom_score_adj && exec charger spike 0' 2>sudden.txt
	wait
}

plain() {
	make_cgroup plain 32M
	start plain charger wait >/tmp/plain
	target=$!
	until_has /tmp/plain ready
	accountd --pid $target $pace --summary plain.json --jsonl /tmp/plain.jsonl >plain.txt &
	accountd --cgroup plain $pace --summary plain-traced.json >plain-traced.txt &
	until_has /tmp/plain.jsonl pid
	until_has plain-traced.txt charged
	start plain dd if=/dev/zero of=/dev/null bs=64M
	wait $! || true
	sleep 0.6
	stop $target
	wait
}

# The bystander is the larger at the last reading, and both end between two readings.
both() {
	make_cgroup both 64M
	start both charger hold >/tmp/both
	bystander=$!
	until_has /tmp/both ready
	start both sh -c 'until [ -e /tmp/go ]; do sleep 0.1; done; exec charger spike 0'
	victim=$!
	accountd --pid "$victim $bystander" --trace-oom --interval 10s --summary both.json \
		--jsonl /tmp/both.jsonl >both.txt &
	until_has /tmp/both.jsonl "\"pid\":$bystander"
	kill -STOP $!
	touch /tmp/go
	wait $victim || true
	stop $bystander
	kill -CONT $!
	echo $victim $bystander >both.pids
	wait
}

cache() {
	dd if=/dev/zero of=/disk/large bs=1M count=1 seek=159 2>/dev/null
	make_cgroup cache 48M
	start cache charger read /disk/large >/dev/null
	accountd --cgroup cache $pace --duration 12s --summary cache.json --record cache.db >cache.txt
	keep_stat cache cache
	stop $!
}

dentries() {
	make_cgroup dentries 64M
	start dentries charger dentries /disk >/dev/null
	accountd --cgroup dentries $pace --duration 10s --summary dentries.json >dentries.txt
	keep_stat dentries dentries
	stop $!
}

memfd() {
	make_cgroup memfd 160M
	start memfd charger memfd
	target=$!
	sleep 0.2
	accountd --cgroup /memfd --summary memfd-kill.json >memfd-kill.txt &
	accountd --pid $target --interval 500ms --duration 6s >memfd-pid.txt &
	accountd --cgroup /memfd $pace --duration 6s --summary memfd.json >memfd.txt
	cut -d' ' -f1 /proc/uptime >memfd.times
	wait $!
	wait $target || true
	cut -d' ' -f1 /proc/uptime >>memfd.times
	wait
}

tmpfs() {
	make_cgroup tmpfs
	start tmpfs fallocate -l 40M /dev/shm/left-behind
	wait
	accountd --cgroup $root/tmpfs $pace --duration 3s --summary tmpfs.json >tmpfs.txt
	keep_stat tmpfs tmpfs
	rm /dev/shm/left-behind
}

# The cgroup is removed once it is empty, as systemd would do.
serve() {
	accountd serve --cgroup served --audit off --post-mortem kills 2>serve.txt &
	server=$!
	until_has serve.txt serving
	make_cgroup served.service 48M
	start served.service env LD_PRELOAD=/usr/local/bin/libaccountd.so charger leak
	sleep 9
	wget -q -O before.prom http://127.0.0.1:9476/metrics
	accountd top --once --group cgroup >top.txt
	wait $! || true
	until_has serve.txt post-mortem
	rmdir $root/served.service
	sleep 6
	wget -q -O after.prom http://127.0.0.1:9476/metrics
	kill $server
	wait
}

# The collector is made the OOM killer's first choice. Here the audit would still be loading.
doomed() {
	make_cgroup doomed 48M
	start doomed accountd run $pace --audit off --summary doomed.json --record doomed.db -- \
		charger leak 2>doomed.txt
	sleep 5
	grep -E 'Rss|VmPTE' /proc/$!/status >collector.txt
	echo 1000 >/proc/$!/oom_score_adj
	wait $! || true
	while read -r pid; do kill -9 "$pid" || true; done <$root/doomed/cgroup.procs
}

# The kill comes when both the limit and the allowance of swap are used up.
swap() {
	mkswap /dev/ram1 >/dev/null
	swapon /dev/ram1
	make_cgroup swap 24M
	if [ "$version" = 2 ]; then
		echo 56M >$root/swap/memory.swap.max
	else
		echo 80M >$root/swap/memory.memsw.limit_in_bytes
	fi
	start swap charger leak
	accountd --cgroup swap --interval 500ms --summary swap.json --record swap.db >swap.txt
	wait
	swapoff /dev/ram1
}

# The cgroup is gone before the collector can look at its count.
removed() {
	make_cgroup removed.slice
	[ "$version" = 1 ] || echo +memory >$root/removed.slice/cgroup.subtree_control
	make_cgroup removed.slice/job 24M
	start removed.slice/job charger spike 3
	target=$!
	sleep 0.5
	accountd --pid $target $pace --summary removed.json --jsonl /tmp/removed.jsonl >removed.txt &
	until_has /tmp/removed.jsonl pid
	kill -STOP $!
	wait $target || true
	rmdir $root/removed.slice/job
	kill -CONT $!
	wait
}

# In the root cgroup, by the OOM killer of the whole host.
host() {
	# shellcheck disable=SC2016
	accountd run $pace --audit off --summary host.json -- sh -c \
		'echo 1000 >/proc/$$/oom_score_adj && exec charger hold' >/tmp/host 2>host.txt &
	until_has /tmp/host ready
	sleep 1
	echo f >/proc/sysrq-trigger
	wait
}

# A container leaks towards its own limit, far below its pod's, and is restarted after the kill.
sidecar() {
	make_cgroup roomy 400M
	[ "$version" = 1 ] || echo +memory >$root/roomy/cgroup.subtree_control
	make_cgroup roomy/sidecar 32M
	start roomy/sidecar sh -c 'charger leak; exec charger leak'
	accountd --cgroup roomy --interval 500ms --duration 13s --record sidecar.db \
		--summary sidecar.json >sidecar.txt
	stop $!
}

throttled() {
	make_cgroup throttled 256M
	if [ "$version" = 2 ]; then ceiling=memory.high; else ceiling=$limit; fi
	echo 32M >$root/throttled/$ceiling
	start throttled charger leak
	accountd --cgroup throttled --interval 500ms --duration 4s --summary throttled.json \
		>throttled.txt
	stop $!
}

# All are killed for the fault of one, as under Kubernetes. That one is neither first nor last.
together() {
	make_cgroup together 24M
	[ "$version" = 1 ] || echo 1 >$root/together/memory.oom.group
	accountd serve --cgroup together --audit off --post-mortem together 2>together-serve.txt &
	server=$!
	until_has together-serve.txt serving
	for how in wait wait wait wait wait leak wait; do
		start together charger $how >/dev/null
		[ $how = wait ] || echo $! >together.pid
	done
	accountd --cgroup together --interval 500ms --duration 8s --summary together.json >together.txt
	until_has together-serve.txt post-mortem
	kill $server
	xargs -r kill <$root/together/cgroup.procs
	wait
}

refusals() {
	! accountd --cgroup / 2>root.txt && ! accountd --cgroup nothing 2>nothing.txt
}

mke2fs /dev/ram0 >/dev/null
mkdir /disk
mount -t ext4 /dev/ram0 /disk
for situation in each leak spike plain both cache dentries memfd tmpfs serve doomed swap removed \
	host sidecar throttled together refusals; do
	echo "$situation at $(cut -d' ' -f1 /proc/uptime) s"
	$situation
done
