# shellcheck shell=sh
# What went wrong on some kernels only. It follows kernel.sh.

# As in a container: a program that was made executable on an overlay, and a root with few rights.
mkdir /lower /upper /scratch /merged
cp /usr/local/bin/corpus /lower
chmod -x /lower/corpus
mount -t overlay -o lowerdir=/lower,upperdir=/upper,workdir=/scratch none /merged
chmod +x /merged/corpus
attempt overlay /usr/local/bin/setpriv --bounding-set -sys_admin,-checkpoint_restore \
	accountd gate --audit off --max-live 100M -- /merged/corpus 200 5000 cache

# This kernel under a vendor's number, which does not tell whether it has been patched.
case $(uname -r) in 5.10.*) exit ;; esac
accountd() {
	LD_PRELOAD=/usr/local/bin/vendor_kernel.so exec /usr/local/bin/accountd "$@"
}
start unconfined puppet
start confined puppet
tell confined confine
observe --max-overhead none
for name in unconfined confined; do
	tracer_has_begun $name
	tell $name "keep 100 1000"
done
finish
