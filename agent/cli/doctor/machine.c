/* What a report of a bug must say of the machine. Nothing here names the host or its users. */
#include <sys/utsname.h>

#include "agent/cli/doctor/checkup.h"
#include "agent/perf/pmu.h"
#include "agent/perf/sysfs.h"
#include "tally/base/version.h"

/* Of x86, then of arm64. Other lines may have a serial number. */
static const char *const cpu_keys[] = { "vendor_id",	   "cpu family",  "model",
					"model name",	   "stepping",	  "microcode",
					"CPU implementer", "CPU variant", "CPU part",
					"CPU revision",	   NULL };

/* Adds each different kind of processor once. */
static void check_cpus(struct checkup *checkup)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree char *text = NULL;

	g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL);

	g_auto(GStrv) processors = g_strsplit(text ?: "", "\n\n", -1);

	for (char **processor = processors; *processor; processor++) {
		g_auto(GStrv) lines = g_strsplit(*processor, "\n", -1);
		g_autoptr(GString) kind = g_string_new(NULL);

		for (char **line = lines; *line; line++) {
			g_auto(GStrv) pair = g_strsplit(*line, ":", 2);

			if (pair[0] && pair[1] && g_strv_contains(cpu_keys, g_strstrip(pair[0])))
				g_string_append_printf(kind, "%s%s %s", kind->len ? ", " : "",
						       pair[0], g_strstrip(pair[1]));
		}
		if (strstr(*processor, " hypervisor"))
			g_string_append(kind, ", in a virtual machine");
		if (kind->len && g_hash_table_add(seen, g_strdup(kind->str)))
			checkup_add(checkup, "cpu", CHECK_OK, NULL, "%s", kind->str);
	}
	if (!g_hash_table_size(seen))
		checkup_add(checkup, "cpu", CHECK_SKIPPED, NULL, "/proc/cpuinfo does not say");
}

/* The PMUs of cores, with what their drivers say that they can do. */
static void check_pmus(struct checkup *checkup)
{
	g_auto(GStrv) names = pmu_names(EVENT_SYSFS);

	for (char **name = names; *name; name++) {
		g_autoptr(Pmu) pmu = pmu_open(EVENT_SYSFS, *name);

		if (!pmu || !pmu_is_core(pmu))
			continue;

		g_auto(GStrv) caps = sysfs_list("%s/caps", pmu->path);
		g_autoptr(GString) line = g_string_new(*name);

		if (pmu->cpus)
			g_string_append_printf(line, ", on %u CPUs", cpus_count(pmu->cpus));
		for (char **cap = caps; *cap; cap++) {
			g_autofree char *value = sysfs_text("%s/caps/%s", pmu->path, *cap);

			g_string_append_printf(line, ", %s %s", *cap, value ?: "unknown");
		}
		checkup_add(checkup, "pmu", CHECK_OK, NULL, "%s", line->str);
	}
}

void machine_check(struct checkup *checkup)
{
	g_autofree char *online = sysfs_text("/sys/devices/system/cpu/online");
	g_autofree char *smt = sysfs_text("/sys/devices/system/cpu/smt/active");
	struct utsname system = { 0 };

	uname(&system);
	checkup_add(checkup, "agent", CHECK_OK, NULL, "tally-agent " TALLY_VERSION " on %s",
		    system.machine);
	check_cpus(checkup);
	checkup_add(checkup, "online", CHECK_OK, NULL, "CPUs %s, SMT %s", online ?: "unknown",
		    !smt	  ? "unknown"
		    : *smt == '1' ? "on"
				  : "off");
	check_pmus(checkup);
}
