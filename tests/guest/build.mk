# The arm64 agent, for an emulated guest whose PMU a stock kernel really multiplexes.
.PHONY: guest
guest: $(ARM64_NEEDS)
	@$(MAKE) $(FOR_ARM64) BUILD=build/guest CFLAGS='-O1 -g1' build/guest/tally-agent \
		build/guest/static/tally-agent

TEST_NEEDS += guest
