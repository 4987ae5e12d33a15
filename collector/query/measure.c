#include "collector/query/measure.h"

char *measure_text(struct store_measure measure)
{
	return g_strconcat(measure.unit, measure_is_level(measure) ? " (a level)" : "", NULL);
}

/* A source, and the measure that it gives the event. */
struct example {
	const struct store_source *source;
	struct store_measure measure;
};

static bool fail_mixed(const char *event, struct example a, struct example b, GError **error)
{
	g_autofree char *a_text = measure_text(a.measure), *b_text = measure_text(b.measure);
	g_autofree char *advice = NULL;

	if (a.source->capture != b.source->capture)
		advice = g_strdup_printf("ask for capture=%s or capture=%s alone",
					 a.source->capture, b.source->capture);
	else if (a.source->host != b.source->host)
		advice = g_strdup_printf("narrow it with match=host=%s or match=host=%s",
					 a.source->host, b.source->host);
	else
		advice = g_strdup(
			"narrow it with from, to or match, so that it holds only one of them");
	return tally_fail(
		error, TALLY_ERROR_UNSUPPORTED,
		"the selection has '%s' both in %s and in %s, which cannot be added\n  %s", event,
		a_text, b_text, advice);
}

static struct store_measure latest_measure(const SourceList *sources)
{
	const struct source_info *latest = NULL;

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (source->has_event &&
		    (!latest ||
		     (COMPARE(source->selected, latest->selected)
			      ?: COMPARE(source->span.last_end_ns, latest->span.last_end_ns)) > 0))
			latest = source;
	}
	return latest && sources->selection->query.event ? latest->measure
							 : (struct store_measure){ 0 };
}

bool measure_of_event(struct store_measure *measure, const SourceList *sources, const char *event,
		      GError **error)
{
	struct example first = { 0 };

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		for (size_t r = 0; !source->left_out && r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);
			struct example example = { &source->identity, reading->measure };

			if (!reading->primary || !g_str_equal(reading->event, event))
				continue;
			if (!first.source)
				first = example;
			if (!measure_equal(first.measure, example.measure))
				return fail_mixed(event, first, example, error);
		}
	}
	*measure = first.source ? first.measure : latest_measure(sources);
	return true;
}
