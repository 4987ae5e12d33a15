#include "collector/query/host_list.h"

#include "collector/query/restarts.h"
#include "collector/store/retired.h"

#define SHORT_ID "%.8s"
#define PUSH_INTERVAL_NS (60 * NS_PER_S) /* the longest that SDKs have by default */

/* Consecutive sources that have something in common. */
struct slice {
	struct source_info *const *sources;
	size_t n;
};

static bool same_agent(const struct source_info *a, const struct source_info *b)
{
	return a->identity.agent == b->identity.agent;
}

static bool same_host(const struct source_info *a, const struct source_info *b)
{
	return a->identity.host == b->identity.host;
}

static bool same_run(const struct source_info *a, const struct source_info *b)
{
	return a->identity.run == b->identity.run && a->identity.capture == b->identity.capture;
}

/* Moves the leading sources that are the `same` from `rest` to `next`. False at the end. */
static bool next_slice(struct slice *rest,
		       bool (*same)(const struct source_info *, const struct source_info *),
		       struct slice *next)
{
	*next = (struct slice){ rest->sources, 0 };
	while (next->n < rest->n && same(rest->sources[0], rest->sources[next->n]))
		next->n++;
	rest->sources += next->n;
	rest->n -= next->n;
	return next->n;
}

bool host_includes(const struct host *host, const struct source_info *source)
{
	return source->selected && (!host->capture || host->capture == source->identity.capture);
}

/* A run has several sources if its labels changed. Returns the last that the host includes. */
static const struct source_info *describe_run(const struct host *host, struct slice sources,
					      struct run *run)
{
	const struct source_info *last = NULL;

	*run = (struct run){ .first_start_ns = sources.sources[0]->span.first_start_ns };
	for (size_t i = 0; i < sources.n; i++) {
		const struct source_info *source = sources.sources[i];
		const struct tally_facts *facts = source_info_fullest_facts(source);

		run->last_end_ns = MAX(run->last_end_ns, source->span.last_end_ns);
		run->window_ns = MAX(run->window_ns, source->span.window_ns);
		run->ended |= source->span.ended;
		if (!host_includes(host, source) || !source->has_event)
			run->partial = true;
		if (!host_includes(host, source))
			continue;
		if (!last || source->span.last_end_ns >= last->span.last_end_ns)
			last = source;
		if (facts)
			run_add_facts(run, facts);
	}
	return last;
}

/* Processes come and go unannounced, so they owe nothing and are never silent. */
static void add_pushed_run(struct host *host, const struct source_info *last, struct run *run,
			   const struct run_clock *clock)
{
	if (last->has_event)
		host->coverage.covered_ns +=
			MIN(run->covered_ns, INT64_MAX - host->coverage.covered_ns);
	if (host->latest && last->span.last_end_ns < host->latest->span.last_end_ns)
		return;
	run->window_ns = MAX(run->window_ns, PUSH_INTERVAL_NS);
	run->ended = run_state(run, clock) == HOST_SILENT;
	host->latest = last;
	host->state = run_state(run, clock);
}

static void add_run(struct host *host, struct slice sources, const Restarts *restarts,
		    struct run_clock clock)
{
	const struct source_info *newest = sources.sources[0];
	struct run run;
	const struct source_info *last = describe_run(host, sources, &run);

	if (!last)
		return;
	for (size_t i = 1; i < sources.n; i++)
		if (sources.sources[i]->span.last_end_ns >= newest->span.last_end_ns)
			newest = sources.sources[i];
	if (last->identity.pushed) {
		add_pushed_run(host, last, &run, &clock);
		return;
	}
	/* It left the selection when its labels changed. */
	run.ended |= newest != last;
	restarts_find(restarts, last, &run);

	int64_t skew_ns = CLAMP(last->span.skew_ns, -clock.now_ns, clock.now_ns);
	int64_t misfiled_ns = run_misfiled_ns(&run, &clock, skew_ns);

	if (last->has_event && misfiled_ns && ABS(skew_ns) > TALLY_MOST_SKEW_NS) {
		host->misfiled_ns = MAX(host->misfiled_ns, misfiled_ns);
		host->skew_ns = skew_ns;
	}
	clock.now_ns += skew_ns;
	if (last->has_event)
		run_cover(&run, &clock, &host->coverage);
	if (!host->latest || last->span.last_end_ns >= host->latest->span.last_end_ns) {
		host->latest = last;
		host->state = run_state(&run, &clock);
	}
}

static const char *describing_capture(struct slice sources)
{
	const struct source_info *newest = NULL;

	for (size_t i = 0; i < sources.n; i++) {
		const struct source_info *source = sources.sources[i];

		if (!source->selected)
			continue;
		if (g_str_equal(source->identity.capture, DEFAULT_CAPTURE))
			return source->identity.capture;
		if (!newest || source->span.last_end_ns >= newest->span.last_end_ns)
			newest = source;
	}
	return newest ? newest->identity.capture : NULL;
}

