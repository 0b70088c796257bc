PACKAGES_test += default-jdk-headless nodejs golang-go

# For the oldest JVM that is read, so that every release can run it.
TEST_FILES += $(addprefix $(BUILD)/tests/runtimes/,Subject.class Queries.class libengine.so)
$(BUILD)/tests/runtimes/%.class: tests/runtimes/samples/%.java
	$(call say,JAVAC)
	$(Q)mkdir -p $(@D)
	$(Q)$(JAVAC) --release 11 -Xlint:all -Werror -d $(@D) $<

$(BUILD)/tests/runtimes/libengine.so: tests/runtimes/samples/engine.rs $(RUST_CRATE)
	$(call say,RUSTC)
	$(Q)mkdir -p $(@D)
	$(Q)$(RUSTC) $(RUST_FLAGS) --crate-type cdylib --extern accountd=$(RUST_CRATE) $< -o $@

$(BUILD)/tests/runtimes/orders: PROGRAM_LIBS = -s

# Other releases of each runtime, from conda-forge. It takes minutes and gigabytes, so CI leaves it.
.PHONY: test-runtime-releases
test-runtime-releases: all $(BUILD)/tests/runtimes/Subject.class
	$(Q)$(PYTEST) tests/runtimes/releases.py
