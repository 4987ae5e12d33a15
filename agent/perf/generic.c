#include "agent/perf/generic.h"

#include "tally/wire/event.h"

#define HARDWARE(name) ORIGIN_PERF, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define BASED_ON(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define SOFTWARE(name) ORIGIN_PERF, BASED_ON(name)
#define ACCOUNT(what) ORIGIN_CGROUP, BASED_ON(DUMMY), "Each cgroup's " what
#define CACHE(cache, operation, result)                                                            \
	ORIGIN_PERF, PERF_TYPE_HW_CACHE,                                                           \
		PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 |            \
			PERF_COUNT_HW_CACHE_RESULT_##result << 16

/* clang-format off */
#define CACHE_EVENTS(name, cache, what) \
	{ name "-loads", CACHE(cache, READ, ACCESS), "Reads of " what }, \
	{ name "-load-misses", CACHE(cache, READ, MISS), "Reads that missed " what }, \
	{ name "-stores", CACHE(cache, WRITE, ACCESS), "Writes to " what }, \
	{ name "-store-misses", CACHE(cache, WRITE, MISS), "Writes that missed " what }, \
	{ name "-prefetches", CACHE(cache, PREFETCH, ACCESS), "Prefetches into " what }, \
	{ name "-prefetch-misses", CACHE(cache, PREFETCH, MISS), "Prefetches that missed " what }, \
	{ name "-misses", CACHE(cache, READ, MISS) }
/* clang-format on */

static const struct generic events[] = {
	{ "cycles", HARDWARE(CPU_CYCLES), "CPU cycles, at the current frequency" },
	{ "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", HARDWARE(INSTRUCTIONS), "Instructions retired" },
	{ "cache-references", HARDWARE(CACHE_REFERENCES), "Accesses, usually of the last cache" },
	{ "cache-misses", HARDWARE(CACHE_MISSES), "Misses, usually of the last cache" },
	{ "branches", HARDWARE(BRANCH_INSTRUCTIONS), "Branches retired" },
	{ "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", HARDWARE(BRANCH_MISSES), "Branches that were mispredicted" },
	{ "bus-cycles", HARDWARE(BUS_CYCLES), "Cycles of the bus" },
	{ "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND), "Cycles with no issue" },
	{ "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND), "Cycles with no retirement" },
	{ "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "ref-cycles", HARDWARE(REF_CPU_CYCLES), "CPU cycles, at a constant frequency" },

	CACHE_EVENTS("L1-dcache", L1D, "the first data cache"),
	CACHE_EVENTS("L1-icache", L1I, "the first instruction cache"),
	CACHE_EVENTS("LLC", LL, "the last cache"),
	CACHE_EVENTS("dTLB", DTLB, "the data TLB"),
	CACHE_EVENTS("iTLB", ITLB, "the instruction TLB"),
	CACHE_EVENTS("branch", BPU, "the branch predictor"),
	CACHE_EVENTS("node", NODE, "the local memory node"),

	{ "cpu-clock", SOFTWARE(CPU_CLOCK), "Nanoseconds, by each CPU's timer" },
	{ "task-clock", SOFTWARE(TASK_CLOCK), "Nanoseconds that a task was on a CPU" },
	{ "page-faults", SOFTWARE(PAGE_FAULTS), "Page faults" },
	{ "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", SOFTWARE(PAGE_FAULTS_MIN), "Page faults that needed no I/O" },
	{ "major-faults", SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that needed I/O" },
	{ "context-switches", SOFTWARE(CONTEXT_SWITCHES), "Switches from one task to another" },
	{ "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", SOFTWARE(CPU_MIGRATIONS), "Moves of a task to another CPU" },
	{ "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "cgroup-switches", SOFTWARE(CGROUP_SWITCHES), "Switches to a task of another cgroup" },
	{ "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS), "Unaligned accesses that were trapped" },
	{ "emulation-faults", SOFTWARE(EMULATION_FAULTS), "Instructions that the kernel emulated" },
	{ "dummy", SOFTWARE(DUMMY), "Nothing" },

	{ EVENT_DURATION, ORIGIN_DURATION, BASED_ON(DUMMY), "Nanoseconds that pass" },
	{ "wall-clock", ORIGIN_WALL_CLOCK, BASED_ON(CPU_CLOCK),
	  "Each thread's nanoseconds, running or waiting; sampled" },
	{ TALLY_CGROUP_CPU, ACCOUNT("nanoseconds on a CPU") },
	{ TALLY_CGROUP_THROTTLED, ACCOUNT("nanoseconds held back by its CPU quota") },
	{ "cgroup-cpu-pressure", ACCOUNT("nanoseconds stalled for a CPU") },
	{ "cgroup-io-pressure", ACCOUNT("nanoseconds stalled for I/O") },
	{ "cgroup-memory-pressure", ACCOUNT("nanoseconds stalled for memory") },
	{ "cgroup-memory", ACCOUNT("working set, in bytes") },
	{ NULL },
};

const struct generic *generic_events(void)
{
	return events;
}

const struct generic *generic_find(const char *name)
{
	for (const struct generic *event = events; event->name; event++)
		if (!g_ascii_strcasecmp(event->name, name))
			return event;
	return NULL;
}

const char *generic_name(uint32_t type, uint64_t config)
{
	if (event_is_generic(type))
		config &= PERF_HW_EVENT_MASK;
	for (const struct generic *event = events; event->name; event++)
		if (event->type == type && event->config == config)
			return event->name;
	return NULL;
}
