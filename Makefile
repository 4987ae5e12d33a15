# Everything is built into $(BUILD). `make help` lists the targets.
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
# Set under -n, -q and -t, which run no recipes. Shell completion calls make that way too.
DRY_RUN := $(strip $(foreach flag,n q t,$(findstring $(flag),$(firstword -$(MAKEFLAGS)))))
MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif

# SANITIZE=1 builds with ASan and UBSan, SANITIZE=thread with TSan, and FUZZ=1 for libFuzzer. Each has
# its own folder. STRICT=1, which CI sets, turns warnings and unexpected skips into failures.
ifdef FUZZ
BUILD ?= build/fuzz
CC := clang
INSTRUMENT := -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
else ifeq ($(SANITIZE),thread)
BUILD ?= build/tsan
# When it optimizes, GCC reads neighbouring flags in one load, which TSan takes for a race.
INSTRUMENT := -O0 -U_FORTIFY_SOURCE -fsanitize=thread
else ifdef SANITIZE
BUILD ?= build/sanitize
INSTRUMENT := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif
BUILD ?= build
GENERATED := build/generated
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
CLANG ?= clang
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3

# Goals that install what they need first, from the lists in .scripts/packages.
needs = $(if $(filter $(2),$(or $(MAKECMDGOALS),all)),$(1))
TEST_GOALS := check test test-slow test-long test-sanitized
PACKAGE_SETS := $(call needs,agent,agent install-agent) \
	$(call needs,agent static dist install,dist dist-x86_64 dist-aarch64 image-files $(TEST_GOALS)) \
	$(call needs,agent collector,all run install install-collector deb image-files lint format bench fuzz) \
	$(call needs,agent collector test,$(TEST_GOALS) test-unit) \
	$(call needs,test,lint bench fuzz) $(call needs,lint,lint format) \
	$(call needs,bench,bench) $(call needs,long,test-long) \
	$(call needs,deb,deb image-files $(TEST_GOALS)) \
	$(call needs,install,install install-agent install-collector deb $(TEST_GOALS))
ifneq ($(if $(DRY_RUN)$(filter no,$(TALLY_INSTALL)),,$(strip $(PACKAGE_SETS))),)
ifneq ($(shell .scripts/install-packages $(PACKAGE_SETS) >&2 && echo done),done)
$(error packages are missing)
endif
endif

PROTO_LIBRARIES := glib-2.0 jansson libprotobuf-c libzstd zlib libxxhash libmicrohttpd libcurl gnutls
AGENT_LIBRARIES := $(PROTO_LIBRARIES) libelf libdw liblzma libbpf
COLLECTOR_LIBRARIES := $(AGENT_LIBRARIES) sqlite3
AGENT_LDLIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --silence-errors --libs $(AGENT_LIBRARIES)) \
	-lpfm -liberty -lm -pthread
COLLECTOR_LDLIBS := -Wl,--as-needed \
	$(shell $(PKG_CONFIG) --silence-errors --libs $(COLLECTOR_LIBRARIES)) -liberty -lm -pthread
SYSTEM_INCLUDES := $(patsubst -I%,-isystem %,\
	$(shell $(PKG_CONFIG) --silence-errors --cflags $(AGENT_LIBRARIES))) \
	-idirafter $(SYSROOT)/usr/include/libiberty
SOURCE_FLAGS = -std=gnu11 -D_GNU_SOURCE -I. -Iinclude -I$(GENERATED) $(SYSTEM_INCLUDES) \
	-Wall -Wextra -Wshadow -Wmissing-prototypes -Wno-unused-parameter \
	-Wno-missing-field-initializers
COMPILE = $(CC) $(SOURCE_FLAGS) $(if $(STRICT),-Werror) $(CPPFLAGS) $(CFLAGS) $(INSTRUMENT) -MMD -MP
LINK = $(CC) $(CFLAGS) $(INSTRUMENT) $(LDFLAGS)

