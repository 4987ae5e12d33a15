SIMULATOR := $(BUILD)/tests/bench/fleet-simulator
TEST_NEEDS += $(SIMULATOR)
BENCH_NEEDS += $(SIMULATOR)

$(SIMULATOR): $(call objects,$(call sources,tests/bench/simulator)) $(COLLECTOR_ARCHIVES)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(COLLECTOR_LDLIBS)

LARGE_HOST := $(BUILD)/tests/bench/large-host
BENCH_NEEDS += $(LARGE_HOST)

$(LARGE_HOST): $(call objects,tests/bench/large_host.c tests/unit/agent/kernel_records.c) \
		$(AGENT_ARCHIVES)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(call wraps,tests/bench/large_host.c) $(AGENT_LDLIBS)
