# An area adds its packages here, and to LONG_TEST_FILES what only these tests need built.

PACKAGES_test-long += libpython3.11-testsuite

# guest.py fetches its kernels and busybox itself.
PACKAGES_test-long += qemu-system-x86 debian-archive-keyring
