/* What the host and the agent have spent, for each batch's HostState. */
#pragma once

#include "tally/wire/batch.h"

/* Totals at one moment. */
struct host_totals {
	uint64_t busy_ns, idle_ns, steal_ns, irq_ns, context_switches, agent_cpu_ns;
};

uint64_t host_agent_cpu_ns(void);
uint64_t host_agent_rss_bytes(void);

/* Without the agent's own time, which takes longer to read. */
struct host_totals host_cpu_times(void);
struct host_totals host_totals_now(void);
/* The state over the time since `*totals`, which moves on to now. Its text is static. */
Tally__HostState host_state_since(struct host_totals *totals);
