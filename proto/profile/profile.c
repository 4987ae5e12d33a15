#include "proto/profile/model.h"
#include "tally/base/text.h"

struct further_leaf {
	uint32_t node, labels;
	uint32_t leaf; /* its index plus one */
};

static void init_leaves(struct side *side)
{
	side->leaves = g_array_new(false, false, sizeof(struct leaf));
	tally_intern_init(&side->further_leaves, offsetof(struct further_leaf, leaf),
			  sizeof(struct further_leaf));
}

static uint32_t append_name(TallyProfile *profile, const char *text, enum tally_kind kind)
{
	struct tally_name name = { g_string_chunk_insert(profile->text, text), kind };

	profile->text_bytes += strlen(text);
	g_array_append_val(profile->names, name);
	return profile->names->len - 1;
}

TallyProfile *tally_profile_new(void)
{
	TallyProfile *profile = g_new0(TallyProfile, 1);

	trie_init(&profile->trie);
	profile->names = g_array_new(false, false, sizeof(struct tally_name));
	profile->functions = g_hash_table_new(g_str_hash, g_str_equal);
	profile->processes = g_hash_table_new(g_str_hash, g_str_equal);
	profile->text = g_string_chunk_new(64 * KIB);
	profile->shown = g_string_new(NULL);
	profile->printable = g_string_new(NULL);
	profile->known_text = g_hash_table_new(g_str_hash, g_str_equal);
	tally_intern_init(&profile->sites, offsetof(struct site, name), sizeof(struct site));
	tally_intern_init(&profile->label_sets, sizeof(char *), sizeof(char *));
	for (int side = 0; side < TALLY_SIDES; side++) {
		init_leaves(&profile->sides[side]);
		profile->sides[side].leaf_of_node = g_array_new(false, true, sizeof(uint32_t));
		for (int value = 0; value < TALLY_VALUES; value++)
			profile->sides[side].corrections[value] =
				g_array_new(false, true, sizeof(struct tally_cost));
	}
	append_name(profile, NAME_ROOT, KIND_MARKER);
	return profile;
}

void tally_profile_free(TallyProfile *profile)
{
	trie_clear(&profile->trie);
	g_array_unref(profile->names);
	g_hash_table_unref(profile->functions);
	g_hash_table_unref(profile->processes);
	g_clear_pointer(&profile->sights, g_array_unref);
	g_string_chunk_free(profile->text);
	g_string_free(profile->shown, true);
	g_string_free(profile->printable, true);
	g_hash_table_unref(profile->known_text);
	tally_intern_clear(&profile->sites);
	tally_intern_clear(&profile->label_sets);
	for (int side = 0; side < TALLY_SIDES; side++) {
		g_array_unref(profile->sides[side].leaves);
		tally_intern_clear(&profile->sides[side].further_leaves);
		g_array_unref(profile->sides[side].leaf_of_node);
		for (int value = 0; value < TALLY_VALUES; value++)
			g_array_unref(profile->sides[side].corrections[value]);
	}
	g_free(profile);
}

uint32_t tally_profile_name(TallyProfile *profile, const char *text, enum tally_kind kind)
{
	GHashTable *index = kind == KIND_PROCESS ? profile->processes : profile->functions;
	struct tally_name *known;
	uint32_t name = GPOINTER_TO_UINT(g_hash_table_lookup(index, text));

	/* Text that is known is printable already. */
	if (!name) {
		tally_text_append_printable(g_string_truncate(profile->printable, 0), text);
		name = GPOINTER_TO_UINT(g_hash_table_lookup(index, profile->printable->str));
	}
	if (!name) {
		name = append_name(profile, profile->printable->str, kind);
		g_hash_table_insert(index, (char *)profile_name_at(profile, name)->text,
				    GUINT_TO_POINTER(name));
	}
	known = &g_array_index(profile->names, struct tally_name, name);
	known->kind = MAX(known->kind, kind);
	return name;
}

const char *profile_intern(TallyProfile *profile, const char *text)
{
	char *known = g_hash_table_lookup(profile->known_text, text);

	if (!known) {
		known = g_string_chunk_insert(profile->text, text);
		profile->text_bytes += strlen(text) + 3 * sizeof(known);
		g_hash_table_add(profile->known_text, known);
	}
	return known;
}

