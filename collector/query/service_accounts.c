#include "collector/query/service_accounts.h"

#include <xxhash.h>

#include "tally/wire/event.h"

struct pass {
	const SourceList *sources;
	TallyAudit *audit;
	GHashTable *selected; /* struct tally_facts, by source */
};

void *service_accounts_key(const struct store_source *source, const struct tally_label_set *labels)
{
	const char *path = tally_label_set_value(labels, "cgroup");

	return GSIZE_TO_POINTER(XXH3_64bits_withSeed(path, strlen(path), source->id));
}

void service_accounts_note_samples(SourceList *sources, const struct store_series_facts *row)
{
	if (g_hash_table_add(sources->sampled_cgroups,
			     service_accounts_key(row->source, &row->labels)))
		sources->bytes += 4 * sizeof(void *);
}

static bool is_audited(const void *sources, uint64_t id)
{
	const struct source_info *source = source_list_find(sources, id);

	return source && source->selected && source->has_accounts && source->readings &&
	       !source->left_out;
}

static bool add_cgroup(void *context, const struct store_series_facts *row, GError **error)
{
	struct pass *pass = context;
	const struct source_info *source = source_list_find(pass->sources, row->source->id);
	struct tally_facts *sum = g_hash_table_lookup(pass->selected, source);

	if (!g_hash_table_contains(pass->sources->sampled_cgroups,
				   service_accounts_key(row->source, &row->labels)) &&
	    !tally_selector_matches_label_set(pass->sources->selection->match, &row->labels,
					      row->source->sample_labels))
		return true;
	if (!sum) {
		sum = g_new0(struct tally_facts, 1);
		g_hash_table_insert(pass->selected, (void *)source, sum);
	}
	tally_facts_add(sum, &row->facts);
	return true;
}

static bool add_source(void *context, const struct store_facts *row, GError **error)
{
	static const struct tally_facts nothing;
	const struct pass *pass = context;
	const struct source_info *source = source_list_find(pass->sources, row->source->id);
	struct tally_audit_entry entry = { source->identity.id,
					   source->identity.host,
					   row->event,
					   row->position,
					   row->group,
					   &row->facts,
					   .weight_unit = row->measure.unit };

	if (selection_narrows(pass->sources->selection, &source->identity))
		entry.selected = g_hash_table_lookup(pass->selected, source) ?: &nothing;
	if (row->primary)
		tally_audit_add_cgroups(pass->audit, &entry);
	return true;
}

static bool audit_event(const SourceList *sources, const char *event, bool is_narrowed,
			TallyAudit *audit, GError **error)
{
	g_autoptr(GHashTable) selected = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	struct pass pass = { sources, audit, selected };
	struct store_query query = sources->selection->query;
	Store *store = sources->selection->context->store;

	query.event = event;
	query.match = NULL;
	query.keeps_source = is_audited;
	query.keeps_context = sources;
	return (!is_narrowed || store_series_facts(store, &query, add_cgroup, &pass, error)) &&
	       store_facts(store, &query, add_source, &pass, error);
}

bool service_accounts_audit(const SourceList *sources, TallyAudit *audit, GError **error)
{
	bool is_narrowed = source_list_is_narrowed(sources), has_any = false;

	for (size_t i = 0; i < sources->items->len; i++)
		has_any |= is_audited(
			sources, ((struct source_info *)sources->items->pdata[i])->identity.id);
	return !has_any ||
	       (audit_event(sources, TALLY_CGROUP_THROTTLED, is_narrowed, audit, error) &&
		(!is_narrowed || audit_event(sources, TALLY_CGROUP_CPU, true, audit, error)));
}
