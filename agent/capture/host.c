#include "agent/capture/host.h"

#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "agent/files/reader.h"
#include "agent/perf/sysfs.h"
#include "tally/base/version.h"

enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, STAT_FIELDS };

/* The first line of /proc/stat sums all CPUs, in ticks. All is 0 if it cannot be read. */
struct host_totals host_cpu_times(void)
{
	g_autofree char *text = NULL;
	uint64_t ns[STAT_FIELDS];

	if (!g_file_get_contents("/proc/stat", &text, NULL, NULL) ||
	    !g_str_has_prefix(text, "cpu "))
		return (struct host_totals){ 0 };

	char *at = text + strlen("cpu ");
	const char *switches = strstr(text, "\nctxt ");

	for (int field = 0; field < STAT_FIELDS; field++)
		ns[field] = g_ascii_strtoull(at, &at, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK));
	return (struct host_totals){
		.busy_ns = ns[USER] + ns[NICE] + ns[SYSTEM] + ns[IRQ] + ns[SOFTIRQ],
		.idle_ns = ns[IDLE] + ns[IOWAIT],
		.steal_ns = ns[STEAL],
		.irq_ns = ns[IRQ] + ns[SOFTIRQ],
		.context_switches =
			switches ? g_ascii_strtoull(switches + strlen("\nctxt "), NULL, 10) : 0,
	};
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
	struct host_totals totals = host_cpu_times();

	totals.agent_cpu_ns = host_agent_cpu_ns();
	return totals;
}

/* The kernel's totals can fall, as when a CPU goes offline. */
static uint64_t gain(uint64_t before, uint64_t now)
{
	return now - MIN(before, now);
}

Tally__HostState host_state_since(struct host_totals *totals)
{
	struct host_totals now = host_totals_now();
	Tally__HostState state = TALLY__HOST_STATE__INIT;

	state.cpus = sysconf(_SC_NPROCESSORS_ONLN);
	state.busy_ns = gain(totals->busy_ns, now.busy_ns);
	state.idle_ns = gain(totals->idle_ns, now.idle_ns);
	state.steal_ns = gain(totals->steal_ns, now.steal_ns);
	state.irq_ns = gain(totals->irq_ns, now.irq_ns);
	state.context_switches = gain(totals->context_switches, now.context_switches);
	state.agent_cpu_ns = now.agent_cpu_ns - totals->agent_cpu_ns;
	state.agent_rss_bytes = host_agent_rss_bytes();
	state.agent_version = tally_bytes(TALLY_VERSION);
	state.kernel = tally_bytes(system_names()->release);
	state.arch = tally_bytes(system_names()->machine);
	*totals = now;
	return state;
}
