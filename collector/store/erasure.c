#include "collector/store/erasure.h"

#include "collector/store/tiers.h"

#define MUCH 0.1
/* Raw batches hold no history, only addresses and lines, so a short stretch may go unasked. */
#define RAW_UNASKED_NS (3600 * NS_PER_S)

/* Data is measured by the time that each source covers, which needs no scan of the samples. */
struct measure {
	int64_t kept_from_ns, cut_ns; /* by the former limit, and by the wanted one */
	double kept, erased;
	int64_t first_ns, last_ns; /* of what is erased */
};

static bool measure_span(void *context, const struct store_span *span, GError **error)
{
	struct measure *measure = context;
	int64_t from_ns = MAX(span->first_start_ns, measure->kept_from_ns);
	int64_t to_ns = MIN(span->last_end_ns, measure->cut_ns);

	measure->kept += (double)MAX(span->last_end_ns - from_ns, 0);
	if (from_ns < to_ns) {
		measure->erased += (double)(to_ns - from_ns);
		measure->first_ns = MIN(measure->first_ns, from_ns);
		measure->last_ns = MAX(measure->last_ns, to_ns);
	}
	return true;
}

/* A retention, and the data that it applies to. */
struct change {
	const char *flag, *what;
	int64_t former_ns, wanted_ns, horizon_ns, unasked_ns;
};

static bool describe_change(Store *store, const struct change *change, int64_t now_ns, GString *out,
			    GError **error)
{
	struct measure measure = { MAX(change->horizon_ns, now_ns - change->former_ns),
				   now_ns - change->wanted_ns, .first_ns = INT64_MAX };

	if (measure.cut_ns <= measure.kept_from_ns)
		return true;
	if (!store_spans(store, &(struct store_query){ 0 }, measure_span, &measure, error))
		return false;
	if (measure.erased > MUCH * measure.kept &&
	    measure.last_ns - measure.first_ns > change->unasked_ns)
		g_string_append_printf(out,
				       "%s %s erases %.0f%% of the stored %s: %s, from %s to %s\n",
				       change->flag, tally_duration_text(change->wanted_ns).text,
				       100 * measure.erased / measure.kept, change->what,
				       tally_duration_text(measure.last_ns - measure.first_ns).text,
				       tally_time_text(align_down(measure.first_ns, NS_PER_S)).text,
				       tally_time_text(align_down(measure.last_ns, NS_PER_S)).text);
	return true;
}

static void describe_size(uint64_t used_bytes, uint64_t former, uint64_t wanted, GString *out)
{
	double erased = (double)used_bytes - (double)wanted * STORE_EVICT_ABOVE / 100;
	g_autofree char *limit = g_format_size_full(wanted, G_FORMAT_SIZE_IEC_UNITS);
	g_autofree char *used = g_format_size_full(used_bytes, G_FORMAT_SIZE_IEC_UNITS);

	if (wanted && (!former || wanted < former) && erased > MUCH * (double)used_bytes)
		g_string_append_printf(out, "--max-size %s erases %.0f%% of the %s stored\n", limit,
				       100 * erased / (double)used_bytes, used);
}

bool erasure_describe(Store *store, const struct limits *former, const struct limits *wanted,
		      int64_t now_ns, GString *out, GError **error)
{
	struct store_status status;
	struct horizons horizons;

	if (!store_horizons(store, &horizons, error) || !store_status(store, &status, error))
		return false;

	const struct change changes[] = {
		{ "--retention", "history", former->retention_ns, wanted->retention_ns,
		  horizons_oldest(&horizons) },
		{ "--raw-retention", "raw batches", former->raw_retention_ns,
		  wanted->raw_retention_ns, horizons.raw_ns, RAW_UNASKED_NS },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(changes); i++)
		if (!describe_change(store, &changes[i], now_ns, out, error))
			return false;
	describe_size(status.used_bytes, former->max_bytes, wanted->max_bytes, out);
	return true;
}
