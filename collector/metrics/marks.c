#include "collector/metrics/marks.h"

#include <xxhash.h>

/* Past this, all are forgotten and found again as they come. Each takes about 16 bytes. */
#define MAX_REMEMBERED 200000
/* An upload waits for its batches' symbols, and for half of this for a debuginfod server. */
#define SYMBOLS_TIMEOUT_NS NS_PER_S

struct Marks {
	const TallyLens *lens;
	GMutex lock;
	GHashTable *remembered; /* from a function's hash to its marks plus one */
};

static uint64_t hash_of(const struct tally_function *function)
{
	const char *texts[] = { function->name, function->file, function->build_id };
	uint64_t hash = function->start;

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		hash = XXH3_64bits_withSeed(texts[i], strlen(texts[i]), hash);
	return hash;
}

NamedBatch named_batch_new(const TallyBatch *batch, Symbols *symbols)
{
	size_t n = batch->n_functions, n_questions = 0;
	g_autofree struct symbol_question *questions = g_new(struct symbol_question, n);
	const struct symbol_question *asked = questions;
	NamedBatch named = { batch, g_memdup2(batch->functions, n * sizeof(*batch->functions)),
			     g_new(uint64_t, n) };

	for (size_t i = 0; i < n; i++)
		if (symbols_may_name(&batch->functions[i]))
			questions[n_questions++] =
				(struct symbol_question){ batch->functions[i].build_id,
							  batch->functions[i].start };
	named.answers = symbols_answer(symbols, SYMBOL_FUNCTIONS, questions, n_questions,
				       tally_monotonic_ns() + SYMBOLS_TIMEOUT_NS, NULL);
	for (size_t i = 0; i < n; i++) {
		if (named.answers && symbols_may_name(&batch->functions[i])) {
			named.functions[i].name = asked->n_frames ? asked->frames[0].name : "";
			asked++;
		}
		named.hashes[i] = hash_of(&named.functions[i]);
	}
	return named;
}

void named_batch_clear(NamedBatch *named)
{
	g_free(named->functions);
	g_free(named->hashes);
	g_clear_pointer(&named->answers, symbol_answers_free);
}

Marks *marks_new(const TallyLens *lens)
{
	Marks *marks = g_new0(Marks, 1);

	marks->lens = lens;
	g_mutex_init(&marks->lock);
	marks->remembered = g_hash_table_new(NULL, NULL);
	return marks;
}

void marks_free(Marks *marks)
{
	g_hash_table_unref(marks->remembered);
	g_mutex_clear(&marks->lock);
	g_free(marks);
}

static void remember(Marks *marks, uint64_t hash, unsigned found)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&marks->lock);

	if (g_hash_table_size(marks->remembered) == MAX_REMEMBERED)
		g_hash_table_remove_all(marks->remembered);
	g_hash_table_insert(marks->remembered, GSIZE_TO_POINTER(hash), GUINT_TO_POINTER(found + 1));
}

/* Patterns are matched outside the lock, so that one host's new names hold up no other's upload. */
static uint8_t *mark_functions(Marks *marks, const NamedBatch *named)
{
	size_t n = named->batch->n_functions;
	uint8_t *found = g_new0(uint8_t, n + 1);

	g_mutex_lock(&marks->lock);
	for (size_t i = 0; i < n; i++)
		found[i] = GPOINTER_TO_UINT(
			g_hash_table_lookup(marks->remembered, GSIZE_TO_POINTER(named->hashes[i])));
	g_mutex_unlock(&marks->lock);
	for (size_t i = 0; i < n; i++) {
		if (found[i]) {
			found[i]--;
			continue;
		}
		found[i] = tally_lens_mark_function(marks->lens, &named->functions[i]);
		remember(marks, named->hashes[i], found[i]);
	}
	return found;
}

uint8_t *marks_of_nodes(Marks *marks, const NamedBatch *named)
{
	const TallyBatch *batch = named->batch;
	g_autofree uint8_t *of_functions = mark_functions(marks, named);
	uint8_t *of_nodes = g_new0(uint8_t, batch->n_nodes + 1);

	for (size_t node = 1; node < batch->n_nodes; node++)
		of_nodes[node] =
			of_nodes[batch->nodes[node].parent] |
			of_functions[batch->locations[batch->nodes[node].location].function];
	return of_nodes;
}
