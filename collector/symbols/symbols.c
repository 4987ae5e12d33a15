#include "collector/symbols/symbols.h"

#include <xxhash.h>

#include "collector/symbols/debuginfod.h"
#include "collector/symbols/missing.h"
#include "collector/symbols/routes.h"

struct Symbols {
	Store *store;
	Catalog *catalog;
	Debuginfod *debuginfod; /* or NULL */
	struct symbol_routes routes;
};

struct SymbolAnswers {
	GStringChunk *text;
	GPtrArray *frames; /* one array for each question that has an answer */
};

Symbols *symbols_new(Store *store, const char *debuginfod_url, GError **error)
{
	g_autoptr(Symbols) symbols = g_new0(Symbols, 1);

	symbols->catalog = catalog_new(store);
	symbols->store = store;
	symbols->routes = (struct symbol_routes){ store, symbols->catalog };
	if (debuginfod_url) {
		symbols->debuginfod = debuginfod_new(symbols->catalog, debuginfod_url, error);
		if (!symbols->debuginfod)
			return NULL;
	}
	return g_steal_pointer(&symbols);
}

void symbols_free(Symbols *symbols)
{
	g_clear_pointer(&symbols->debuginfod, debuginfod_free);
	catalog_free(symbols->catalog);
	g_free(symbols);
}

void symbols_add_routes(Symbols *symbols, TallyServer *server)
{
	symbol_routes_add(&symbols->routes, server);
}

json_t *symbols_missing(Symbols *symbols, const struct store_query *query, size_t limit,
			GError **error)
{
	return missing_symbols(symbols->store, symbols->catalog, query, limit, error);
}

void symbol_answers_free(SymbolAnswers *answers)
{
	g_string_chunk_free(answers->text);
	g_ptr_array_unref(answers->frames);
	g_free(answers);
}

/* The build IDs for which a debuginfod server may know more than `indexes` do. */
static GPtrArray *unanswered(GHashTable *indexes, enum symbol_detail detail,
			     const struct symbol_question *questions, size_t n_questions)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	GPtrArray *build_ids = g_ptr_array_new();

	for (size_t i = 0; i < n_questions; i++) {
		char *build_id = (char *)questions[i].build_id;

		if (!g_hash_table_add(seen, build_id))
			continue;

		const SymbolIndex *index = g_hash_table_lookup(indexes, build_id);
		if (!index || (detail == SYMBOL_LINES && !index->n_lines))
			g_ptr_array_add(build_ids, build_id);
	}
	return build_ids;
}

static GHashTable *find_indexes(Symbols *symbols, enum symbol_detail detail,
				const struct symbol_question *questions, size_t n_questions,
				int64_t deadline_ns, GError **error)
{
	g_autoptr(GHashTable) indexes = catalog_indexes(symbols->catalog, error);

	if (indexes && symbols->debuginfod) {
		g_autoptr(GPtrArray) wanted = unanswered(indexes, detail, questions, n_questions);

		if (debuginfod_fetch(symbols->debuginfod, wanted, deadline_ns))
			return catalog_indexes(symbols->catalog, error);
	}
	return g_steal_pointer(&indexes);
}

bool symbols_versions(Symbols *symbols, struct symbol_version *files, size_t n_files,
		      int64_t deadline_ns, GError **error)
{
	g_autofree struct symbol_question *questions = g_new0(struct symbol_question, n_files);
	g_autoptr(GHashTable) indexes = NULL;

	for (size_t i = 0; i < n_files; i++) {
		questions[i].build_id = files[i].build_id;
		files[i].version = 0;
	}
	if (!symbols || !n_files)
		return true;
	indexes = find_indexes(symbols, SYMBOL_FUNCTIONS, questions, n_files, deadline_ns, error);
	for (size_t i = 0; indexes && i < n_files; i++) {
		const SymbolIndex *index = g_hash_table_lookup(indexes, files[i].build_id);

		if (index)
			files[i].version =
				XXH3_64bits_withSeed(index->digest, strlen(index->digest),
						     index->has_code_shift) |
				1;
	}
	return indexes;
}

