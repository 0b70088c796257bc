PACKAGES_test += prometheus tmux systemd mount
PACKAGES_bench += util-linux
