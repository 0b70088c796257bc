# shellcheck shell=sh
# The package's life under systemd. test_systemd.py judges the files.

# The root was only unpacked, so dpkg knows of no other package.
mkdir -p /var/lib/dpkg/updates /var/lib/dpkg/info
touch /var/lib/dpkg/status
echo root:x:0:0::/root:/bin/sh >/etc/passwd
echo root:x:0: >/etc/group

install_package() {
	dpkg --force-depends --install /usr/local/accountd.deb >>dpkg.txt 2>&1
}

# note NAME: the service's state, and the file that it runs.
note() {
	systemctl show accountd -p LoadState -p ActiveState -p UnitFileState -p MainPID >"$1.txt"
	echo "Program=$(readlink "/proc/$(systemctl show accountd --value -p MainPID)/exe")" >>"$1.txt"
}

await() {
	echo "awaiting: $*"
	for _ in $(seq 90); do
		! "$@" >/dev/null 2>&1 || return 0
		sleep 1
	done
	echo "timed out: $*"
	journalctl -u accountd --no-pager
	return 1
}

serves() {
	wget -q -O metrics.txt http://127.0.0.1:9476/metrics && grep -q "$1" metrics.txt
}

has_an_urgent_thread() {
	policy=41 # the field of stat, in which 1 is SCHED_FIFO
	cut -d" " -f$policy "/proc/$(systemctl show accountd --value -p MainPID)"/task/*/stat | grep -qx 1
}

install_package
note installed

# A program whose allocator is named only in its separate debug file.
sleep 10000 | /usr/local/share/puppet_debuglink >/dev/null &
echo 'ACCOUNTD_OPTIONS=--match ^puppet --max-overhead none' >/etc/default/accountd
install -Dm644 -t /etc/systemd/system/accountd.service.d /usr/share/accountd/fleet/accountd-probes.conf
systemctl daemon-reload
systemctl enable --now accountd
await serves 'puppet.*source="probes"'
await has_an_urgent_thread
note started
rm -r /etc/default/accountd /etc/systemd/system/accountd.service.d

cat >/run/systemd/system/runner.service <<END
[Service]
Type=oneshot
DynamicUser=yes
ExecStart=/usr/bin/accountd gate --max-growth 2/iter -- /usr/local/bin/corpus 2000 0 cache
StandardError=append:/out/gate.txt
END
systemctl daemon-reload
systemctl start runner || echo "status $?" >>gate.txt

install_package
await serves accountd_
note upgraded

dpkg --purge accountd >>dpkg.txt 2>&1
note purged
find /etc /var/lib /usr/bin /usr/lib/systemd/system -name 'accountd*' >left.txt
pidof accountd accountd-keeper >>left.txt || true
