#include "collector/query/roll.h"

#define RETIRED_KIND "retired"
#define RETIRED_VERSION 1
#define SHORT_ID "%.8s"

bool roll_retire(Store *store, const char *agent, int64_t now_unix_ns, GError **error)
{
	g_autoptr(json_t) record =
		json_pack("{sisI}", "version", RETIRED_VERSION, "unix_ns", (json_int_t)now_unix_ns);
	GString *text = g_string_new(NULL);
	g_autoptr(GBytes) body = NULL;

	tally_json_dump(text, record, false);
	body = g_string_free_to_bytes(text);
	return store_put_documents(store, &(struct store_document){ RETIRED_KIND, agent, body }, 1,
				   error);
}

static bool add_retirement(void *retired, const struct store_document *document, GError **error)
{
	size_t size;
	const char *text = g_bytes_get_data(document->body, &size);
	g_autoptr(json_t) record = json_loadb(text, size, 0, NULL);
	int64_t unix_ns = json_integer_value(json_object_get(record, "unix_ns"));

	g_hash_table_insert(retired, g_strdup(document->key), g_memdup2(&unix_ns, sizeof(unix_ns)));
	return true;
}

/* Consecutive sources that have something in common. */
struct stretch {
	struct surveyed *const *sources;
	size_t n;
};

static bool same_agent(const struct surveyed *a, const struct surveyed *b)
{
	return a->is.agent == b->is.agent;
}

static bool same_host(const struct surveyed *a, const struct surveyed *b)
{
	return a->is.host == b->is.host;
}

static bool same_run(const struct surveyed *a, const struct surveyed *b)
{
	return a->is.run == b->is.run && a->is.capture == b->is.capture;
}

/* Takes the next stretch off `rest`. A survey keeps each text once, so addresses compare. */
static bool take(struct stretch *rest,
		 bool (*same)(const struct surveyed *, const struct surveyed *),
		 struct stretch *next)
{
	*next = (struct stretch){ rest->sources, 0 };
	while (next->n < rest->n && same(rest->sources[0], rest->sources[next->n]))
		next->n++;
	rest->sources += next->n;
	rest->n -= next->n;
	return next->n;
}

bool host_follows(const struct host *host, const struct surveyed *source)
{
	return source->selected && (!host->capture || host->capture == source->is.capture);
}

/* Looks among the agent's sources for what came after `last`, under any name or labels. */
static void find_restart(struct run *run, const struct surveyed *last, struct stretch agent)
{
	for (size_t i = 0; i < agent.n; i++) {
		const struct surveyed *other = agent.sources[i];
		int64_t start_ns = other->span.first_start_ns;
		bool same_capture = other->is.capture == last->is.capture;

		/* One that began well before this ended runs beside it, as a cloned host's would.
		 */
		if (start_ns <= last->span.first_start_ns ||
		    start_ns < run->last_end_ns - run->window_ns)
			continue;
		if (!same_capture && (other->is.run == last->is.run ||
				      !g_str_equal(other->is.capture, DEFAULT_CAPTURE)))
			continue;
		if (run->restart_ns &&
		    (start_ns > run->restart_ns || (start_ns == run->restart_ns && !same_capture)))
			continue;
		run->restart_ns = start_ns;
		run->abandoned = !same_capture;
		/* Only its name changed. */
		run->ended |= other->is.run == last->is.run;
	}
}

/* A run has several sources if its labels changed. Returns the last one that is followed. */
static const struct surveyed *describe_run(const struct host *host, struct stretch sources,
					   struct run *run)
{
	const struct surveyed *last = NULL;

	*run = (struct run){ .first_start_ns = sources.sources[0]->span.first_start_ns };
	for (size_t i = 0; i < sources.n; i++) {
		const struct surveyed *source = sources.sources[i];
		const struct tally_facts *facts = surveyed_fullest_facts(source);

		run->last_end_ns = MAX(run->last_end_ns, source->span.last_end_ns);
		run->window_ns = MAX(run->window_ns, source->span.window_ns);
		run->ended |= source->span.ended;
		if (!host_follows(host, source) || !source->has_event)
			run->partial = true;
		if (!host_follows(host, source))
			continue;
		if (!last || source->span.last_end_ns >= last->span.last_end_ns)
			last = source;
		if (facts)
			run_add_facts(run, facts);
	}
	return last;
}

static void call_run(struct host *host, struct stretch sources, struct stretch agent,
		     struct run_clock clock)
{
	const struct surveyed *newest = sources.sources[0];
	struct run run;
	const struct surveyed *last = describe_run(host, sources, &run);

