# An area adds its packages here, and to LONG_TEST_FILES what only these tests need built.

PACKAGES_test-long += libpython3.11-testsuite|libpython3.13-testsuite

# guest.py fetches its kernels and busybox itself.
PACKAGES_test-long += qemu-system-x86 qemu-system-arm debian-archive-keyring e2fsprogs \
	g++-aarch64-linux-gnu

LONG_TEST_FILES += $(BUILD)/tests/long/vendor_kernel.so
$(BUILD)/tests/long/vendor_kernel.so: tests/long/vendor_kernel.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -shared -fPIC $< -o $@
