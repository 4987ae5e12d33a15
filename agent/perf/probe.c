#include "agent/perf/probe.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/perf/descriptor.h"
#include "agent/perf/pmu.h"
#include "agent/perf/rights.h"
#include "agent/perf/sysfs.h"
#include "agent/perf/tracefs.h"

static const struct place self = { .pid = 0, .cpu = -1 };

static bool has_own_tasks(struct perf_event_attr *attr)
{
	return descriptor_opens(attr, self);
}

static bool has_kernel_mode(struct perf_event_attr *attr)
{
	attr->exclude_kernel = 0;
	return descriptor_opens(attr, self);
}

static bool has_whole_host(struct perf_event_attr *attr)
{
	return descriptor_opens(attr, (struct place){ .pid = -1, .cpu = sched_getcpu() });
}

/* The first symbols can be per-CPU offsets, which are small but not all zero. */
static bool has_kernel_names(struct perf_event_attr *attr)
{
	g_autofree char *text = sysfs_text("/proc/kallsyms");
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", 0);

	for (char **line = lines; *line; line++)
		if (g_ascii_strtoull(*line, NULL, 16))
			return true;
	return false;
}

static bool has_others_maps(struct perf_event_attr *attr)
{
	return rights_has(CAP_SYS_PTRACE);
}

static bool has_others_files(struct perf_event_attr *attr)
{
	return rights_has(CAP_DAC_READ_SEARCH) || rights_has(CAP_DAC_OVERRIDE);
}

static bool has_deleted_files(struct perf_event_attr *attr)
{
	g_auto(GStrv) mappings = sysfs_list("/proc/self/map_files");
	g_autofree char *path = g_strconcat("/proc/self/map_files/", mappings[0], NULL);
	int fd = mappings[0] ? open(path, O_PATH | O_CLOEXEC) : -1;
	bool opened = fd >= 0;

	descriptor_close(&fd);
	return opened;
}

static bool has_locked_memory(struct perf_event_attr *attr)
{
	struct rlimit limit;

	return rights_has(CAP_IPC_LOCK) ||
	       (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY);
}

static bool has_hardware(struct perf_event_attr *attr)
{
	attr->type = PERF_TYPE_HARDWARE;
	attr->config = PERF_COUNT_HW_CPU_CYCLES;
	return descriptor_opens(attr, self);
}

static bool has_tracepoints(struct perf_event_attr *attr)
{
	g_autofree char *events = tracefs_events(EVENT_SYSFS, NULL);

	return events;
}

static bool has_cgroup_ids(struct perf_event_attr *attr)
{
	attr->cgroup = 1;
	attr->sample_type = PERF_SAMPLE_CGROUP;
	return descriptor_opens(attr, self);
}

static bool has_lost_counts(struct perf_event_attr *attr)
{
	attr->read_format = PERF_FORMAT_LOST;
	return descriptor_opens(attr, self);
}

static bool has_inherited_reads(struct perf_event_attr *attr)
{
	attr->inherit = 1;
	attr->sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
	return descriptor_opens(attr, self);
}

