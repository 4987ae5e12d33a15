#include "collector/store/rollup/stacks.h"

/* Pruning takes about this much again for each byte of a profile. */
#define PRUNE_FACTOR 2

/* The rows that the store gave in one call. */
struct block {
	char *service, *comm;
	size_t n_rows;
	struct store_weight rows[];
};

/* Where a node of the tree is in the profile, under the stem that it was last copied to. */
struct copied {
	uint32_t stem, node;
};

/* Symbols cannot be read while the store streams, so the rows are collected first. */
typedef struct {
	const struct store_query *query;
	bool by_service;
	TallyTree *tree;
	GPtrArray *blocks;
	size_t bytes;

	const struct tally_function *functions;
	const struct tally_tree_node *nodes;
	size_t n_functions, n_nodes;
	SymbolAnswers *answers;
	const char **found; /* for each function, the name that late symbols give it, or NULL */
	struct copied *copied;
	uint32_t *pending; /* room for the deepest path */
	uint32_t n_stems;

	/* Of the service in hand: */
	Summary *summary;
	uint32_t *names; /* for each function; 0 until it is needed */
	u128 *unnamed;	 /* each nameless function's own weight */
} Reading;

static void block_free(void *data)
{
	struct block *block = data;

	g_free(block->service);
	g_free(block->comm);
	g_free(block);
}

static void reading_clear(Reading *reading)
{
	tally_tree_free(reading->tree);
	g_ptr_array_unref(reading->blocks);
	g_clear_pointer(&reading->answers, symbol_answers_free);
	g_free((void *)reading->found);
	g_free(reading->copied);
	g_free(reading->pending);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reading, reading_clear)

static bool check_limits(const Reading *reading, size_t more_bytes, GError **error)
{
	return store_query_check(reading->query,
				 reading->bytes + tally_tree_bytes(reading->tree) + more_bytes,
				 error);
}

static bool take_group(void *context, const struct store_group *group, GError **error)
{
	Reading *reading = context;
	size_t size = group->n_rows * sizeof(*group->rows);
	struct block *block;

	if (!size)
		return true;
	block = g_malloc(sizeof(*block) + size);
	block->comm = g_strdup(group->values[0]);
	block->service = g_strdup(reading->by_service ? group->values[1] : "");
	block->n_rows = group->n_rows;
	memcpy(block->rows, group->rows, size);
	g_ptr_array_add(reading->blocks, block);
	reading->bytes += sizeof(*block) + size;
	return check_limits(reading, 0, error);
}

/* The versions are read first, so that symbols which change meanwhile make the result stale. */
static bool find_names(Reading *reading, Symbols *symbols, SummarySet *into, GError **error)
{
	g_autofree struct symbol_question *asked =
		g_new(struct symbol_question, reading->n_functions);
	g_autofree struct symbol_version *files =
		g_new(struct symbol_version, reading->n_functions);
	int64_t deadline_ns = reading->query->deadline_ns;
	size_t n_asked = 0;

	for (size_t i = 0; i < reading->n_functions; i++) {
		const struct tally_function *function = &reading->functions[i];

		if (!symbols_may_name(function))
			continue;
		files[n_asked] = (struct symbol_version){ function->build_id };
		asked[n_asked++] = (struct symbol_question){ function->build_id, function->start };
	}
	if (!symbols_versions(symbols, files, n_asked, deadline_ns, error))
		return false;
	reading->answers =
		symbols_answer(symbols, SYMBOL_FUNCTIONS, asked, n_asked, deadline_ns, error);
	reading->found = g_new0(const char *, reading->n_functions);
	for (size_t i = 0, next = 0; reading->answers && i < reading->n_functions; i++) {
		if (!symbols_may_name(&reading->functions[i]))
			continue;
		summary_set_note_symbols(into, &files[next]);
		reading->found[i] = asked[next].n_frames ? asked[next].frames[0].name : NULL;
		next++;
	}
	return reading->answers;
}

static uint32_t name_of(const Reading *reading, uint32_t index)
{
	if (!reading->names[index]) {
		struct tally_function function = reading->functions[index];

		function.name = reading->found[index] ?: function.name;
		reading->names[index] =
			tally_profile_function(reading->summary->profile, &function);
	}
	return reading->names[index];
}

