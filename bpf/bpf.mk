# The BPF programs. Each becomes a skeleton header that embeds it in the collector.

PACKAGES_build += clang bpftool libbpf-dev

BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -I. -DMACHINE_HEADER='"bpf/$(MACHINE).h"' \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch)

GENERATED += $(patsubst bpf/%.bpf.c,$(BUILD)/generated/%.skel.h,$(wildcard bpf/*.bpf.c))

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	$(call say,BPF)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_FLAGS) -Wall -Wextra $(if $(WERROR),-Werror) -MMD -MP -MT $@ -c $< -o $@.full
	$(Q)$(BPFTOOL) gen object $@ $@.full

$(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(call say,SKEL)
	$(Q)mkdir -p $(@D)
	$(Q){ echo '/* NOLINTBEGIN */' && $(BPFTOOL) gen skeleton $< && echo '/* NOLINTEND */'; } >$@

# A skeleton is included as a system header, which the compiler leaves out of its dependency lists.
$(BUILD)/user/sources/probes/tracer.o: $(BUILD)/generated/tracer.skel.h
$(BUILD)/user/sources/probes/window.o: $(BUILD)/generated/window.skel.h
$(BUILD)/user/sources/cgroup/oom_tracer.o: $(BUILD)/generated/oom.skel.h

tidy/bpf/%: TIDY_FLAGS = $(BPF_FLAGS)