sources = $(sort $(shell find $(1) -name node_modules -prune -o -name '*.c' ! -name '*.bpf.c' -print))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
SCHEMAS := $(wildcard proto/schema/*.proto)
SCHEMA_HEADERS := $(SCHEMAS:proto/schema/%.proto=$(GENERATED)/%.pb-c.h)
PROTO_OBJECTS := $(call objects,$(call sources,proto) $(SCHEMA_HEADERS:.h=.c))
AGENT_OBJECTS := $(call objects,$(filter-out %/main.c agent/dist/%,$(call sources,agent)))
COLLECTOR_OBJECTS := $(call objects,$(filter-out %/main.c,$(call sources,collector)))
AGENT_ARCHIVES := $(BUILD)/libagent.a $(BUILD)/libproto.a
COLLECTOR_ARCHIVES := $(BUILD)/libcollector.a $(BUILD)/libproto.a

.PHONY: all agent run clean help
all: $(BUILD)/tally-agent $(BUILD)/tally-collector ## Build both programs
agent: $(BUILD)/tally-agent ## Build the agent alone, which needs no Node

run: all ## Profile this host into a live flame graph, until Ctrl-C
	@exec .scripts/demo $(BUILD)

clean: ## Remove all that was built
	rm -rf build

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 16

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: proto/schema/%.proto
	@mkdir -p $(@D)
	@protoc -Iproto/schema --c_out=$(@D) $<

# Generated headers must exist before the first compile. After it, -MMD knows who includes them.
$(BUILD)/obj/%.o: %.c Makefile | $(SCHEMA_HEADERS)
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(COMPILE) -c -o $@ $<

# The BPF programs are the same for every architecture. libbpf needs the types that -g gives.
BPF_OBJECTS := $(GENERATED)/stacks/runtimes.bpf.o $(GENERATED)/wallclock/look.bpf.o
$(GENERATED)/%.bpf.o: agent/%.bpf.c Makefile
	@mkdir -p $(@D)
	@echo "  BPF   $<"
	@$(CLANG) -target bpf -mcpu=v2 -O2 -g -fdebug-compilation-dir=. -ffreestanding -I. \
		-idirafter /usr/include/$(shell uname -m)-linux-gnu -Wall -Wno-gnu \
		$(if $(STRICT),-Werror) -MMD -MP -c -o $@ $<
-include $(BPF_OBJECTS:.o=.d)

$(call objects,agent/stacks/runtimes.c agent/wallclock/iterator.c): $(BPF_OBJECTS)
$(call objects,proto/http/openapi.c): proto/http/openapi.json
$(call objects,agent/control/routes.c): agent/control/openapi.json
$(call objects,collector/api/v1/api.c): collector/api/v1/openapi.json

# An archive depends on its folders too, since only their times show that a source was removed.
# The dashboard's is left out, since npm changes it while the programs are being linked.
folders = $(filter-out collector/web/,$(sort $(dir $(call sources,$(1)))))
$(BUILD)/libproto.a: $(PROTO_OBJECTS) $(call folders,proto)
$(BUILD)/libagent.a: $(AGENT_OBJECTS) $(call folders,agent)
$(BUILD)/libcollector.a: $(COLLECTOR_OBJECTS) $(call folders,collector)
$(BUILD)/%.a:
	@rm -f $@
	@$(AR) qcs $@ $(filter %.o,$^)

# libcurl is loaded later, and must then find the functions that proto/base/curl.c replaces.
$(BUILD)/tally-agent: $(call objects,agent/main.c agent/dist/dynamic.c) $(AGENT_ARCHIVES)
	@echo "  LINK  $@"
	@$(LINK) '-Wl,--export-dynamic-symbol=libssh2_*' -o $@ $^ $(AGENT_LDLIBS)

$(BUILD)/tally-collector: $(call objects,collector/main.c) $(COLLECTOR_ARCHIVES)
	@echo "  LINK  $@"
	@$(LINK) -o $@ $^ $(COLLECTOR_LDLIBS)

# A part adds what these goals must build first to TEST_NEEDS, BENCH_NEEDS, LINT_NEEDS, FORMAT_NEEDS.
include .scripts/cross.mk $(wildcard collector/*/build.mk tests/*/build.mk)
include tests/build.mk .scripts/install.mk .scripts/dist.mk .scripts/lint.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