static const struct {
	const char *name;
	bool (*has)(struct perf_event_attr *dummy);
	const char *description, *cost, *remedy;
} probes[PROBES] = {
	[PROBE_OWN_TASKS] = { "own_tasks", has_own_tasks, "Measure this user's own commands",
			      "nothing can be measured",
			      "grant CAP_PERFMON, or set kernel.perf_event_paranoid to 2 or less; "
			      "in a container, let seccomp allow perf_event_open" },
	[PROBE_KERNEL_MODE] = { "kernel_mode", has_kernel_mode, "Count and sample the kernel",
				"events count user mode alone, and stacks have no kernel frames",
				"grant CAP_PERFMON, or set kernel.perf_event_paranoid to 1 or "
				"less" },
	[PROBE_WHOLE_HOST] = { "whole_host", has_whole_host, "Measure CPUs, cgroups and the host",
			       "only this user's commands and processes can be measured",
			       "grant CAP_PERFMON (CAP_SYS_ADMIN before Linux 5.8), or set "
			       "kernel.perf_event_paranoid to 0 or less" },
	[PROBE_KERNEL_NAMES] = { "kernel_names", has_kernel_names, "Read the kernel's symbols",
				 "kernel frames have no names",
				 "grant CAP_SYSLOG, with kernel.kptr_restrict at 1 or less" },
	[PROBE_OTHERS_MAPS] = { "others_maps", has_others_maps,
				"Read the mappings of other users' processes",
				"their user frames may have no names and no callers",
				"grant CAP_SYS_PTRACE" },
	[PROBE_OTHERS_FILES] = { "others_files", has_others_files,
				 "Read programs that are private to other users",
				 "frames in those programs have no names and no callers",
				 "grant CAP_DAC_READ_SEARCH" },
	[PROBE_DELETED_FILES] = { "deleted_files", has_deleted_files,
				  "Read libraries that were deleted or replaced while in use",
				  "frames in those libraries have no names and no callers",
				  "grant CAP_CHECKPOINT_RESTORE (CAP_SYS_ADMIN before Linux 5.9)" },
	[PROBE_LOCKED_MEMORY] = { "locked_memory", has_locked_memory, "Lock rings of any size",
				  "rings may be smaller, so that bursts of samples are lost sooner",
				  "grant CAP_IPC_LOCK, or raise `ulimit -l`" },
	[PROBE_HARDWARE] = { "hardware_counters", has_hardware,
			     "Count cycles, instructions, and cache and branch misses",
			     "hardware events are not_supported, and there is no IPC",
			     "in a virtual machine, turn on its virtual PMU" },
	[PROBE_TRACEPOINTS] = { "tracepoints", has_tracepoints, "Look up tracepoints in tracefs",
				"events such as sched:sched_switch cannot be named",
				"mount -t tracefs nodev /sys/kernel/tracing, and let this user "
				"read it" },
	[PROBE_CGROUP_IDS] = { "cgroup_ids", has_cgroup_ids, "Each sample carries its cgroup",
			       "very brief processes may have no cgroup labels",
			       "use Linux 5.7 or later" },
	[PROBE_LOST_COUNTS] = { "lost_counts", has_lost_counts,
				"Each event counts its lost samples",
				"samples lost at the very end of a capture show as unexplained",
				"use Linux 6.0 or later" },
	[PROBE_INHERITED_READS] = { "inherited_reads", has_inherited_reads,
				    "Group reads (:S) follow new threads and children",
				    "with :S, only the threads that exist at the start are "
				    "measured",
				    "use Linux 6.12 or later, or measure CPUs or a cgroup" },
};

bool probe_has(enum probe probe)
{
	struct perf_event_attr dummy = descriptor_dummy();

	return probes[probe].has(&dummy);
}

unsigned probe_all(void)
{
	unsigned found = 0;

	for (enum probe probe = 0; probe < PROBES; probe++)
		found |= (unsigned)probe_has(probe) << probe;
	return found;
}

/* Debian and Ubuntu add levels above 2, at which CAP_PERFMON counts for nothing. */
static bool is_for_admins_only(void)
{
	int64_t level = 0;

	return probe_sysctl("perf_event_paranoid", &level) && level > 2 &&
	       !rights_has(CAP_SYS_ADMIN) && !probe_has(PROBE_OWN_TASKS);
}

const char *probe_remedy(enum probe probe)
{
	if (probe <= PROBE_WHOLE_HOST && is_for_admins_only())
		return "grant CAP_SYS_ADMIN or run as root; or set kernel.perf_event_paranoid to "
		       "2, at which any user may measure their own commands, and CAP_PERFMON the "
		       "whole host";
	return probes[probe].remedy;
}

bool probe_sysctl(const char *name, int64_t *value)
{
	return sysfs_number(value, "/proc/sys/kernel/%s", name);
}

static json_t *feature_json(enum probe probe)
{
	bool available = probe_has(probe);

	return json_pack("{ss sb ss ss? ss?}", "name", probes[probe].name, "available", available,
			 "description", probes[probe].description, "cost",
			 available ? NULL : probes[probe].cost, "remedy",
			 available ? NULL : probe_remedy(probe));
}

json_t *probe_json(void)
{
	static const char *const sysctls[] = { "perf_event_paranoid", "perf_event_max_sample_rate",
					       "perf_event_mlock_kb" };
	json_t *out = json_object(), *pmus = json_array(), *features = json_array();
	g_auto(GStrv) names = pmu_names(EVENT_SYSFS);
	struct utsname system;
	int64_t value;

	json_object_set_new(out, "kernel", tally_json_text(uname(&system) ? NULL : system.release));
	for (size_t i = 0; i < G_N_ELEMENTS(sysctls); i++)
		json_object_set_new(out, sysctls[i],
				    probe_sysctl(sysctls[i], &value) ? json_integer(value)
								     : json_null());
	for (char **name = names; *name; name++)
		json_array_append_new(pmus, tally_json_text(*name));
	for (enum probe probe = 0; probe < PROBES; probe++)
		json_array_append_new(features, feature_json(probe));
	json_object_set_new(out, "pmus", pmus);
	json_object_set_new(out, "features", features);
	return out;
}
