#include "collector/export/piece.h"

#include "collector/query/service_accounts.h"

static bool is_account(const char *event)
{
	return g_str_equal(event, TALLY_CGROUP_CPU) || g_str_equal(event, TALLY_CGROUP_THROTTLED);
}

bool export_has_event(const Selection *selection, const char *event)
{
	return selection_has_event(selection, event) || is_account(event);
}

void piece_note_cgroup(GHashTable *sampled_cgroups, const struct store_series_facts *row)
{
	if (row->facts.sum[SUM_KEPT])
		g_hash_table_add(sampled_cgroups, service_accounts_key(row->source, &row->labels));
}

bool piece_label_values(const struct piece *piece, const char *event, const char **values,
			const struct tally_label_set *labels)
{
	const char *const *names = piece->source->sample_labels;

	export_label_values(piece->source, labels, values);
	if (tally_selector_matches_label_set(piece->selection->match, labels, names))
		return true;
	/* A cgroup's account is named after its busiest service, which may be someone else's. */
	for (size_t i = 0; names[i]; i++)
		if (g_str_has_prefix(names[i], "service_"))
			values[i] = "";
	return is_account(event) &&
	       g_hash_table_contains(piece->sampled_cgroups,
				     service_accounts_key(piece->source, labels));
}

static bool add_facts(void *context, const struct store_facts *row, GError **error)
{
	struct piece *piece = context;
	struct store_facts copy = *row;

	if (!export_has_event(piece->selection, row->event))
		return true;
	copy.source = piece->source;
	copy.event = g_string_chunk_insert_const(piece->text, row->event);
	copy.measure.unit = g_string_chunk_insert_const(piece->text, row->measure.unit);
	g_array_append_val(piece->facts, copy);
	return selection_check(piece->selection, piece->facts->len * sizeof(copy), error);
}

static int compare_facts(const void *left, const void *right)
{
	const struct store_facts *a = left, *b = right;

	return COMPARE(a->bucket_ns, b->bucket_ns) ?: COMPARE(a->position, b->position) ?: strcmp(a->event, b->event);
}

bool piece_write(struct piece *piece, bool has_raw, GError **error)
{
	g_autoptr(GArray) facts = g_array_new(false, false, sizeof(struct store_facts));
	g_autoptr(GStringChunk) text = g_string_chunk_new(KIB);
	bool written = false;

	piece->facts = facts;
	piece->text = text;
	if (!store_facts(piece->selection->context->store, &piece->selection->query, add_facts,
			 piece, error))
		return false;
	g_array_sort(facts, compare_facts);
	return !facts->len || ((!has_raw || raw_write(piece, &written, error)) &&
			       (written || summed_write(piece, error)));
}
