# The programs that run under the shim, and valgrind, which counts some of them too.

PACKAGES_test += valgrind sqlite3 jq git perl default-jdk-headless nodejs nginx-light stress-ng \
	libmimalloc-dev libtcmalloc-minimal4

JAVAC ?= javac
TEST_FILES += $(BUILD)/tests/real/Workers.class

$(BUILD)/tests/real/Workers.class: tests/real/samples/Workers.java
	$(call say,JAVAC)
	$(Q)$(JAVAC) -Xlint:all -Werror -d $(@D) $<