/* A question, and the page that answers it. */
struct lookup {
	const SymbolIndex *index;
	size_t page;
	uint64_t address;
	struct symbol_question *question;
};

static int compare_pages(gconstpointer left, gconstpointer right)
{
	const struct lookup *a = left, *b = right;

	if (a->index != b->index)
		return (uintptr_t)a->index < (uintptr_t)b->index ? -1 : 1;
	return (a->page > b->page) - (a->page < b->page);
}

/* In order of page, so that each is read once however small the cache is. */
static GArray *plan_lookups(GHashTable *indexes, enum symbol_detail detail,
			    struct symbol_question *questions, size_t n_questions)
{
	GArray *lookups = g_array_new(false, false, sizeof(struct lookup));

	for (size_t i = 0; i < n_questions; i++) {
		const SymbolIndex *index = g_hash_table_lookup(indexes, questions[i].build_id);
		uint64_t address = questions[i].address;

		if (!index || (address & TALLY_FILE_OFFSET && !index->has_code_shift))
			continue;
		if (address & TALLY_FILE_OFFSET)
			address += index->code_shift - TALLY_FILE_OFFSET;

		const GArray *starts = index->starts[detail];
		size_t rank = page_rank((uint64_t *)starts->data, starts->len, address);
		struct lookup lookup = { index, rank - 1, address, &questions[i] };

		if (rank)
			g_array_append_val(lookups, lookup);
	}
	g_array_sort(lookups, compare_pages);
	return lookups;
}

static void answer(SymbolAnswers *answers, const Page *page, const struct lookup *lookup)
{
	struct symbol_question *question = lookup->question;
	struct tally_source_frame frames[SYMBOL_MAX_INLINE_DEPTH];
	size_t n_frames = page_find(page, lookup->address, frames);

	if (!n_frames)
		return;
	for (size_t i = 0; i < n_frames; i++) {
		frames[i].name = g_string_chunk_insert_const(answers->text, frames[i].name);
		frames[i].file = g_string_chunk_insert_const(answers->text, frames[i].file);
	}
	question->frames = g_memdup2(frames, n_frames * sizeof(*frames));
	question->n_frames = n_frames;
	g_ptr_array_add(answers->frames, (void *)question->frames);
}

static bool answer_all(Symbols *symbols, SymbolAnswers *answers, enum symbol_detail detail,
		       const GArray *lookups, int64_t deadline_ns, GError **error)
{
	g_autoptr(Page) page = NULL;

	for (size_t i = 0; i < lookups->len; i++) {
		const struct lookup *lookup = &g_array_index(lookups, struct lookup, i);

		if (!page || compare_pages(lookup, lookup - 1) != 0) {
			if (deadline_ns && tally_monotonic_ns() > deadline_ns)
				return tally_fail(
					error, TALLY_ERROR_TIMEOUT,
					"the query ran out of time while reading symbols\n"
					"  ask again, or narrow it with match");
			g_clear_pointer(&page, page_unref);
			page = catalog_page(symbols->catalog, lookup->index, detail, lookup->page,
					    error);
			if (!page)
				return false;
		}
		answer(answers, page, lookup);
	}
	return true;
}

SymbolAnswers *symbols_answer(Symbols *symbols, enum symbol_detail detail,
			      struct symbol_question *questions, size_t n_questions,
			      int64_t deadline_ns, GError **error)
{
	g_autoptr(SymbolAnswers) answers = g_new(SymbolAnswers, 1);

	answers->text = g_string_chunk_new(16 * KIB);
	answers->frames = g_ptr_array_new_with_free_func(g_free);
	for (size_t i = 0; i < n_questions; i++) {
		questions[i].frames = NULL;
		questions[i].n_frames = 0;
	}
	if (!symbols || !n_questions)
		return g_steal_pointer(&answers);

	g_autoptr(GHashTable) indexes =
		find_indexes(symbols, detail, questions, n_questions, deadline_ns, error);
	if (!indexes)
		return NULL;

	g_autoptr(GArray) lookups = plan_lookups(indexes, detail, questions, n_questions);
	if (!answer_all(symbols, answers, detail, lookups, deadline_ns, error))
		return NULL;
	return g_steal_pointer(&answers);
}
