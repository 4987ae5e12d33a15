# tests/unit/PART/*_test.c and tests/fuzz/PART/*_fuzz.c link against PART: proto, agent or
# collector. Other sources in those folders and in tests/support are helpers for all of them.
UNIT_SOURCES := $(wildcard tests/unit/*/*_test.c)
FUZZ_SOURCES := $(wildcard tests/fuzz/*/*_fuzz.c)
HELPER_SOURCES := $(filter-out $(UNIT_SOURCES) $(FUZZ_SOURCES),\
	$(wildcard tests/unit/*/*.c tests/fuzz/*/*.c tests/support/*.c))
UNIT_TESTS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
FUZZ_TARGETS := $(FUZZ_SOURCES:%.c=$(BUILD)/%)
FUZZ_SECONDS ?= 60

# A test that defines __wrap_NAME gets the linker's --wrap=NAME.
wraps = $(shell grep -oh '__wrap_[A-Za-z0-9_]*' $(1) | sort -u | sed 's/__wrap_/-Wl,--wrap=/')

$(BUILD)/libhelpers.a: $(call objects,$(HELPER_SOURCES)) $(sort $(dir $(HELPER_SOURCES)))

define test_rule
$(BUILD)/tests/$(1)/$(2)/%: $(BUILD)/obj/tests/$(1)/$(2)/%.o $(BUILD)/libhelpers.a $(3)
	@mkdir -p $$(@D)
	@$$(LINK) $(5) -o $$@ $$^ $$(call wraps,tests/$(1)/$(2)/$$*.c) $(4) -lcmocka
endef
test_rules = $(eval $(call test_rule,unit,$(1),$(2),$(3))) \
	$(eval $(call test_rule,fuzz,$(1),$(2),$(3),-fsanitize=fuzzer))
$(call test_rules,proto,$(BUILD)/libproto.a,$(COLLECTOR_LDLIBS))
$(call test_rules,agent,$(AGENT_ARCHIVES),$(AGENT_LDLIBS))
$(call test_rules,collector,$(COLLECTOR_ARCHIVES),$(COLLECTOR_LDLIBS))

$(GENERATED)/%_pb2.py: proto/schema/%.proto
	@mkdir -p $(@D)
	@protoc -Iproto/schema --python_out=$(@D) $<

PYTHON_SCHEMAS := $(SCHEMAS:proto/schema/%.proto=$(GENERATED)/%_pb2.py)
RUN_TESTS := $(PYTHON) -B tests/run.py --build $(BUILD) \
	$(if $(STRICT),--expected-skips tests/expected-skips.txt)

.PHONY: schemas check test test-slow test-long test-sanitized run-sanitized test-unit fuzz run-fuzzers
schemas: $(PYTHON_SCHEMAS)

# The end-to-end tests that are quick and cover the most.
CHECK_FILES := $(addprefix tests/e2e/,test_layout.py test_spine.py test_openapi.py \
	agent/test_recording_format.py collector/test_queries.py collector/test_http.py)

check: all $(UNIT_TESTS) $(PYTHON_SCHEMAS) ## Run the C tests and the main path, before a commit
	@$(RUN_TESTS) $(UNIT_TESTS) --e2e $(CHECK_FILES)

# The guests take longest, so they start first, and do not run on alone at the end.
E2E_FOLDERS := tests/e2e/guest tests/e2e tests/calibration

test test-slow test-long: all $(UNIT_TESTS) $(PYTHON_SCHEMAS) $(TEST_NEEDS)

test: ## Run every test but the slow and the long ones
	@$(RUN_TESTS) --marks 'not slow and not long' $(UNIT_TESTS) --e2e $(E2E_FOLDERS)

# A C test has a longer form if it reads TALLY_TEST_LONG.
LONGER_UNIT_TESTS = $(patsubst %.c,$(BUILD)/%,$(shell grep -l TALLY_TEST_LONG $(UNIT_SOURCES)))

test-slow: ## Run the slower variants of those tests, as CI does too
	@TALLY_TEST_LONG=1 $(RUN_TESTS) --marks 'slow and not long' $(LONGER_UNIT_TESTS) --e2e $(E2E_FOLDERS)

test-long: ## Run the tests that are too long for CI, before a release
	@$(RUN_TESTS) --marks long --e2e $(E2E_FOLDERS)

# From the kernel to an answer, through every thread of both programs.
SANITIZED_FILES := $(addprefix tests/e2e/,test_spine.py agent/test_delivery.py \
	collector/test_queries.py collector/test_fleet_captures.py)

test-sanitized: ## Run the main end-to-end path under ASan with UBSan, then under TSan
	@$(MAKE) SANITIZE=1 run-sanitized; status=$$?; \
		$(MAKE) SANITIZE=thread run-sanitized && exit $$status

run-sanitized: all $(PYTHON_SCHEMAS)
	@$(RUN_TESTS) --e2e $(SANITIZED_FILES)

test-unit: $(UNIT_TESTS) ## Run the C tests alone; add SANITIZE=1 for ASan and UBSan
	@$(RUN_TESTS) $(UNIT_TESTS)

fuzz: ## Run each fuzz target for FUZZ_SECONDS
	@$(MAKE) FUZZ=1 run-fuzzers

run-fuzzers: $(FUZZ_TARGETS) $(PYTHON_SCHEMAS)
	@$(RUN_TESTS) --fuzz-seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)

.PHONY: bench
bench: all $(PYTHON_SCHEMAS) $(BENCH_NEEDS) ## Measure against peers; BENCH='agent --repeats 1' narrows it
	@$(PYTHON) -B tests/bench/run.py $(BENCH)
