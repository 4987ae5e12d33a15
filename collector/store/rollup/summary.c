#include "collector/store/rollup/summary.h"

#define MAX_SERVICES 1024
#define MAX_SERVICES_BYTES (128 * MIB)
/* Pruning adds to the tree error each time, so a sum may grow this much between times. */
#define GROWTH 4

static guint unnamed_hash(gconstpointer unnamed)
{
	return g_str_hash(((const struct tally_unnamed *)unnamed)->file);
}

static gboolean unnamed_equal(gconstpointer left, gconstpointer right)
{
	const struct tally_unnamed *a = left, *b = right;

	return a->kind == b->kind && a->named_since == b->named_since &&
	       g_str_equal(a->file, b->file);
}

static void unnamed_free(void *unnamed)
{
	g_free((char *)((struct tally_unnamed *)unnamed)->file);
	g_free(unnamed);
}

Summary *summary_new(void)
{
	Summary *summary = g_new(Summary, 1);

	summary->profile = tally_profile_new();
	summary->unnamed = g_hash_table_new_full(unnamed_hash, unnamed_equal, unnamed_free, NULL);
	return summary;
}

void summary_free(Summary *summary)
{
	tally_profile_free(summary->profile);
	g_hash_table_unref(summary->unnamed);
	g_free(summary);
}

void summary_add_unnamed(Summary *summary, const struct tally_unnamed *unnamed)
{
	struct tally_unnamed *sum = g_hash_table_lookup(summary->unnamed, unnamed);

	if (sum) {
		sum->weight += unnamed->weight;
		return;
	}
	sum = g_memdup2(unnamed, sizeof(*unnamed));
	sum->file = g_strdup(unnamed->file);
	g_hash_table_add(summary->unnamed, sum);
}

GArray *summary_list_unnamed(const Summary *summary)
{
	GArray *list = g_array_new(false, false, sizeof(struct tally_unnamed));
	GHashTableIter each;
	void *unnamed;

	g_hash_table_iter_init(&each, summary->unnamed);
	while (g_hash_table_iter_next(&each, &unnamed, NULL))
		g_array_append_vals(list, unnamed, 1);
	return list;
}

static GHashTable *new_sums(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)summary_free);
}

SummarySet *summary_set_new(bool by_service, size_t max_nodes)
{
	SummarySet *set = g_new(SummarySet, 1);

	*set = (SummarySet){ by_service, max_nodes, new_sums(),
			     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) };
	return set;
}

void summary_set_free(SummarySet *set)
{
	g_hash_table_unref(set->sums);
	g_hash_table_unref(set->symbols);
	g_free(set);
}

void summary_set_trim(const SummarySet *set, Summary *sum)
{
	size_t n_nodes;

	tally_profile_nodes(sum->profile, &n_nodes);
	if (n_nodes > GROWTH * set->max_nodes) {
		g_autoptr(TallyProfile) before = sum->profile;

		sum->profile = tally_profile_prune(before, set->max_nodes);
	}
}

static void add_to(const SummarySet *set, Summary *sum, const Summary *summary)
{
	g_autoptr(GArray) unnamed = summary_list_unnamed(summary);

	tally_profile_merge(sum->profile, SIDE_MAIN, summary->profile);
	for (size_t i = 0; i < unnamed->len; i++)
		summary_add_unnamed(sum, &g_array_index(unnamed, struct tally_unnamed, i));
	summary_set_trim(set, sum);
}

Summary *summary_set_whole(SummarySet *set)
{
	g_autoptr(GHashTable) services = NULL;
	Summary *whole = g_hash_table_lookup(set->sums, "");
	GHashTableIter each;
	void *name, *service;

	if (whole && !set->by_service)
		return whole;
	services = set->sums;
	set->sums = new_sums();
	set->by_service = false;
	whole = NULL;
	g_hash_table_iter_init(&each, services);
	while (g_hash_table_iter_next(&each, &name, &service)) {
		if (whole) {
			add_to(set, whole, service);
			g_hash_table_iter_remove(&each);
		} else {
			whole = service;
			g_hash_table_iter_steal(&each);
			g_free(name);
		}
	}
	whole = whole ?: summary_new();
	g_hash_table_insert(set->sums, g_strdup(""), whole);
	return whole;
}

Summary *summary_set_sum(SummarySet *set, const char *service)
{
	Summary *sum;

	if (!set->by_service || !service || summary_set_bytes(set) > MAX_SERVICES_BYTES)
		return summary_set_whole(set);
	sum = g_hash_table_lookup(set->sums, service);
	if (sum)
		return sum;
	if (g_hash_table_size(set->sums) == MAX_SERVICES)
		return summary_set_whole(set);
	sum = summary_new();
	g_hash_table_insert(set->sums, g_strdup(service), sum);
	return sum;
}

void summary_set_add(SummarySet *set, const char *service, const Summary *summary)
{
	add_to(set, summary_set_sum(set, service), summary);
}

u128 summary_set_total(const SummarySet *set, enum tally_value value)
{
	GHashTableIter each;
	u128 total = 0;
	void *sum;

	g_hash_table_iter_init(&each, set->sums);
	while (g_hash_table_iter_next(&each, NULL, &sum))
		total += tally_profile_total(((Summary *)sum)->profile, SIDE_MAIN, value);
	return total;
}

void summary_set_note_symbols(SummarySet *set, const struct symbol_version *symbols)
{
	struct symbol_version *kept;

	if (g_hash_table_contains(set->symbols, symbols->build_id))
		return;
	kept = g_memdup2(symbols, sizeof(*symbols));
	kept->build_id = g_strdup(symbols->build_id);
	g_hash_table_insert(set->symbols, (char *)kept->build_id, kept);
}

size_t summary_set_bytes(const SummarySet *set)
{
	GHashTableIter each;
	size_t bytes = 0;
	void *sum;

	g_hash_table_iter_init(&each, set->sums);
	while (g_hash_table_iter_next(&each, NULL, &sum))
		bytes += tally_profile_bytes(((Summary *)sum)->profile);
	return bytes;
}
