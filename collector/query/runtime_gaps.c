#include "collector/query/runtime_gaps.h"

#include "collector/query/matching.h"
#include "tally/audit/runtimes.h"

/* A whole fleet may run one unsupported version, and each of its queries would read it all. */
#define MOST_SOURCES 16

struct lacking {
	uint64_t source;
	u128 samples;
};

/* The sources that lack the most, worst first. The last place is room to insert. */
struct worst {
	struct lacking at[MOST_SOURCES + 1];
	size_t n;
};

static void consider(struct worst *worst, struct lacking source)
{
	size_t place = worst->n;

	for (; place && worst->at[place - 1].samples < source.samples; place--)
		worst->at[place] = worst->at[place - 1];
	worst->at[place] = source;
	worst->n = MIN(worst->n + 1, MOST_SOURCES);
}

static bool is_among_worst(const void *context, uint64_t id)
{
	const struct worst *worst = context;

	for (size_t i = 0; i < worst->n; i++)
		if (worst->at[i].source == id)
			return true;
	return false;
}

static bool add_process(void *audit, const struct store_series_facts *row, GError **error)
{
	tally_audit_add_runtime_gap(audit, row->event, tally_label_set_value(&row->labels, "comm"),
				    tally_label_set_value(&row->labels, "runtime"),
				    tally_facts_runtime_gaps(&row->facts));
	return true;
}

bool runtime_gaps_audit(const SourceList *sources, const char *event, TallyAudit *audit,
			GError **error)
{
	struct tally_facts total = matching_total(sources, event);
	struct store_query query = sources->selection->query;
	struct worst worst = { 0 };

	if (!tally_runtime_gaps_matter(&total))
		return true;
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];
		const struct reading *reading = source_info_find_reading(source, event);
		u128 samples =
			reading && !source->left_out
				? tally_facts_runtime_gaps(reading->matching ?: &reading->facts)
				: 0;

		if (samples)
			consider(&worst, (struct lacking){ source->identity.id, samples });
	}
	query.event = event;
	query.keeps_source = is_among_worst;
	query.keeps_context = &worst;
	return store_series_facts(sources->selection->context->store, &query, add_process, audit,
				  error);
}
