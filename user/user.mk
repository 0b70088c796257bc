# The collector. Everything but main() also goes into an archive that the unit tests link.

PACKAGES_build += libglib2.0-dev libjansson-dev libsqlite3-dev libdw-dev libelf-dev libbpf-dev \
	libncurses-dev libmicrohttpd-dev libiberty-dev zlib1g-dev

PKG_CONFIG ?= pkg-config
MULTIARCH := $(shell $(CC) -print-multiarch 2>/dev/null)
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)) $(shell uname -m))

# arm64's instructions are all one word, and need no library to decode them.
PACKAGES_build += $(if $(filter x86_64,$(MACHINE)),libzydis-dev)
LIBS_x86_64 := -lZydis

# Each with its oldest usable version. Before 1.0, libbpf's errors look like valid pointers.
USER_VERSIONS := glib-2.0:2.72 jansson:2.13 sqlite3:3.37 libdw:0.186 libelf:0.186 libbpf:1.0 \
	ncursesw:6 libmicrohttpd:0.9.71 zlib:1.2
USER_MODULES := $(foreach module,$(USER_VERSIONS),$(firstword $(subst :, ,$(module))))
USER_INCLUDES := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(USER_MODULES) 2>/dev/null))
USER_CPPFLAGS = $(C_DIALECT) -Iuser -I. -isystem $(BUILD)/generated $(USER_INCLUDES) \
	-DACCOUNTD_VERSION='"$(VERSION)"' -DACCOUNTD_MULTIARCH='"$(MULTIARCH)"'
USER_LIBS = -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(USER_MODULES)) $(LIBS_$(MACHINE)) -liberty \
	-lm -pthread

# All else of the collector waits for this check, through GENERATED.
GENERATED := $(BUILD)/tools-checked $(GENERATED)
$(BUILD)/tools-checked: user/packaging/check-tools
	$(Q)CC='$(CC)' CLANG='$(CLANG)' BPFTOOL='$(BPFTOOL)' PKG_CONFIG='$(PKG_CONFIG)' MACHINE=$(MACHINE) \
		DYGRAPHS='$(DYGRAPHS)' DYGRAPHS_LICENCE='$(DYGRAPHS_LICENCE)' $< $(USER_VERSIONS)
	$(Q)mkdir -p $(@D) && touch $@

# Of the files NAME_MACHINE.c and .S, only those for the compiler's processor are built.
user/elf/code_$(MACHINE).c: ; $(if $(wildcard $@),,$(error the collector has not been ported to $(MACHINE)))
USER_SOURCES := $(filter-out user/main.c user/packaging/% user/elf/code_%.c user/inject/machine_%.c, \
	$(sort $(shell find user -name '*.c'))) user/elf/code_$(MACHINE).c user/inject/machine_$(MACHINE).c
USER_OBJECTS := $(USER_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/user/inject/stub_$(MACHINE).o

# GENERATED lists the headers that other rules write into $(BUILD)/generated.
$(BUILD)/user/%.o: user/%.c | $(GENERATED)
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(USER_CPPFLAGS) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/user/%.o: user/%.S
	$(call say,AS)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) -Iuser $(CPPFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libuser.a: $(USER_OBJECTS)
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/accountd: $(BUILD)/user/main.o $(USER_OBJECTS)
	$(call say,LINK)
	$(Q)$(CC) $(CFLAGS) -Wl,-z,relro,-z,now $(LDFLAGS) $^ $(USER_LIBS) -o $@

tidy/%_aarch64.c: TIDY_FLAGS += --target=aarch64-linux-gnu -idirafter /usr/include
