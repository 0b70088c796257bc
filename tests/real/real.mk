# The programs that run under the shim, and valgrind, which counts some of them too.

PACKAGES_test += valgrind sqlite3 jq git perl default-jdk-headless nodejs nginx-light stress-ng \
	libmimalloc2.0 libtcmalloc-minimal4