static uint32_t copy_stack(const Reading *reading, uint32_t from)
{
	size_t n_pending = 0;
	uint32_t node;

	for (; reading->copied[from].stem != reading->n_stems; from = reading->nodes[from].parent)
		reading->pending[n_pending++] = from;
	node = reading->copied[from].node;
	while (n_pending) {
		from = reading->pending[--n_pending];
		node = tally_profile_child(reading->summary->profile, node,
					   name_of(reading, reading->nodes[from].function));
		reading->copied[from] = (struct copied){ reading->n_stems, node };
	}
	return node;
}

static void copy_block(Reading *reading, const struct block *block, const struct block *before)
{
	TallyProfile *profile = reading->summary->profile;

	if (!before || !g_str_equal(block->comm, before->comm))
		reading->copied[0] =
			(struct copied){ ++reading->n_stems,
					 tally_profile_stem(profile, block->comm, NULL) };
	for (const struct store_weight *row = block->rows; row < block->rows + block->n_rows;
	     row++) {
		if (!row->samples && !row->weight)
			continue;
		tally_profile_add(profile, SIDE_MAIN, copy_stack(reading, row->node), row->samples,
				  row->weight);
		if (row->node)
			reading->unnamed[reading->nodes[row->node].function] += row->weight;
	}
}

/* Adds the service of the block `*next`, and moves on past its blocks. */
static bool add_service(Reading *reading, size_t *next, SummarySet *into, GError **error)
{
	struct block *const *blocks = (struct block **)reading->blocks->pdata;
	const struct block *first = blocks[*next], *before = NULL;
	g_autoptr(Summary) summary = reading->summary = summary_new();
	g_autofree uint32_t *names = reading->names = g_new0(uint32_t, reading->n_functions);
	g_autofree u128 *unnamed = reading->unnamed = g_new0(u128, reading->n_functions);

	for (; *next < reading->blocks->len && g_str_equal(blocks[*next]->service, first->service);
	     before = blocks[(*next)++]) {
		copy_block(reading, blocks[*next], before);
		if (!check_limits(reading, PRUNE_FACTOR * tally_profile_bytes(summary->profile),
				  error))
			return false;
	}
	for (size_t i = 0; i < reading->n_functions; i++) {
		const struct tally_function *function = &reading->functions[i];

		if (names[i] && unnamed[i] && !*function->name)
			summary_add_unnamed(summary,
					    &(struct tally_unnamed){ function->kind, function->file,
								     unnamed[i],
								     reading->found[i] != NULL });
	}
	/* Pruning it by itself adds less to the error than pruning the sum would. */
	summary_set_trim(into, summary);
	summary_set_add(into, reading->by_service ? first->service : NULL, summary);
	return true;
}

static int compare_blocks(const void *left, const void *right)
{
	const struct block *a = *(struct block *const *)left, *b = *(struct block *const *)right;

	return strcmp(a->service, b->service) ?: strcmp(a->comm, b->comm);
}

bool stacks_summarize(Store *store, Symbols *symbols, const struct store_query *query,
		      SummarySet *into, GError **error)
{
	const char *const by[] = { TALLY_PROCESS_LABEL, into->by_service ? SERVICE_LABEL : NULL,
				   NULL };
	g_auto(Reading) reading = { query, into->by_service, tally_tree_new(),
				    g_ptr_array_new_with_free_func(block_free) };

	if (!store_stacks(store, query, by, reading.tree, take_group, &reading, error))
		return false;
	reading.functions = tally_tree_functions(reading.tree, &reading.n_functions);
	reading.nodes = tally_tree_nodes(reading.tree, &reading.n_nodes);
	if (!find_names(&reading, symbols, into, error))
		return false;
	reading.copied = g_new0(struct copied, reading.n_nodes);
	reading.pending = g_new(uint32_t, reading.n_nodes);
	g_ptr_array_sort(reading.blocks, compare_blocks);
	for (size_t next = 0; next < reading.blocks->len;)
		if (!add_service(&reading, &next, into, error))
			return false;
	return true;
}
