# The collector. Everything but main() also goes into an archive that the unit tests link.

PACKAGES_build += libglib2.0-dev libjansson-dev libsqlite3-dev libdw-dev libelf-dev libbpf-dev \
	libncurses-dev libmicrohttpd-dev libzydis-dev libiberty-dev zlib1g-dev

USER_MODULES := glib-2.0 jansson sqlite3 libdw libelf libbpf ncursesw libmicrohttpd zlib
USER_INCLUDES := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I $(USER_MODULES) 2>/dev/null))
MULTIARCH := $(shell $(CC) -print-multiarch 2>/dev/null)
USER_CPPFLAGS = $(C_DIALECT) -Iuser -I. -isystem $(BUILD)/generated $(USER_INCLUDES) \
	-DACCOUNTD_VERSION='"$(VERSION)"' -DACCOUNTD_MULTIARCH='"$(MULTIARCH)"'
USER_LIBS = -Wl,--as-needed $(shell pkg-config --libs $(USER_MODULES)) -lZydis -liberty -lm -pthread

# Of the files NAME_MACHINE.c and .S, only those for the compiler's processor are built.
MACHINE := $(or $(firstword $(subst -, ,$(MULTIARCH))),$(shell uname -m))
user/elf/code_$(MACHINE).c: ; $(if $(wildcard $@),,$(error the collector has not been ported to $(MACHINE)))
USER_SOURCES := $(filter-out user/main.c user/elf/code_%.c user/inject/machine_%.c, \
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
