# The arm64 agent, for an emulated guest whose PMU a stock kernel really multiplexes.
GUEST_SYSROOT := $(CURDIR)/build/guest/sysroot
GUEST_CC := aarch64-linux-gnu-gcc --sysroot=$(GUEST_SYSROOT)
GUEST_LIBRARY_DIRS := $(GUEST_SYSROOT)/usr/lib/aarch64-linux-gnu:$(GUEST_SYSROOT)/lib/aarch64-linux-gnu
GUEST_PKG_CONFIG := env PKG_CONFIG_SYSROOT_DIR=$(GUEST_SYSROOT) \
	PKG_CONFIG_LIBDIR=$(GUEST_SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(GUEST_SYSROOT)/usr/share/pkgconfig \
	pkg-config

build/guest/sysroot/vmlinuz: .scripts/packages
	@tests/guest/make-sysroot $(@D)

.PHONY: guest
guest: build/guest/sysroot/vmlinuz $(SCHEMA_HEADERS) $(BPF_OBJECTS)
	@$(MAKE) BUILD=build/guest SANITIZE= CC='$(GUEST_CC)' AR=aarch64-linux-gnu-ar \
		PKG_CONFIG='$(GUEST_PKG_CONFIG)' CFLAGS='-O1 -g1' \
		LDFLAGS='-Wl,-rpath-link,$(GUEST_LIBRARY_DIRS)' build/guest/tally-agent

TEST_NEEDS += guest
