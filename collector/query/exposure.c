#include "collector/query/exposure.h"

#include "tally/stats/diff.h"

/* One that has selected samples. */
struct machine {
	int64_t first_ns, last_ns; /* the buckets that have them; both 0 for all */
	bool counts_event;
};

struct reader {
	const struct exposure_query *query;
	GHashTable *machines;
	unsigned n_counting;
	double sum;
};

static bool is_event(const char *per)
{
	return !g_str_equal(per, TALLY_PER_HOST_SECOND) && !g_str_equal(per, TALLY_PER_RUN);
}

static bool take_sampled(void *context, const struct store_series_facts *row, GError **error)
{
	struct reader *reader = context;
	const struct source_info *source =
		source_list_find(reader->query->answer->sources, row->source->id);
	struct machine *machine =
		source ? g_hash_table_lookup(reader->machines, source->machine) : NULL;

	if (machine && row->facts.sum[SUM_KEPT]) {
		machine->first_ns = MIN(machine->first_ns ?: INT64_MAX, row->bucket_ns);
		machine->last_ns = MAX(machine->last_ns, row->bucket_ns);
	}
	return true;
}

static double amount_of(const char *per, const struct store_facts *row)
{
	if (is_event(per))
		return row->facts.sum[SUM_ESTIMATE];
	return g_str_equal(per, TALLY_PER_RUN) ? 1
					       : (double)row->facts.sum[SUM_COVERED_NS] / NS_PER_S;
}

static bool take_facts(void *context, const struct store_facts *row, GError **error)
{
	struct reader *reader = context;
	const struct exposure_query *query = reader->query;
	const struct source_info *source =
		source_list_find(query->answer->sources, row->source->id);
	struct machine *machine =
		source ? g_hash_table_lookup(reader->machines, source->machine) : NULL;

	if (!row->primary || !source ||
	    (!machine && query->answer->filtered && g_hash_table_size(reader->machines)))
		return true;
	/* The event may be counted by another capture of the same host. */
	if (is_event(query->per)) {
		if (!machine || !row->facts.sum[SUM_RUNNING_NS] || measure_is_level(row->measure))
			return true;
		reader->n_counting += !machine->counts_event;
		machine->counts_event = true;
	}
	if (machine && machine->last_ns &&
	    (row->bucket_ns < machine->first_ns || row->bucket_ns > machine->last_ns))
		return true;
	reader->sum += amount_of(query->per, row);
	query->add(query->context, source, row->bucket_ns, amount_of(query->per, row));
	return true;
}

bool exposure_read(const struct exposure_query *query, const struct store_query *range,
		   GError **error)
{
	g_autoptr(GHashTable) machines =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	g_autoptr(GList) sampled = g_hash_table_get_keys(query->sampled);
	Store *store = query->answer->selection->context->store;
	struct reader reader = { query, machines };
	struct store_query facts = *range;

	for (const GList *source = sampled; source; source = source->next)
		g_hash_table_insert(machines,
				    (char *)((const struct source_info *)source->data)->machine,
				    g_new0(struct machine, 1));
	if (query->while_sampled && query->answer->filtered &&
	    !store_series_facts(store, range, take_sampled, &reader, error))
		return false;
	if (is_event(query->per))
		facts.event = query->per;
	if (!store_facts(store, &facts, take_facts, &reader, error))
		return false;
	if (is_event(query->per) && reader.n_counting < g_hash_table_size(machines))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"per=%s: only %u of the %u hosts with samples counted that event\n"
			"  use host-second, run or an event that GET /v1/labels lists; if another "
			"capture counts it, add that to capture=",
			query->per, reader.n_counting, g_hash_table_size(machines));
	return reader.sum > 0 || tally_fail(error, TALLY_ERROR_INVALID,
					    "per=%s: one side has none of that to divide by\n  "
					    "widen its range, or use basis=share",
					    query->per);
}