enum tally_kind profile_function_kind(const struct tally_function *function)
{
	static const enum tally_kind kinds[TALLY_FILE_KINDS] = {
		[TALLY_FILE(NONE)] = KIND_USER,	    [TALLY_FILE(USER)] = KIND_USER,
		[TALLY_FILE(KERNEL)] = KIND_KERNEL, [TALLY_FILE(JIT)] = KIND_JIT,
		[TALLY_FILE(PYTHON)] = KIND_PYTHON, [TALLY_FILE(RUBY)] = KIND_RUBY,
		[TALLY_FILE(PHP)] = KIND_PHP,	    [TALLY_FILE(JAVA)] = KIND_JAVA,
		[TALLY_FILE(JS)] = KIND_JS,
	};

	if (function->kind == TALLY_FILE(NONE) && (!*function->name || *function->name == '['))
		return KIND_MARKER;
	return (unsigned)function->kind < TALLY_FILE_KINDS ? kinds[function->kind] : KIND_USER;
}

uint32_t tally_profile_function(TallyProfile *profile, const struct tally_function *function)
{
	if (tally_lens_groups_files(profile->lens))
		return profile_name_file(profile, function, profile_function_kind(function));
	tally_function_display(g_string_truncate(profile->shown, 0), function);
	return tally_profile_name(profile, profile->shown->str, profile_function_kind(function));
}

uint32_t tally_profile_child(TallyProfile *profile, uint32_t parent, uint32_t name)
{
	return trie_intern(&profile->trie, parent, name);
}

uint32_t tally_profile_stem(TallyProfile *profile, const char *comm, const char *marker)
{
	uint32_t node = 0;

	if (comm && *comm)
		node = tally_profile_child(profile, node,
					   tally_profile_name(profile, comm, KIND_PROCESS));
	if (marker && *marker)
		node = tally_profile_child(profile, node,
					   tally_profile_name(profile, marker, KIND_MARKER));
	return node;
}

static struct leaf *find_leaf(struct side *own, uint32_t node, uint32_t labels)
{
	uint32_t *first = &g_array_index(own->leaf_of_node, uint32_t, node);
	struct leaf added = { .node = node, .labels = labels }, *head;
	struct further_leaf *further;

	if (!*first)
		*first = g_array_append_val(own->leaves, added)->len;
	head = &g_array_index(own->leaves, struct leaf, *first - 1);
	if (head->labels == labels)
		return head;
	further = tally_intern_row(
		&own->further_leaves,
		tally_intern_add(&own->further_leaves, &(struct further_leaf){ node, labels }));
	if (!further->leaf) {
		added.next = head->next;
		further->leaf = head->next = own->leaves->len + 1;
		g_array_append_val(own->leaves, added);
	}
	return &g_array_index(own->leaves, struct leaf, further->leaf - 1);
}

GArray *profile_take_leaves(TallyProfile *profile, enum tally_side side)
{
	struct side *own = &profile->sides[side];
	GArray *leaves = own->leaves;

	tally_intern_clear(&own->further_leaves);
	init_leaves(own);
	g_array_set_size(own->leaf_of_node, 0);
	memset(own->total, 0, sizeof(own->total));
	return leaves;
}

void tally_profile_add(TallyProfile *profile, enum tally_side side, uint32_t node, u128 samples,
		       u128 weight)
{
	tally_profile_add_labelled(profile, side, node, 0, samples, weight);
}

void tally_profile_add_labelled(TallyProfile *profile, enum tally_side side, uint32_t node,
				uint32_t labels, u128 samples, u128 weight)
{
	struct side *own = &profile->sides[side];
	struct leaf *leaf;

	/* A stack of no frames could not be written in every format. */
	if (!node)
		node = tally_profile_stem(profile, NULL,
					  tally_ending_marker(TALLY_ENDING(MISSING)));
	if (node >= own->leaf_of_node->len)
		g_array_set_size(own->leaf_of_node, profile->trie.capacity);
	leaf = find_leaf(own, node, labels);
	leaf->value[VALUE_SAMPLES] += samples;
	leaf->value[VALUE_WEIGHT] += weight;
	own->total[VALUE_SAMPLES] += samples;
	own->total[VALUE_WEIGHT] += weight;
}

