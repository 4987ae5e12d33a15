SIMULATOR := $(BUILD)/tests/bench/fleet-simulator
TEST_NEEDS += $(SIMULATOR)
BENCH_NEEDS += $(SIMULATOR)

$(SIMULATOR): $(call objects,$(call sources,tests/bench/simulator)) $(COLLECTOR_ARCHIVES)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(COLLECTOR_LDLIBS)
