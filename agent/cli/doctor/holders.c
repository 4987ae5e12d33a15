/* Other users of counters, who leave fewer for Tally: the NMI watchdog, and processes. */
#include <unistd.h>

#include "agent/cli/doctor/checkup.h"
#include "agent/files/proc.h"
#include "agent/perf/probe.h"

#define MAX_NAMED 20

static void check_watchdog(struct checkup *checkup)
{
	int64_t on;

	if (!probe_sysctl("nmi_watchdog", &on))
		checkup_add(checkup, "nmi_watchdog", CHECK_OK, NULL,
			    "this kernel has no NMI watchdog");
	else if (!on || !probe_has(PROBE_HARDWARE))
		checkup_add(checkup, "nmi_watchdog", CHECK_OK, NULL,
			    "the NMI watchdog holds no counter");
	else
		checkup_add(checkup, "nmi_watchdog", CHECK_LIMITED,
			    "to free it while measuring: sysctl kernel.nmi_watchdog=0",
			    "the NMI watchdog holds one counter on each CPU");
}

/* -1 if the process's descriptors cannot be read. */
static int count_events(const char *pid)
{
	g_autofree char *path = g_build_filename("/proc", pid, "fd", NULL);
	g_autoptr(GError) error = NULL;
	g_autoptr(GDir) dir = g_dir_open(path, 0, &error);
	int count = 0;

	if (!dir)
		return error->code == G_FILE_ERROR_NOENT ? 0 : -1;
	for (const char *fd; (fd = g_dir_read_name(dir));) {
		g_autofree char *link = g_build_filename(path, fd, NULL);
		g_autofree char *target = g_file_read_link(link, NULL);

		count += g_strcmp0(target, "anon_inode:[perf_event]") == 0;
	}
	return count;
}

static void name_holder(struct checkup *checkup, const char *pid, int count)
{
	char comm[64];

	proc_read_name((pid_t)g_ascii_strtoll(pid, NULL, 10), comm, sizeof(comm));
	checkup_add(checkup, "process", CHECK_LIMITED, NULL, "%s (pid %s) has %d event%s open",
		    *comm ? g_strchomp(comm) : "?", pid, count, count == 1 ? "" : "s");
}

void holders_check(struct checkup *checkup)
{
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
	unsigned holders = 0, unreadable = 0;
	unsigned most_named = checkup->verifies ? 0 : MAX_NAMED;

	check_watchdog(checkup);
	for (const char *pid; proc && (pid = g_dir_read_name(proc));) {
		int count = g_ascii_isdigit(*pid) ? count_events(pid) : 0;

		unreadable += count < 0;
		if (count > 0 && holders++ < most_named)
			name_holder(checkup, pid, count);
	}
	if (holders > most_named)
		checkup_add(checkup, "processes", CHECK_LIMITED, NULL, "%u%s %s events open",
			    holders - most_named, most_named ? " more" : "",
			    holders - most_named == 1 ? "has" : "have");
	if (!proc || unreadable)
		checkup_add(checkup, "processes", CHECK_SKIPPED, "run as root to see them all",
			    "%u could not be looked into", unreadable);
	else if (!holders)
		checkup_add(checkup, "processes", CHECK_OK, NULL, "no other has an event open");
}
