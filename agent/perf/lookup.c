#include "agent/perf/lookup.h"

#include "agent/perf/generic.h"
#include "agent/perf/pmu.h"
#include "agent/perf/topdown.h"
#include "agent/perf/tracefs.h"
#include "agent/perf/vendor.h"
#include "tally/base/list.h"
#include "tally/base/text.h"

bool lookup_raw_code(const char *name, uint64_t *code)
{
	return name[0] == 'r' &&
	       g_ascii_string_to_unsigned(name + (g_str_has_prefix(name, "r0x") ? 3 : 1), 16, 0,
					  UINT64_MAX, code, NULL);
}

bool lookup_is_builtin(const char *name)
{
	uint64_t code;

	return generic_find(name) || g_str_equal(name, TOPDOWN_EVENT) ||
	       lookup_raw_code(name, &code);
}

char *lookup_suggest(const char *word, const char *const *candidates)
{
	const char *nearest = tally_text_nearest(word, candidates);

	return nearest ? g_strdup_printf("; did you mean '%s'?", nearest) : g_strdup("");
}

/* On a hybrid CPU the kernel binds an event of the core to one kind, so each kind gets its own. */
static void add_event(GArray *events, const char *name, struct encoding encoding, const char *sysfs)
{
	struct event event = { .name = g_strdup(name),
			       .encodings = { encoding },
			       .n_encodings = 1 };
	bool generic = event_is_generic(encoding.type);
	g_autoptr(GPtrArray) cores =
		generic || encoding.type == PERF_TYPE_RAW ? pmu_hybrid_cores(sysfs) : NULL;

	for (unsigned i = 0; cores && i < cores->len; i++) {
		const Pmu *core = cores->pdata[i];
		struct encoding *own = &event.encodings[i];

		*own = encoding;
		own->cpus = pmu_encoding(core, true).cpus;
		if (generic)
			own->config[0] |= (uint64_t)core->type << PERF_PMU_TYPE_SHIFT;
		else
			own->type = core->type;
		event.n_encodings = i + 1;
	}
	event.kernel_only = encoding.type == PERF_TYPE_SOFTWARE &&
			    (encoding.config[0] == PERF_COUNT_SW_CONTEXT_SWITCHES ||
			     encoding.config[0] == PERF_COUNT_SW_CPU_MIGRATIONS ||
			     encoding.config[0] == PERF_COUNT_SW_CGROUP_SWITCHES);
	/* Those of system calls alone are given the user's registers. */
	if (encoding.type == PERF_TYPE_TRACEPOINT)
		event.kernel_only = !g_str_has_prefix(name, "syscalls:");
	g_array_append_val(events, event);
}

static bool add_builtin(GArray *events, const char *name, const char *sysfs)
{
	const struct generic *generic = generic_find(name);
	struct encoding encoding = { .type = PERF_TYPE_RAW };

	if (generic)
		encoding =
			(struct encoding){ .type = generic->type, .config = { generic->config } };
	else if (!lookup_raw_code(name, &encoding.config[0]))
		return false;
	add_event(events, generic ? generic->name : name, encoding, sysfs);
	if (generic)
		event_at(events, events->len - 1)->origin = generic->origin;
	return true;
}

/*
 * A PMU's own event, named without the PMU. The kinds of core share one event. Several other PMUs
 * that have it get one each, under their own names, so that no part is taken for the whole.
 */
static bool add_pmu_event(GArray *events, const char *name, const char *sysfs)
{
	g_autoptr(GPtrArray) cores = pmu_hybrid_cores(sysfs);
	g_auto(GStrv) names = pmu_names(sysfs);
	g_autoptr(GArray) others = event_list_new();
	struct event of_cores = { 0 };

	for (char **pmu_name = names; *pmu_name; pmu_name++) {
		g_autoptr(Pmu) pmu = pmu_open(sysfs, *pmu_name);

		if (!pmu)
			continue;

		struct encoding encoding = pmu_encoding(pmu, cores->len);
		bool of_core = pmu_is_core(pmu);
		struct event own = { .whole_cpus = pmu->whole_cpus };
		struct event *event = of_core ? &of_cores : &own;

		if (event->n_encodings == EVENT_MAX_ENCODINGS ||
		    !pmu_set_event(pmu, name, &encoding, NULL)) {
			g_free(encoding.cpus);
			continue;
		}
		event->encodings[event->n_encodings++] = encoding;
		pmu_read_unit(pmu, name, event);
		if (of_core)
			continue;
		own.name = g_strdup_printf("%s/%s/", pmu->name, name);
		g_array_append_val(others, own);
	}
	if (of_cores.n_encodings) {
		of_cores.name = g_strdup(name);
		g_array_append_val(events, of_cores);
		return true;
	}
	if (others->len == 1) {
		g_free(event_at(others, 0)->name);
		event_at(others, 0)->name = g_strdup(name);
	}
	g_array_set_clear_func(others, NULL);
	g_array_append_vals(events, others->data, others->len);
	return others->len;
}