void tally_profile_add_facts(TallyProfile *profile, enum tally_side side,
			     const struct tally_facts *facts)
{
	struct sampling *sampling = &profile->sampling[side];

	profile->compared |= side == SIDE_BASE;
	sampling->kept += facts->sum[SUM_KEPT];
	sampling->kept_weight += facts->sum[SUM_KEPT_WEIGHT];
	sampling->weight_squares += facts->real[REAL_WEIGHT_SQUARES];
	if (facts->low[LOW_PERIOD])
		sampling->least_weight =
			MIN(sampling->least_weight ?: UINT64_MAX, facts->low[LOW_PERIOD]);
	sampling->most_weight = MAX(sampling->most_weight, facts->high[HIGH_PERIOD]);
	sampling->unknown |= (facts->flags & TALLY_FLAG(LOSS_UNKNOWN)) != 0;
	sampling->estimated_weight += facts->sum[SUM_ESTIMATED_WEIGHT];
}

u128 tally_profile_total(const TallyProfile *profile, enum tally_side side, enum tally_value value)
{
	return profile->sides[side].total[value];
}

size_t tally_profile_bytes(const TallyProfile *profile)
{
	size_t bytes = trie_bytes(&profile->trie) + profile->text_bytes +
		       profile->names->len * 3 * sizeof(struct tally_name) +
		       tally_intern_bytes(&profile->sites) +
		       tally_intern_bytes(&profile->label_sets);

	if (profile->sights)
		bytes += profile->sights->len * g_array_get_element_size(profile->sights);
	for (int side = 0; side < TALLY_SIDES; side++)
		bytes += profile->sides[side].leaves->len * sizeof(struct leaf) +
			 tally_intern_bytes(&profile->sides[side].further_leaves) +
			 profile->sides[side].leaf_of_node->len * sizeof(uint32_t) +
			 profile->sides[side].corrections[0]->len *
				 sizeof(struct tally_cost[TALLY_VALUES]);
	return bytes;
}

const struct tally_name *tally_profile_names(const TallyProfile *profile, size_t *n_names)
{
	*n_names = profile->names->len;
	return profile_name_at(profile, 0);
}

uint32_t tally_profile_find(const TallyProfile *profile, const char *text)
{
	g_autofree char *printable = tally_text_printable(text);
	uint32_t name = GPOINTER_TO_UINT(g_hash_table_lookup(profile->functions, printable));

	return name ? name : TALLY_NO_NAME;
}

const struct leaf *profile_first_leaf(const TallyProfile *profile, enum tally_side side,
				      uint32_t node)
{
	const struct side *own = &profile->sides[side];
	uint32_t slot = 0;

	if (node < own->leaf_of_node->len)
		slot = g_array_index(own->leaf_of_node, uint32_t, node);
	return slot ? &g_array_index(own->leaves, struct leaf, slot - 1) : NULL;
}

u128 profile_self(const TallyProfile *profile, enum tally_side side, uint32_t node,
		  enum tally_value value)
{
	u128 self = 0;

	for (const struct leaf *leaf = profile_first_leaf(profile, side, node); leaf;
	     leaf = profile_next_leaf(profile, side, leaf))
		self += leaf->value[value];
	return self;
}

u128 *profile_node_totals(const TallyProfile *profile, enum tally_side side, enum tally_value value)
{
	const GArray *leaves = profile->sides[side].leaves;
	u128 *totals = g_new0(u128, profile->trie.n_nodes);

	for (size_t i = 0; i < leaves->len; i++) {
		const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

		totals[leaf->node] += leaf->value[value];
	}
	for (size_t node = profile->trie.n_nodes - 1; node > 0; node--)
		totals[profile->trie.nodes[node].parent] += totals[node];
	return totals;
}

uint32_t *profile_node_sizes(const TallyProfile *profile)
{
	uint32_t *sizes = g_new0(uint32_t, profile->trie.n_nodes);

	for (size_t node = profile->trie.n_nodes - 1; node > 0; node--)
		sizes[profile->trie.nodes[node].parent] += ++sizes[node];
	sizes[0]++;
	return sizes;
}

u128 tally_profile_stack_value(const TallyProfile *profile, enum tally_side side, uint32_t node,
			       enum tally_value value)
{
	return profile_self(profile, side, node, value);
}
