C_FILES := $(shell find agent collector include proto tests -name node_modules -prune -o \
	\( -name '*.[ch]' -o -name '*.cc' \) -print)
TIDY_STAMPS := $(patsubst %.c,build/tidy/%.ok,$(filter-out %.bpf.c,$(filter %.c,$(C_FILES))))

# Debian 12 has no ruff. One on PATH is used, or else conda-forge's.
RUFF := $(or $(shell command -v ruff),build/tools/ruff/bin/ruff)
build/tools/ruff/bin/ruff:
	@command -v micromamba >/dev/null || { echo "put ruff or micromamba on PATH" >&2; exit 1; }
	@echo "Installing ruff into $(@D)"
	@micromamba create --quiet --yes --prefix $(CURDIR)/build/tools/ruff -c conda-forge 'ruff=0.16'

# RHEL 9 has GLib 2.68, so whatever came later is an error.
build/tidy/%.ok: SOURCE_FLAGS += -DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68 \
	-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68

# A workload's functions are global so that they keep their names and frames, and have no header.
build/tidy/tests/workloads/%.ok: SOURCE_FLAGS += -Wno-missing-prototypes

build/tidy/%.ok: %.c .clang-tidy | $(SCHEMA_HEADERS)
	@mkdir -p $(@D)
	@echo "  TIDY  $<"
	@clang-tidy --quiet $< -- $(SOURCE_FLAGS) -Werror >$@.log 2>&1 || { cat $@.log; exit 1; }
	@$(CC) $(SOURCE_FLAGS) -Werror -fsyntax-only -MMD -MP -MT $@ -MF $(@:.ok=.d) $<
	@touch $@
-include $(wildcard $(TIDY_STAMPS:.ok=.d))

.PHONY: lint format
lint: $(RUFF) $(LINT_NEEDS) $(TIDY_STAMPS) ## Run the linters and the type checker
	@clang-format --dry-run --Werror $(C_FILES)
	@$(RUFF) check --quiet tests
	@$(RUFF) format --quiet --diff tests

format: $(RUFF) $(FORMAT_NEEDS) ## Format every source file
	@clang-format -i $(C_FILES)
	@$(RUFF) check --quiet --select I --fix tests
	@$(RUFF) format --quiet tests
