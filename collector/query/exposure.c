#include "collector/query/exposure.h"

#include "tally/stats/diff.h"

struct reader {
	const struct exposure_query *query;
	GHashTable *machines; /* those that have selected samples */
	GHashTable *counting; /* those that counted the event */
	double sum;
};

static bool is_event(const char *per)
{
	return !g_str_equal(per, TALLY_PER_HOST_SECOND) && !g_str_equal(per, TALLY_PER_RUN);
}

static bool take_facts(void *context, const struct store_facts *row, GError **error)
{
	struct reader *reader = context;
	const struct exposure_query *query = reader->query;
	const struct source_info *source =
		source_list_find(query->answer->sources, row->source->id);
	const u128 *sum = row->facts.sum;
	double amount =
		g_str_equal(query->per, TALLY_PER_RUN) ? 1 : (double)sum[SUM_COVERED_NS] / NS_PER_S;

	if (!row->primary || !source)
		return true;
	/* The event may be counted by another capture of the same host. */
	if (is_event(query->per)) {
		if (!sum[SUM_RUNNING_NS] || measure_is_level(row->measure) ||
		    !g_hash_table_contains(reader->machines, source->machine))
			return true;
		g_hash_table_add(reader->counting, (char *)source->machine);
		amount = sum[SUM_ESTIMATE];
	} else if (query->answer->filtered && g_hash_table_size(query->sampled) &&
		   !g_hash_table_contains(query->sampled, source)) {
		return true;
	}
	reader->sum += amount;
	query->add(query->context, source, row->bucket_ns, amount);
	return true;
}

bool exposure_read(const struct exposure_query *query, const struct store_query *range,
		   GError **error)
{
	g_autoptr(GHashTable) machines = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) counting = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GList) sampled = g_hash_table_get_keys(query->sampled);
	struct reader reader = { query, machines, counting };
	struct store_query facts = *range;

	for (const GList *source = sampled; source; source = source->next)
		g_hash_table_add(machines,
				 (char *)((const struct source_info *)source->data)->machine);
	if (is_event(query->per))
		facts.event = query->per;
	if (!store_facts(query->answer->selection->context->store, &facts, take_facts, &reader,
			 error))
		return false;
	if (is_event(query->per) && g_hash_table_size(counting) < g_hash_table_size(machines))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"per=%s: only %u of the %u hosts with samples counted that event\n"
			"  use host-second, run or an event that GET /v1/labels lists; if another "
			"capture counts it, add that to capture=",
			query->per, g_hash_table_size(counting), g_hash_table_size(machines));
	return reader.sum > 0 || tally_fail(error, TALLY_ERROR_INVALID,
					    "per=%s: one side has none of that to divide by\n  "
					    "widen its range, or use basis=share",
					    query->per);
}
