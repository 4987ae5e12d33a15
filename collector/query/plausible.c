#include "collector/query/plausible.h"

#include "tally/audit/plausible.h"

static bool is_plausible(const struct source_info *source)
{
	for (size_t i = 0; i < source_info_n_readings(source); i++) {
		const struct reading *reading = source_info_reading(source, i);

		if (!tally_facts_are_plausible(&reading->facts, reading->event))
			return false;
	}
	return true;
}

/* Whether there are several hosts, and anything plausible to keep. */
static bool has_others(const SourceList *sources)
{
	const char *first = NULL;
	bool several = false, plausible = false;

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (!source->readings)
			continue;
		first = first ?: source->machine;
		several |= first != source->machine;
		plausible = plausible || is_plausible(source);
	}
	return several && plausible;
}

void plausible_keep_only(Selection *selection, SourceList *sources)
{
	if (!has_others(sources))
		return;
	for (size_t i = 0; i < sources->items->len; i++) {
		struct source_info *source = sources->items->pdata[i];

		if (is_plausible(source))
			continue;
		source->left_out = true;
		selection_leave_out(selection, source->identity.id);
	}
}
