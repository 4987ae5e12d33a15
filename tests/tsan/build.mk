# Under TSan, every program is linked with the wrappers that show it the order that it cannot see.
ifeq ($(SANITIZE),thread)
TSAN_SOURCES := $(wildcard tests/tsan/*.c)
$(BUILD)/libproto.a: $(call objects,$(TSAN_SOURCES))
TSAN_WRAPPED := $(shell awk -F ", " '/^WRAPPER/ { print $$2 }' $(TSAN_SOURCES))
LINK += $(foreach name,$(TSAN_WRAPPED),-Xlinker --wrap=$(name))
endif