static bool add_tracepoints(GArray *events, const char *name, const char *folder, const char *sysfs)
{
	g_auto(GStrv) globs = g_strsplit(name, ":", 2);
	g_auto(GStrv) found = tracefs_match(folder, globs[0], globs[1]);
	unsigned before = events->len;

	for (char **tracepoint = found; *tracepoint; tracepoint++) {
		struct encoding encoding = { .type = PERF_TYPE_TRACEPOINT };

		if (tracefs_id(folder, *tracepoint, &encoding.config[0]))
			add_event(events, *tracepoint, encoding, sysfs);
	}
	return events->len > before;
}

/* Vendors' names, written as the wrong one was: with or without a PMU, and a unit mask. */
struct vendor_names {
	GStrvBuilder *candidates;
	bool with_pmu, with_mask;
	char *latest;
};

static void add_vendor_candidate(void *context, const char *name, const char *description)
{
	struct vendor_names *names = context;
	const char *event = strstr(name, "::") + 2, *start = names->with_pmu ? name : event;
	const char *end = strchrnul(event, names->with_mask ? '\0' : ':');
	char *candidate = g_strndup(start, end - start);

	if (g_strcmp0(candidate, names->latest) != 0)
		g_strv_builder_add(names->candidates, candidate);
	g_free(names->latest);
	names->latest = candidate;
}

static void add_vendor_candidates(GStrvBuilder *candidates, const char *name)
{
	const char *colons = strstr(name, "::");
	g_autofree char *pmu = colons ? g_strndup(name, colons - name) : NULL;
	struct vendor_names names = { candidates, colons, strchr(colons ? colons + 2 : name, ':') };

	vendor_each(pmu, add_vendor_candidate, &names);
	g_free(names.latest);
}

static void add_plain_candidates(GStrvBuilder *candidates, const char *sysfs)
{
	g_auto(GStrv) names = pmu_names(sysfs);

	g_strv_builder_add(candidates, TOPDOWN_EVENT);
	for (const struct generic *generic = generic_events(); generic->name; generic++)
		g_strv_builder_add(candidates, generic->name);
	for (char **name = names; *name; name++) {
		g_autoptr(Pmu) pmu = pmu_open(sysfs, *name);
		g_auto(GStrv) own = pmu ? pmu_events(pmu) : NULL;

		tally_strv_add_all(candidates, (const char *const *)own);
	}
}

static char *suggest_event(const char *name, const char *tracefs, const char *sysfs)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_auto(GStrv) tracepoints = tracefs ? tracefs_match(tracefs, "*", "*") : NULL;

	add_plain_candidates(builder, sysfs);
	tally_strv_add_all(builder, (const char *const *)tracepoints);
	add_vendor_candidates(builder, name);

	g_auto(GStrv) candidates = g_strv_builder_end(builder);

	return lookup_suggest(name, (const char *const *)candidates);
}

/*
 * libpfm4 names a PMU by its type alone. One that counts for a whole socket is opened once there,
 * and that of one kind of core only on such cores.
 */
static void bind_to_pmu(struct event *event, const char *sysfs)
{
	g_auto(GStrv) names = event->encodings[0].type >= PERF_TYPE_MAX ? pmu_names(sysfs) : NULL;
	g_autoptr(GPtrArray) cores = names ? pmu_hybrid_cores(sysfs) : NULL;

	for (char **name = names; name && *name && !event->encodings[0].cpus; name++) {
		g_autoptr(Pmu) pmu = pmu_open(sysfs, *name);

		if (pmu && pmu->type == event->encodings[0].type) {
			event->encodings[0].cpus = pmu_encoding(pmu, cores->len).cpus;
			event->whole_cpus = pmu->whole_cpus;
		}
	}
}

bool lookup_name(GArray *events, const char *name, const char *sysfs, struct vendor_modes *modes,
		 GError **error)
{
	const char *colon = strchr(name, ':');
	bool like_tracepoint = colon && colon == strrchr(name, ':');
	g_autoptr(GError) no_tracefs = NULL;
	g_autoptr(GError) no_vendor = NULL;
	g_autofree char *tracefs = like_tracepoint ? tracefs_events(sysfs, &no_tracefs) : NULL;
	struct encoding encoding;

	if (g_str_equal(name, "user_time") || g_str_equal(name, "system_time"))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%s' is perf's own; task-clock is the sum of the two", name);
	if (!colon && (add_builtin(events, name, sysfs) || topdown_lookup(events, name, sysfs) ||
		       add_pmu_event(events, name, sysfs)))
		return true;
	if (tracefs && add_tracepoints(events, name, tracefs, sysfs))
		return true;
	if (vendor_encode(name, &encoding, modes, &no_vendor)) {
		add_event(events, name, encoding, sysfs);
		bind_to_pmu(event_at(events, events->len - 1), sysfs);
		return true;
	}
	if (no_vendor->code != TALLY_ERROR_NOT_FOUND)
		return tally_fail(error, TALLY_ERROR_INVALID, "%s", no_vendor->message);

	g_autofree char *hint = suggest_event(name, tracefs, sysfs);

	if (no_tracefs && !*hint)
		return tally_fail(error, no_tracefs->code, "cannot look up '%s': %s", name,
				  no_tracefs->message);
	return tally_fail(error, TALLY_ERROR_INVALID, "unknown event '%s'%s", name,
			  *hint ? hint : "; `tally-agent list` shows those of this host");
}
