PACKAGES_test += prometheus tmux systemd mount strace
PACKAGES_bench += util-linux
