# install, uninstall, deb and portable. Neither of the first two writes to the build folder.

BINDIR     ?= $(PREFIX)/bin
LIBDIR     ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR    ?= $(PREFIX)/share
UNITDIR    ?= $(PREFIX)/lib/systemd/system
MAINTAINER ?= The accountd developers <maintainers@accountd.example>

PACKAGES_deb += dpkg-dev
PACKAGES_test += $(PACKAGES_deb) bash-completion mandoc \
	gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

PACKAGING_ENV = VERSION='$(VERSION)' BUILD='$(BUILD)' WRAP_FILES='$(WRAP_FILES)'

.PHONY: install uninstall deb portable
install: all
install uninstall:
	$(Q)$(PACKAGING_ENV) DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' BINDIR='$(BINDIR)' \
		LIBDIR='$(LIBDIR)' INCLUDEDIR='$(INCLUDEDIR)' DATADIR='$(DATADIR)' \
		UNITDIR='$(UNITDIR)' user/packaging/place-files $@

deb: all
	$(Q)$(PACKAGING_ENV) MAINTAINER='$(MAINTAINER)' user/packaging/build-deb '$(or $(DEB_DIR),$(BUILD))'

# Without CFLAGS, which may ask for what only a C library has.
$(BUILD)/launcher: user/packaging/launcher.c user/base/held_preload.h
	$(call say,CC)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_DIALECT) -Iuser $(WARNINGS) -O1 -ffreestanding -fno-stack-protector -fPIE \
		-nostdlib -static-pie $< -o $@

TEST_FILES += $(BUILD)/launcher

portable: all $(BUILD)/launcher
	$(Q)$(PACKAGING_ENV) MACHINE=$(MACHINE) CC='$(CC)' DYGRAPHS='$(DYGRAPHS)' \
		user/packaging/build-portable '$(or $(PORTABLE_DIR),$(BUILD))'
