/* What a query is about: events, captures, a selector and a range, planned against the store. */
#pragma once

#include "collector/store/store.h"
#include "collector/symbols/symbols.h"

#define DEFAULT_CAPTURE "default"
#define DEFAULT_EVENT "cpu-clock"
#define EVERY_EVENT "*"

/* What queries read from, and their limits. */
struct archive {
	Store *store;
	Symbols *symbols;
	int64_t host_expiry_ns, timeout_ns;
	size_t max_bytes;
};

/* As the user wrote it, with NULL for a default. It must outlive the selection. */
struct selection_text {
	const char *const *events;
	const char *from, *to, *match, *captures;
	bool all_captures; /* what no `captures` means, in place of the default one */
};

typedef struct Selection {
	const struct archive *archive;
	struct store_query query; /* planned, with no step */
	int64_t now_unix_ns;
	const char *const *events; /* NULL for all */
	const char *match_text;
	TallySelector *match;
	GStrv captures;
} Selection;

Selection *selection_new(const struct archive *archive, const struct selection_text *text,
			 int64_t now_unix_ns, GError **error);
void selection_free(Selection *selection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Selection, selection_free)

/*
 * Lets the store cut branches that are far too light to be among the `drawn` heaviest nodes. Each
 * function's costs stay exact, but not who called it.
 */
void selection_allow_cuts(Selection *selection, size_t drawn);
/* Moves it to the range that ends where it starts: one of the same length, if `from` is NULL. */
bool selection_move_back(Selection *selection, const char *from, GError **error);

bool selection_has_event(const Selection *selection, const char *event);
/* Lost samples have none of a sample's own labels, and match as such. */
bool selection_has_lost(const Selection *selection);

/* The samples or weight of its event, captures and range with no selector, losses included. */
bool selection_whole(const Selection *selection, bool of_samples, u128 *whole, GError **error);

/* Fails past the deadline, or if the query holds more than it may. */
static inline bool selection_check(const Selection *selection, size_t bytes, GError **error)
{
	return store_query_check(&selection->query, bytes, error);
}