static void add_agent(HostList *hosts, const Selection *selection, struct slice agent,
		      GHashTable *retired)
{
	const int64_t *retired_ns = g_hash_table_lookup(retired, agent.sources[0]->identity.agent);
	struct run_clock clock = { selection->query.from_ns, selection->query.to_ns,
				   selection->now_unix_ns, selection->context->host_expiry_ns };
	g_autoptr(Restarts) restarts = restarts_new(agent.sources, agent.n);
	struct slice rest = agent, runs, sources;

	while (next_slice(&rest, same_host, &runs)) {
		struct host host = { .sources = runs.sources, .n_sources = runs.n };

		for (size_t i = 0; i < runs.n; i++)
			host.received_unix_ns =
				MAX(host.received_unix_ns, runs.sources[i]->span.received_unix_ns);
		clock.retired = retired_ns && *retired_ns >= host.received_unix_ns;
		if (!selection->captures)
			host.capture = describing_capture(runs);
		while (next_slice(&runs, same_run, &sources))
			add_run(&host, sources, restarts, clock);
		if (host.latest)
			g_array_append_val(hosts->items, host);
	}
}

static int compare_hosts(const void *left, const void *right)
{
	const struct store_source *a = &((const struct host *)left)->latest->identity;
	const struct store_source *b = &((const struct host *)right)->latest->identity;

	return strcmp(a->host, b->host) ?: strcmp(a->agent, b->agent);
}

static void name_hosts(HostList *hosts)
{
	struct host *all = (struct host *)hosts->items->data;

	for (size_t i = 1; i < hosts->items->len; i++)
		if (same_host(all[i - 1].latest, all[i].latest))
			all[i - 1].namesake = all[i].namesake = true;
	for (size_t i = 0; i < hosts->items->len; i++) {
		const struct store_source *identity = &all[i].latest->identity;
		g_autofree char *full = NULL;

		if (all[i].namesake)
			full = g_strdup_printf("%s (" SHORT_ID ")", identity->host,
					       identity->agent);
		all[i].display_name =
			full ? g_string_chunk_insert(hosts->text, full) : identity->host;
	}
}

HostList *host_list_new(const SourceList *sources, GError **error)
{
	g_autoptr(GHashTable) retired = retired_read(sources->selection->context->store, error);
	struct slice rest = { (struct source_info *const *)sources->items->pdata,
			      sources->items->len };
	g_autoptr(HostList) hosts = g_new(HostList, 1);
	struct slice agent;

	hosts->items = g_array_new(false, false, sizeof(struct host));
	hosts->text = g_string_chunk_new(KIB);
	if (!retired)
		return NULL;
	while (rest.n && next_slice(&rest, same_agent, &agent)) {
		add_agent(hosts, sources->selection, agent, retired);
		if (!selection_check(sources->selection, 0, error))
			return NULL;
	}
	g_array_sort(hosts->items, compare_hosts);
	name_hosts(hosts);
	return g_steal_pointer(&hosts);
}

void host_list_free(HostList *hosts)
{
	g_array_unref(hosts->items);
	g_string_chunk_free(hosts->text);
	g_free(hosts);
}

bool host_add_to_audit(const struct host *host, TallyAudit *audit)
{
	const struct coverage *coverage = &host->coverage;
	bool present = coverage->batches_missing;

	for (size_t i = 0; i < host->n_sources; i++) {
		const struct source_info *source = host->sources[i];
		void (*add)(TallyAudit *, const struct tally_audit_entry *) =
			source->left_out ? tally_audit_leave_out : tally_audit_add;

		for (size_t r = 0;
		     host_includes(host, source) && r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);

			add(audit, &(struct tally_audit_entry){
					   source->identity.id, host->display_name, reading->event,
					   reading->position, reading->group, &reading->facts,
					   .weight_unit = reading->measure.unit,
					   .selected = reading->matching });
			present = true;
		}
	}
	/* Nothing says how many profiles were due from processes that push. */
	if (host->latest->identity.pushed)
		return present;
	if (present || coverage->stopped_ns)
		tally_audit_add_coverage(audit, &(struct tally_audit_coverage){
							host->display_name,
							coverage->covered_ns + coverage->missing_ns,
							coverage->covered_ns,
							coverage->batches_missing, coverage->silent,
							.stopped_ns = coverage->stopped_ns });
	else if (host->misfiled_ns)
		tally_audit_add_coverage(audit, &(struct tally_audit_coverage){
							host->display_name, host->misfiled_ns,
							.skew_ns = host->skew_ns });
	return present || host->misfiled_ns;
}

const char *host_state_name(enum host_state state)
{
	static const char *const names[HOST_STATES] = {
		[HOST_LIVE] = "live",	    [HOST_SILENT] = "silent",	[HOST_STOPPED] = "stopped",
		[HOST_RETIRED] = "retired", [HOST_EXPIRED] = "expired",
	};

	return names[state];
}
