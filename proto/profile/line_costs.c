#include "tally/profile/line_costs.h"

#include "proto/profile/model.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct row_key {
	const char *source_file, *file, *build_id;
	uint32_t line;
	uint16_t kind, takes_symbols;
};

struct inlined_row {
	const char *name, *source_file;
	uint32_t line, row;
	u128 self; /* no part of the key */
};

static struct row_key key_of(const TallyProfile *profile, uint32_t name)
{
	const struct tally_name *known = profile_name_at(profile, name);
	const struct site *site = profile_site(profile, known);

	if (site && site->line)
		return (struct row_key){ site->source_file, "", "", site->line };
	return (struct row_key){
		"",	     site ? site->file : "",	 site ? site->build_id : "", 0,
		known->kind, site && site->takes_symbols
	};
}

/* Makes the rows, and gives each of the profile's names its row or TALLY_NO_SLOT. */
static uint32_t *assign_rows(TallyLineCosts *costs, const TallyProfile *profile, uint32_t wanted)
{
	uint32_t *slots = g_new(uint32_t, profile->names->len);
	g_autoptr(GHashTable) builds = g_hash_table_new(NULL, NULL);
	struct tally_intern keys;

	for (uint32_t name = 0; name < profile->names->len; name++)
		slots[name] = TALLY_NO_SLOT;
	tally_intern_init(&keys, sizeof(struct row_key), sizeof(struct row_key));
	for (uint32_t node = 1; node < profile->trie.n_nodes; node++) {
		uint32_t name = profile->trie.nodes[node].function;

		if (slots[name] != TALLY_NO_SLOT || profile_plain_name(profile, name) != wanted)
			continue;

		const struct site *site = profile_site(profile, profile_name_at(profile, name));
		struct row_key key = key_of(profile, name);
		struct tally_line_cost row = { key.source_file, key.line, key.file,
					       key.build_id,	key.kind, key.takes_symbols };

		slots[name] = tally_intern_add(&keys, &key);
		if (slots[name] == costs->rows->len)
			g_array_append_val(costs->rows, row);
		if (key.line && *site->build_id && g_hash_table_add(builds, (char *)site->build_id))
			g_ptr_array_add(costs->build_ids, (char *)site->build_id);
	}
	tally_intern_clear(&keys);
	return slots;
}

/* The innermost frame of the stack that a profile of functions has too. */
static uint32_t past_inlined(const TallyProfile *profile, uint32_t node)
{
	while (node && !profile_plain_name(profile, profile->trie.nodes[node].function))
		node = profile->trie.nodes[node].parent;
	return node;
}

static void add_inlined(struct tally_intern *inlined, const TallyProfile *profile, uint32_t row,
			uint32_t node, u128 value)
{
	const struct tally_name *name =
		profile_name_at(profile, profile->trie.nodes[node].function);
	const struct site *site = profile_site(profile, name);
	struct inlined_row key = { name->text, site->source_file, site->line, row };

	((struct inlined_row *)tally_intern_row(inlined, tally_intern_add(inlined, &key)))->self +=
		value;
}

static void add_up(TallyLineCosts *costs, const TallyProfile *profile, const uint32_t *slots,
		   enum tally_value value, struct tally_intern *inlined)
{
	const GArray *leaves = profile->sides[SIDE_MAIN].leaves;
	const struct tally_tree_node *nodes = profile->trie.nodes;
	g_autoptr(TallyCostWalk) walk = tally_cost_walk_new(costs->rows->len);
	g_autofree struct tally_cost *sums = g_new0(struct tally_cost, costs->rows->len);
	g_autofree bool *holds = g_new0(bool, profile->trie.n_nodes);

	tally_cost_walk_extend(walk, nodes, profile->trie.n_nodes, slots);
	for (size_t node = 1; node < profile->trie.n_nodes; node++)
		holds[node] =
			holds[nodes[node].parent] || slots[nodes[node].function] != TALLY_NO_SLOT;
	for (size_t i = 0; i < leaves->len; i++) {
		const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);
		uint32_t node = past_inlined(profile, leaf->node),
			 row = slots[nodes[node].function];

		if (!holds[node])
			continue;
		tally_cost_walk_add(walk, node, leaf->value[value], sums);
		costs->cost.total += leaf->value[value];
		if (row != TALLY_NO_SLOT && node != leaf->node)
			add_inlined(inlined, profile, row, leaf->node, leaf->value[value]);
	}
	for (size_t row = 0; row < costs->rows->len; row++) {
		g_array_index(costs->rows, struct tally_line_cost, row).cost = sums[row];
		costs->cost.self += sums[row].self;
	}
}

static int compare_inlined(const void *left, const void *right)
{
	const struct inlined_row *a = left, *b = right;

	return COMPARE(b->self, a->self) ?: strcmp(a->source_file, b->source_file)
	       ?: COMPARE(a->line, b->line) ?: strcmp(a->name, b->name);
}

static void deal_inlined(TallyLineCosts *costs, struct tally_intern *inlined)
{
	if (inlined->n_rows)
		qsort(inlined->rows, inlined->n_rows, sizeof(struct inlined_row), compare_inlined);
	for (uint32_t i = 0; i < inlined->n_rows; i++) {
		const struct inlined_row *one = tally_intern_row(inlined, i);
		GArray **list =
			&g_array_index(costs->rows, struct tally_line_cost, one->row).inlined;
		struct tally_inlined_cost cost = { one->name, one->source_file, one->line,
						   one->self };

		*list = *list ?: g_array_new(false, false, sizeof(cost));
		g_array_append_val(*list, cost);
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct tally_line_cost *a = left, *b = right;

	return COMPARE(b->cost.total, a->cost.total) ?: strcmp(a->source_file, b->source_file)
	       ?: COMPARE(a->line, b->line) ?: strcmp(a->file, b->file)
	       ?: strcmp(a->build_id, b->build_id) ?: COMPARE(a->kind, b->kind);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

TallyLineCosts tally_line_costs(const TallyProfile *profile, const char *function,
				enum tally_value value)
{
	TallyLineCosts costs = { .rows = g_array_new(false, false, sizeof(struct tally_line_cost)),
				 .build_ids = g_ptr_array_new() };
	uint32_t wanted = tally_profile_find(profile, function);
	g_autofree uint32_t *slots = assign_rows(&costs, profile, wanted);
	struct tally_intern inlined;

	if (!costs.rows->len)
		return costs;
	costs.name = profile_name_at(profile, wanted);
	tally_intern_init(&inlined, offsetof(struct inlined_row, row) + sizeof(uint32_t),
			  sizeof(struct inlined_row));
	add_up(&costs, profile, slots, value, &inlined);
	deal_inlined(&costs, &inlined);
	tally_intern_clear(&inlined);
	g_array_sort(costs.rows, compare_rows);
	g_ptr_array_sort(costs.build_ids, compare_texts);
	return costs;
}

void tally_line_costs_clear(TallyLineCosts *costs)
{
	for (size_t i = 0; costs->rows && i < costs->rows->len; i++)
		g_clear_pointer(&g_array_index(costs->rows, struct tally_line_cost, i).inlined,
				g_array_unref);
	g_clear_pointer(&costs->rows, g_array_unref);
	g_clear_pointer(&costs->build_ids, g_ptr_array_unref);
}
