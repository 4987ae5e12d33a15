#include "collector/query/pruned.h"

#include "collector/store/rollup/read.h"
#include "collector/store/rollup/trim.h"

bool pruned_trim(Selection *selection, bool *trimmed, GError **error)
{
	struct store_query *query = &selection->query;
	struct tally_range planned = { query->from_ns, query->to_ns };

	if (!rollup_trim(selection->context->rollups, query, error))
		return false;
	if (query->from_ns != planned.from_ns)
		selection->asked.from_ns = query->from_ns;
	if (query->to_ns != planned.to_ns)
		selection->asked.to_ns = query->to_ns;
	*trimmed = query->from_ns != planned.from_ns || query->to_ns != planned.to_ns;
	return true;
}

static GArray *list_sources(const Answer *answer)
{
	GArray *sources = g_array_new(false, false, sizeof(struct rollup_source));

	for (size_t i = 0; i < answer->sources->items->len; i++) {
		const struct source_info *info = answer->sources->items->pdata[i];
		struct rollup_source source;

		if (!info->selected || info->left_out || !info->readings)
			continue;
		source = rollup_source_of(&answer->selection->query, &info->identity);
		for (size_t r = 0; r < source_info_n_readings(info); r++)
			if (source_info_reading(info, r)->primary)
				rollup_source_add(&source, &source_info_reading(info, r)->facts);
		g_array_append_val(sources, source);
	}
	return sources;
}

bool pruned_add_stacks(TallyProfile *profile, const Answer *answer, bool *served, GError **error)
{
	const Selection *selection = answer->selection;
	g_autoptr(GArray) sources = list_sources(answer), unnamed = NULL;
	g_autoptr(SummarySet) set = NULL;
	const Summary *sum;

	if (!rollup_read(selection->context->rollups, &selection->query, sources, &set, error))
		return false;
	*served = set;
	if (!set)
		return true;
	sum = summary_set_whole(set);
	unnamed = summary_list_unnamed(sum);
	tally_audit_set_unnamed(answer->auditing, answer->event, (const void *)unnamed->data,
				unnamed->len);
	tally_profile_merge(profile, SIDE_MAIN, sum->profile);
	return true;
}
