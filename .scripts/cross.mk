# `$(MAKE) $(FOR_ARM64) BUILD=DIR GOAL` builds for arm64, once $(ARM64_NEEDS) are made.
ARM64_ROOT := $(CURDIR)/build/guest/sysroot
ARM64_LIBRARIES := $(ARM64_ROOT)/usr/lib/aarch64-linux-gnu
ARM64_NEEDS := build/guest/sysroot/vmlinuz $(SCHEMA_HEADERS) $(BPF_OBJECTS)
ARM64_PKG_CONFIG := env PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
	PKG_CONFIG_LIBDIR=$(ARM64_LIBRARIES)/pkgconfig:$(ARM64_ROOT)/usr/share/pkgconfig pkg-config

# Without -B the compiler would link its own copy of the C library, which gets no security updates.
FOR_ARM64 := SANITIZE= SYSROOT=$(ARM64_ROOT) CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)' \
	AR=aarch64-linux-gnu-ar PKG_CONFIG='$(ARM64_PKG_CONFIG)' LDFLAGS='$(LDFLAGS) \
	-B$(ARM64_LIBRARIES) -Wl,-rpath-link,$(ARM64_LIBRARIES):$(ARM64_ROOT)/lib/aarch64-linux-gnu'

build/guest/sysroot/vmlinuz: .scripts/packages .scripts/make-sysroot
	@.scripts/make-sysroot $(@D)
