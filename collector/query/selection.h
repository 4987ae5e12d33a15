/* What a query selects: events, captures, a label selector and a time range. */
#pragma once

#include "collector/store/store.h"
#include "collector/symbols/symbols.h"
#include "tally/audit/selection.h"

#define DEFAULT_CAPTURE "default"
#define DEFAULT_EVENT "cpu-clock"
#define EVERY_EVENT "*"
#define MAX_CAPTURES 64 /* in one query */

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* What --open serves. These are the defaults of a query, and no query reaches beyond an export. */
struct opened_data {
	bool is_export;
	int64_t now_ns; /* when it was made, which is when its hosts are judged */
	struct tally_range range;
	char *match; /* or NULL */
	char *captures, *event;
	GHashTable *named_since; /* of symbolizer_key(); NULL unless it is an export */
};

/* What queries read from, and their limits. */
struct query_context {
	Store *store;
	Symbols *symbols;
	struct RollupCache *rollups;
	int64_t host_expiry_ns, timeout_ns;
	size_t max_bytes;
	const struct opened_data *opened; /* NULL for a store that is in use */
};

/* An answer is about agents' data or about imports, never both. */
enum imports {
	IMPORTS_AUTO, /* the agents' data if the selection has any, and otherwise the imports */
	IMPORTS_NONE,
	IMPORTS_ONLY,
};

/* A selection as the user wrote it, with NULL for a default. */
struct selection_text {
	const char *const *events;
	const char *from, *to, *match, *captures;
	bool all_captures; /* without `captures`, select all of them and not the default one */
	bool all_events;   /* the same for `events` */
	enum imports imports;
};

typedef struct Selection {
	const struct query_context *context;
	struct store_query query; /* after store_plan(), with no step */
	struct tally_range asked; /* before store_plan() */
	GHashTable *left_out;	  /* the ids of sources that `query` skips */
	bool damaged;		  /* what `query`, and each copy of it, points to */
	int64_t now_unix_ns;
	GStrv events; /* NULL for all */
	char *match_text;
	TallySelector *match;
	GStrv captures;	      /* NULL for all */
	enum imports imports; /* as asked for. Reading its sources puts the choice into `query` */
} Selection;

Selection *selection_new(const struct query_context *context, const struct selection_text *text,
			 int64_t now_unix_ns, GError **error);
void selection_free(Selection *selection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Selection, selection_free)

/* Moves the range to end where it now starts. It keeps its length if `from` is NULL. */
bool selection_move_before(Selection *selection, const char *from, GError **error);

struct tally_ranges selection_ranges(const Selection *selection);
/* Makes the store skip this source from here on. */
void selection_leave_out(Selection *selection, uint64_t source_id);
/* The selection's query, without skipping any source. */
struct store_query selection_with_left_out(const Selection *selection);

bool selection_has_event(const Selection *selection, const char *event);
/* The same selection, but of imports. It borrows from `selection`, and needs no freeing. */
Selection selection_of_imports(const Selection *selection);

/* Whether the selector accepts only some of the source's samples. */
bool selection_narrows(const Selection *selection, const struct store_source *source);
/* Whether it accepts what the source has under no sample label, such as lost samples. */
bool selection_accepts_unlabelled(const Selection *selection, const struct store_source *source);

/* Fails past the deadline, or if the query holds more than it may. */
static inline bool selection_check(const Selection *selection, size_t bytes, GError **error)
{
	return store_query_check(&selection->query, bytes, error);
}

/* The names in a list with commas between, each once. */
GStrv selection_parse_captures(const char *text, GError **error);
