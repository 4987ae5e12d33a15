#include "agent/capture/host.h"

#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "agent/files/reader.h"
#include "agent/perf/sysfs.h"
#include "tally/base/version.h"

enum { STAT_USER, STAT_NICE, STAT_SYSTEM, STAT_IDLE, STAT_IOWAIT, STAT_IRQ, STAT_SOFTIRQ };

/* The first line of /proc/stat sums all CPUs, in ticks. */
static uint64_t read_busy_ns(void)
{
	g_autofree char *text = sysfs_text("/proc/stat");
	uint64_t ticks = 0;

	if (!text || !g_str_has_prefix(text, "cpu "))
		return 0;

	char *at = text + strlen("cpu ");

	for (int field = STAT_USER; field <= STAT_SOFTIRQ; field++) {
		uint64_t value = g_ascii_strtoull(at, &at, 10);

		if (field != STAT_IDLE && field != STAT_IOWAIT)
			ticks += value;
	}
	return ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

uint64_t host_agent_cpu_ns(void)
{
	struct timespec spent;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &spent);
	return spent.tv_sec * NS_PER_S + spent.tv_nsec + reader_totals().cpu_ns;
}

uint64_t host_agent_rss_bytes(void)
{
	g_autofree char *text = sysfs_text("/proc/self/statm");
	const char *second = text ? strchr(text, ' ') : NULL;

	return second ? g_ascii_strtoull(second, NULL, 10) * getpagesize() : 0;
}

static const struct utsname *system_names(void)
{
	static struct utsname names;
	static gsize known;

	if (g_once_init_enter(&known)) {
		uname(&names);
		g_once_init_leave(&known, true);
	}
	return &names;
}

struct host_totals host_totals_now(void)
{
	return (struct host_totals){ read_busy_ns(), host_agent_cpu_ns() };
}

Tally__HostState host_state_since(struct host_totals *totals)
{
	struct host_totals now = host_totals_now();
	Tally__HostState state = TALLY__HOST_STATE__INIT;

	state.cpus = sysconf(_SC_NPROCESSORS_ONLN);
	state.busy_ns = now.busy_ns > totals->busy_ns ? now.busy_ns - totals->busy_ns : 0;
	state.agent_cpu_ns = now.agent_cpu_ns - totals->agent_cpu_ns;
	state.agent_rss_bytes = host_agent_rss_bytes();
	state.agent_version = tally_bytes(TALLY_VERSION);
	state.kernel = tally_bytes(system_names()->release);
	state.arch = tally_bytes(system_names()->machine);
	*totals = now;
	return state;
}
