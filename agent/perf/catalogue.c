/* Each name goes through the parser and the kernel, so whatever is listed can be typed. */
#include "agent/perf/catalogue.h"

#include <fnmatch.h>

#include "agent/perf/descriptor.h"
#include "agent/perf/generic.h"
#include "agent/perf/pmu.h"
#include "agent/perf/probe.h"
#include "agent/perf/topdown.h"
#include "agent/perf/tracefs.h"
#include "agent/perf/vendor.h"

struct listing {
	json_t *rows;
	const char *pattern; /* in lower case */
	bool kernel_mode;
};

static bool opens(const struct listing *listing, const char *name)
{
	g_autoptr(GArray) events = event_list_new();

	if (!event_list_parse(events, name, EVENT_SYSFS, NULL))
		return false;

	/* A part of `slots` opens if that does, and this puts it first. */
	topdown_arrange(&events, 0, EVENT_SYSFS);

	struct event *event = event_at(events, 0);
	struct perf_event_attr attr = { .disabled = 1 };
	struct place place = { .pid = 0, .cpu = -1 };

	if (event->topdown == TOPDOWN_ABSENT || (!listing->kernel_mode && event->kernel_only))
		return false;
	if (!listing->kernel_mode)
		event_set_modes(event, true, false, false);
	if (event->whole_cpus)
		place = (struct place){ .pid = -1, .cpu = cpus_next(event->encodings[0].cpus, -1) };
	for (unsigned i = 0; i < event->n_encodings; i++) {
		event_encode(event, &event->encodings[i], &attr);
		if (descriptor_opens(&attr, place))
			return true;
	}
	return false;
}

static bool is_wanted(const struct listing *listing, const char *name, const char *kind)
{
	g_autofree char *lower = g_ascii_strdown(name, -1);

	return strstr(lower, listing->pattern) || g_str_equal(kind, listing->pattern) ||
	       fnmatch(listing->pattern, lower, 0) == 0;
}

static void add_row(struct listing *listing, const char *name, const char *kind,
		    const char *description)
{
	json_array_append_new(listing->rows,
			      json_pack("{so ss so}", "name", tally_json_text(name), "kind", kind,
					"description", tally_json_text(description)));
}

static void try_row(struct listing *listing, const char *name, const char *kind,
		    const char *description)
{
	if (is_wanted(listing, name, kind) && opens(listing, name))
		add_row(listing, name, kind, description);
}

static void list_generic(struct listing *listing)
{
	static const char *const kinds[] = { [PERF_TYPE_HARDWARE] = "hardware",
					     [PERF_TYPE_SOFTWARE] = "software",
					     [PERF_TYPE_HW_CACHE] = "cache" };

	for (const struct generic *event = generic_events(); event->name; event++)
		if (event->description)
			try_row(listing, event->name, kinds[event->type], event->description);
}

static void list_pmus(struct listing *listing)
{
	g_auto(GStrv) names = pmu_names(EVENT_SYSFS);

	try_row(listing, TOPDOWN_EVENT, "pmu", "The events of the top-down metrics");
	for (char **name = names; *name; name++) {
		g_autoptr(Pmu) pmu = pmu_open(EVENT_SYSFS, *name);
		g_auto(GStrv) events = pmu ? pmu_events(pmu) : NULL;

		for (char **event = events; event && *event; event++) {
			g_autofree char *whole = g_strdup_printf("%s/%s/", *name, *event);

			try_row(listing, whole, "pmu", NULL);
		}
	}
}

static void try_vendor_row(void *listing, const char *name, const char *description)
{
	try_row(listing, name, "vendor", description);
}

static void list_breakpoint(struct listing *listing)
{
	static const char form[] = "mem:ADDRESS[/LENGTH][:rwx]";

	if (is_wanted(listing, form, "breakpoint") && opens(listing, "mem:0x10000:w"))
		add_row(listing, form, "breakpoint", "Reads, writes or executions of an address");
}

/*
 * Closing a tracepoint waits tens of milliseconds for the kernel, and there are thousands. One is
 * tried for all, but for those of the tracer itself, which follow other rules and are left out.
 */
static void list_tracepoints(struct listing *listing)
{
	g_autofree char *folder = tracefs_events(EVENT_SYSFS, NULL);
	g_auto(GStrv) names =
		folder ? tracefs_match(folder, listing->kernel_mode ? "*" : "syscalls", "*") : NULL;
	bool tried = false;

	for (char **name = names; name && *name; name++) {
		if (g_str_has_prefix(*name, "ftrace:") || !is_wanted(listing, *name, "tracepoint"))
			continue;
		if (!tried && !opens(listing, *name))
			return;
		tried = true;
		add_row(listing, *name, "tracepoint", NULL);
	}
}

json_t *catalogue_json(const char *pattern)
{
	g_autofree char *lower = g_ascii_strdown(pattern ? pattern : "", -1);
	struct listing listing = { json_array(), lower, probe_has(PROBE_KERNEL_MODE) };

	list_generic(&listing);
	list_pmus(&listing);
	if (probe_has(PROBE_HARDWARE))
		vendor_each(NULL, try_vendor_row, &listing);
	list_breakpoint(&listing);
	list_tracepoints(&listing);
	return listing.rows;
}

json_t *catalogue_notes_json(void)
{
	static const struct {
		enum probe probe;
		const char *absent;
	} gaps[] = {
		{ PROBE_OWN_TASKS, "no event opens" },
		{ PROBE_KERNEL_MODE, "events that happen only in the kernel do not open" },
		{ PROBE_HARDWARE, "no hardware event opens" },
		{ PROBE_TRACEPOINTS, "tracepoints cannot be listed" },
	};
	json_t *notes = json_array();

	for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++)
		if (!probe_has(gaps[i].probe))
			json_array_append_new(notes, json_sprintf("%s: %s", gaps[i].absent,
								  probe_remedy(gaps[i].probe)));
	return notes;
}