	if (!last)
		return;
	for (size_t i = 1; i < sources.n; i++)
		if (sources.sources[i]->span.last_end_ns >= newest->span.last_end_ns)
			newest = sources.sources[i];
	/* It left the selection when its labels changed. */
	run.ended |= newest != last;
	if (!run.ended)
		find_restart(&run, last, agent);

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

static const char *capture_to_follow(struct stretch sources)
{
	const struct surveyed *newest = NULL;

	for (size_t i = 0; i < sources.n; i++) {
		const struct surveyed *source = sources.sources[i];

		if (!source->selected)
			continue;
		if (g_str_equal(source->is.capture, DEFAULT_CAPTURE))
			return source->is.capture;
		if (!newest || source->span.last_end_ns >= newest->span.last_end_ns)
			newest = source;
	}
	return newest ? newest->is.capture : NULL;
}

static void call_agent(Roll *roll, const Selection *selection, struct stretch agent,
		       GHashTable *retired)
{
	const int64_t *retired_ns = g_hash_table_lookup(retired, agent.sources[0]->is.agent);
	struct run_clock clock = { selection->query.from_ns, selection->query.to_ns,
				   selection->now_unix_ns, selection->archive->host_expiry_ns };
	struct stretch hosts = agent, runs, sources;

	while (take(&hosts, same_host, &runs)) {
		struct host host = { .sources = runs.sources, .n_sources = runs.n };

		for (size_t i = 0; i < runs.n; i++)
			host.received_unix_ns =
				MAX(host.received_unix_ns, runs.sources[i]->span.received_unix_ns);
		clock.retired = retired_ns && *retired_ns >= host.received_unix_ns;
		if (!selection->captures)
			host.capture = capture_to_follow(runs);
		while (take(&runs, same_run, &sources))
			call_run(&host, sources, agent, clock);
		if (host.latest)
			g_array_append_val(roll->hosts, host);
	}
}

static int compare_hosts(const void *left, const void *right)
{
	const struct store_source *a = &((const struct host *)left)->latest->is;
	const struct store_source *b = &((const struct host *)right)->latest->is;

	return strcmp(a->host, b->host) ?: strcmp(a->agent, b->agent);
}

static void name_hosts(Roll *roll)
{
	struct host *hosts = (struct host *)roll->hosts->data;

	for (size_t i = 1; i < roll->hosts->len; i++)
		if (same_host(hosts[i - 1].latest, hosts[i].latest))
			hosts[i - 1].namesake = hosts[i].namesake = true;
	for (size_t i = 0; i < roll->hosts->len; i++) {
		const struct store_source *is = &hosts[i].latest->is;
		g_autofree char *full = NULL;

		if (hosts[i].namesake)
			full = g_strdup_printf("%s (" SHORT_ID ")", is->host, is->agent);
		hosts[i].shown = full ? g_string_chunk_insert(roll->text, full) : is->host;
	}
}

Roll *roll_call(const Survey *survey, GError **error)
{
	g_autoptr(GHashTable) retired =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct stretch rest = { (struct surveyed *const *)survey->sources->pdata,
				survey->sources->len };
	g_autoptr(Roll) roll = g_new(Roll, 1);
	struct stretch agent;

	roll->hosts = g_array_new(false, false, sizeof(struct host));
	roll->text = g_string_chunk_new(KIB);
	if (!store_documents(survey->selection->archive->store, RETIRED_KIND, "", add_retirement,
			     retired, error))
		return NULL;
	while (rest.n && take(&rest, same_agent, &agent)) {
		call_agent(roll, survey->selection, agent, retired);
		if (!selection_check(survey->selection, 0, error))
			return NULL;
	}
	g_array_sort(roll->hosts, compare_hosts);
	name_hosts(roll);
	return g_steal_pointer(&roll);
}

void roll_free(Roll *roll)
{
	g_array_unref(roll->hosts);
	g_string_chunk_free(roll->text);
	g_free(roll);
}

bool host_add_to_audit(const struct host *host, TallyAudit *audit)
{
	const struct coverage *coverage = &host->coverage;
	bool present = coverage->batches_missing;

	for (size_t i = 0; i < host->n_sources; i++) {
		const struct surveyed *source = host->sources[i];

		for (size_t r = 0; host_follows(host, source) && r < surveyed_n_readings(source);
		     r++) {
			const struct reading *reading = surveyed_reading(source, r);

			tally_audit_add(audit, &(struct tally_audit_entry){
						       source->is.id, host->shown, reading->event,
						       reading->position, reading->group,
						       &reading->facts });
			present = true;
		}
	}
	if (present)
		tally_audit_add_coverage(
			audit, &(struct tally_audit_coverage){
				       host->shown, coverage->covered_ns + coverage->missing_ns,
				       coverage->covered_ns, coverage->batches_missing,
				       coverage->silent });
	else if (host->misfiled_ns)
		tally_audit_add_coverage(
			audit, &(struct tally_audit_coverage){ host->shown, host->misfiled_ns,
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
