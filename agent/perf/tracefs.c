#include "agent/perf/tracefs.h"

#include <fnmatch.h>
#include <unistd.h>

#include "agent/perf/event.h"
#include "agent/perf/sysfs.h"

char *tracefs_events(const char *sysfs, GError **error)
{
	g_autofree char *usual = g_strdup_printf("%s/kernel/tracing", sysfs);
	g_autofree char *older = g_strdup_printf("%s/kernel/debug/tracing", sysfs);
	g_autofree char *mounted =
		g_str_equal(sysfs, EVENT_SYSFS) ? sysfs_find_mount("tracefs", NULL) : NULL;
	const char *places[] = { usual, older, mounted, NULL };

	for (const char **place = places; *place; place++) {
		g_autofree char *events = g_strdup_printf("%s/events", *place);

		if (!eaccess(events, R_OK | X_OK))
			return g_steal_pointer(&events);
	}
	if (mounted)
		tally_error_set(error, TALLY_ERROR_DENIED,
				"this user may not read the tracepoints in %s\n"
				"  run as root, or remount it with -o gid=GROUP,mode=750",
				mounted);
	else
		tally_error_set(error, TALLY_ERROR_UNSUPPORTED,
				"tracefs, which lists the tracepoints, is not mounted\n"
				"  mount it as root: mount -t tracefs nodev /sys/kernel/tracing");
	return NULL;
}

bool tracefs_id(const char *events, const char *tracepoint, uint64_t *id)
{
	g_autofree char *folder = g_strdelimit(g_strdup(tracepoint), ":", '/');

	return sysfs_number((int64_t *)id, "%s/%s/id", events, folder);
}

GStrv tracefs_match(const char *events, const char *system_glob, const char *name_glob)
{
	g_autoptr(GStrvBuilder) found = g_strv_builder_new();
	g_auto(GStrv) systems = sysfs_list("%s", events);

	for (char **system = systems; *system; system++) {
		if (fnmatch(system_glob, *system, 0) != 0)
			continue;

		g_auto(GStrv) names = sysfs_list("%s/%s", events, *system);

		for (char **name = names; *name; name++) {
			g_autofree char *tracepoint = g_strconcat(*system, ":", *name, NULL);
			uint64_t id;

			if (fnmatch(name_glob, *name, 0) == 0 &&
			    tracefs_id(events, tracepoint, &id))
				g_strv_builder_add(found, tracepoint);
		}
	}
	return g_strv_builder_end(found);
}
