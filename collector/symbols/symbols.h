/*
 * Names that arrive after the samples did: from uploaded files, or from a debuginfod server.
 *
 * Indexes live in the store's documents, so every collector of a store gives the same names. What
 * is held here is only a bounded cache. Any thread may call anything.
 */
#pragma once

#include "collector/store/store.h"
#include "tally/http/http.h"
#include "tally/profile/lines.h"

typedef struct Symbols Symbols;

/* `debuginfod_url` is NULL for none. The store must outlive the result. */
Symbols *symbols_new(Store *store, const char *debuginfod_url, GError **error);
void symbols_free(Symbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Symbols, symbols_free)

/* Adds the routes that upload, list and delete symbols. */
void symbols_add_routes(Symbols *symbols, TallyServer *server);

/* For a planned query, the `limit` files whose missing names cost it the most weight. */
json_t *symbols_missing(Symbols *symbols, const struct store_query *query, size_t limit,
			GError **error);

struct symbol_question {
	const char *build_id; /* "" is allowed, and never has an answer */
	uint64_t address;     /* as in a batch: a function's start, or a location's address */

	/* The answer: innermost first, as addr2line -i prints them. None where nothing is known. */
	const struct tally_source_frame *frames;
	size_t n_frames;
};

enum symbol_detail {
	SYMBOL_FUNCTIONS, /* one frame, with only a name: the function that holds the address */
	SYMBOL_LINES,	  /* that function last, after those inlined into it, each with its line */
};

/* Owns the frames and their text. */
typedef struct SymbolAnswers SymbolAnswers;

/*
 * Answers all of a query's questions at once, in any order. Ask about user files only: a kernel
 * frame's address is an offset, not an ELF address. It fails if the store does, or once the
 * monotonic `deadline_ns` has passed (0 for none). A slow debuginfod server is no failure: its
 * names reach a later query. With NULL for `symbols`, nothing has an answer.
 */
SymbolAnswers *symbols_answer(Symbols *symbols, enum symbol_detail detail,
			      struct symbol_question *questions, size_t n_questions,
			      int64_t deadline_ns, GError **error);
void symbol_answers_free(SymbolAnswers *answers);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SymbolAnswers, symbol_answers_free)

/* Whether symbols that are uploaded later can say anything about the function. */
static inline bool symbols_may_know(const struct tally_function *function)
{
	return function->kind == TALLY_FILE(USER) && *function->build_id;
}

static inline bool symbols_may_name(const struct tally_function *function)
{
	return !*function->name && symbols_may_know(function);
}

/* The symbols that name one file's functions. */
struct symbol_version {
	const char *build_id;
	uint64_t version; /* 0 while there are none. Equal versions give equal names */
};

/* Sets each version to that which symbols_answer() would now use. It fails as that does. */
bool symbols_versions(Symbols *symbols, struct symbol_version *files, size_t n_files,
		      int64_t deadline_ns, GError **error);
