PACKAGES_test += libmimalloc-dev libtcmalloc-minimal4 strace nodejs default-jdk-headless \
	nginx-light libnginx-mod-http-perl

INJECT_TESTS := $(BUILD)/tests/inject
TEST_FILES += $(addprefix $(INJECT_TESTS)/,libleaky.so libfatal.so libplanted.so service_fixed \
	Planted.class)

$(INJECT_TESTS)/lib%.so: tests/inject/libraries/%.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -fPIC -shared $< -o $@

# It takes malloc's address, which in such an executable is that of its own stub.
$(INJECT_TESTS)/service_fixed: tests/inject/programs/service.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) -fno-pie -no-pie $< -o $@

$(INJECT_TESTS)/Planted.class: tests/inject/samples/Planted.java
	$(call say,JAVAC)
	$(Q)$(JAVAC) -Xlint:all -Werror -d $(@D) $<

# `make test` runs a short form of the same test.
.PHONY: soak-inject
INJECTIONS ?= 1000
soak-inject: test-files
	$(Q)INJECTIONS=$(INJECTIONS) $(PYTEST) -n 0 -s tests/inject/test_soak.py
