# The BPF programs. Each becomes a skeleton header that embeds it in the collector.

PACKAGES_build += clang bpftool|linux-tools-generic libbpf-dev

# The first that runs. Ubuntu's is a wrapper that fails unless the running kernel's tools are installed.
BPFTOOL ?= $(shell for tool in bpftool /usr/sbin/bpftool /usr/lib/linux-tools/*/bpftool; do \
	$$tool gen help 2>&1 | grep -q 'gen object' && echo $$tool && break; done)

# The kernel's and libbpf's headers are wherever the C compiler finds them.
SYSTEM_INCLUDES = $(shell $(CC) -E -Wp,-v -xc /dev/null 2>&1 | sed -n 's|^ \(/.*\)|-idirafter \1|p')
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -I. -DMACHINE_HEADER='"bpf/$(MACHINE).h"' \
	-nostdlibinc $(SYSTEM_INCLUDES) $(USER_INCLUDES)

GENERATED += $(patsubst bpf/%.bpf.c,$(BUILD)/generated/%.skel.h,$(wildcard bpf/*.bpf.c))

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | $(BUILD)/tools-checked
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
