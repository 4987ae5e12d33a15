/*
 * What this kernel can do, and what this process may. Features are found by opening events, since
 * vendors backport them. Any thread.
 */
#pragma once

#include "tally/base/json.h"

enum probe {
	PROBE_OWN_TASKS,       /* perf_event_open works at all */
	PROBE_KERNEL_MODE,     /* permission to count and sample the kernel */
	PROBE_WHOLE_HOST,      /* permission for -a, -C and -G */
	PROBE_KERNEL_NAMES,    /* addresses in kallsyms */
	PROBE_OTHERS_MAPS,     /* CAP_SYS_PTRACE */
	PROBE_OTHERS_FILES,    /* CAP_DAC_READ_SEARCH */
	PROBE_DELETED_FILES,   /* /proc/PID/map_files */
	PROBE_LOCKED_MEMORY,   /* CAP_IPC_LOCK, or no limit */
	PROBE_HARDWARE,	       /* a PMU that counts cycles */
	PROBE_TRACEPOINTS,     /* a tracefs that can be read */
	PROBE_CGROUP_IDS,      /* Linux 5.7 */
	PROBE_LOST_COUNTS,     /* Linux 6.0 */
	PROBE_INHERITED_READS, /* Linux 6.12 */
	PROBES
};

/* Probed at each call, which takes some microseconds. */
bool probe_has(enum probe probe);
/* A bit for each probe that succeeds. */
unsigned probe_all(void);
/* How to get it. */
const char *probe_remedy(enum probe probe);

/* /proc/sys/kernel/NAME, such as "perf_event_paranoid" or "nmi_watchdog". False if unreadable. */
bool probe_sysctl(const char *name, int64_t *value);

/*
 * {"kernel", "perf_event_paranoid", "perf_event_max_sample_rate", "perf_event_mlock_kb",
 *  "pmus": [NAME], "features": [{"name", "available", "description", "cost", "remedy"}]}.
 * `cost` says what is lost without the feature. It and `remedy` are null where it is available.
 */
json_t *probe_json(void);
