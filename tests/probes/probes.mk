# The programs that tests/probes watches: one source, over each way of bringing an allocator.

PACKAGES_test += libmimalloc-dev libtcmalloc-minimal4

PROBES_BUILD := $(BUILD)/tests/probes
PROBES_VARIANTS := puppet_je puppet_arrow puppet_plain puppet_unused puppet_static puppet_wrapped \
	puppet_noted puppet_stripped puppet_debuglink puppet_blind puppet_rust plugin.so \
	mallocx_plugin.so
TEST_FILES += $(addprefix $(PROBES_BUILD)/,$(PROBES_VARIANTS))

JEMALLOC_PREFIX_arrow := je_arrow_
PUPPET_FLAGS_je     := -DPREFIX=je_ $(BUILD)/tests/libjemalloc_je.a
PUPPET_FLAGS_noted  := -DNOTED $(PUPPET_FLAGS_je)
PUPPET_FLAGS_arrow  := -DPREFIX=je_arrow_ $(BUILD)/tests/libjemalloc_arrow.a
PUPPET_FLAGS_plain  := -l:libjemalloc_pic.a -lstdc++
PUPPET_FLAGS_unused := -Wl,-u,je_malloc $(BUILD)/tests/libjemalloc_je.a
PUPPET_FLAGS_static := -static -Wl,--wrap=dlopen,--defsym=__wrap_dlopen=abort
PUPPET_WRAPPERS := $(BUILD)/wrap/je_.o $(BUILD)/tests/libjemalloc_je.a $(BUILD)/libaccountd.a
PUPPET_FLAGS_wrapped := -DPREFIX=je_ @$(BUILD)/wrap/je_.flags $(PUPPET_WRAPPERS)

$(PROBES_BUILD)/puppet_wrapped: $(BUILD)/wrap/je_.flags $(PUPPET_WRAPPERS)
$(addprefix $(PROBES_BUILD)/puppet_,je unused noted): $(BUILD)/tests/libjemalloc_je.a
$(PROBES_BUILD)/puppet_arrow: $(BUILD)/tests/libjemalloc_arrow.a

$(addprefix $(PROBES_BUILD)/puppet_,je arrow plain unused static wrapped noted): \
$(PROBES_BUILD)/puppet_%: tests/probes/programs/puppet.c
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) $(PROGRAM_FLAGS) $< $(PUPPET_FLAGS_$*) -lm -o $@

$(PROBES_BUILD)/puppet_stripped: $(PROBES_BUILD)/puppet_rust
	$(call say,STRIP)
	$(Q)strip $< -o $@

$(PROBES_BUILD)/puppet_debuglink: $(PROBES_BUILD)/puppet_je
	$(call say,STRIP)
	$(Q)objcopy --only-keep-debug $< $@.debug
	$(Q)objcopy --strip-all --add-gnu-debuglink=$@.debug $< $@

# To a probe, an entry point without a symbol is as good as inlined.
$(PROBES_BUILD)/puppet_blind: $(PROBES_BUILD)/puppet_je
	$(call say,STRIP)
	$(Q)objcopy --strip-symbol=je_malloc --strip-symbol=je_dallocx $< $@

$(PROBES_BUILD)/puppet_rust: tests/probes/programs/puppet.rs $(BUILD)/tests/libjemalloc_rjem.a
	$(call say,RUSTC)
	$(Q)mkdir -p $(@D)
	$(Q)$(RUSTC) $(RUST_FLAGS) $< $(addprefix -C link-arg=,$(word 2,$^) -lc -lm) -o $@

# A library that brings a jemalloc of its own, as Arrow's does.
$(PROBES_BUILD)/plugin.so: $(BUILD)/tests/libjemalloc_arrow.a
	$(call say,LINK)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) -shared -Wl,-u,je_arrow_malloc $< -pthread -lm -o $@

# A library that calls the shared jemalloc by its own names, in a program whose malloc is glibc's.
$(PROBES_BUILD)/mallocx_plugin.so:
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)echo 'void *mallocx(long, int); void *grab(void) { return mallocx(64, 0); }' | \
		$(CC) -shared -fPIC -xc - -ljemalloc -o $@
