/* What one function of a located profile costs at each of its lines. */
#pragma once

#include "tally/profile/lines.h"
#include "tally/profile/walk.h"

/* Where, in code that debug info says was inlined at a line, samples were taken. */
struct tally_inlined_cost {
	const char *name, *source_file;
	uint32_t line;
	u128 self;
};

/*
 * As among functions, `self` holds the code that debug info says was inlined, so the rows add up to
 * the function's self. A recursive stack counts once in the total of each line that it has.
 */
struct tally_line_cost {
	const char *source_file;
	uint32_t line; /* 0 in the row of a file's frames that have none */
	/* Of such a row: */
	const char *file, *build_id;
	enum tally_kind kind;
	bool takes_symbols; /* debug info of that build could give it lines */

	struct tally_cost cost;
	GArray *inlined; /* struct tally_inlined_cost, the heaviest first; or NULL */
};

/* Its text is borrowed from the profile. */
typedef struct {
	const struct tally_name *name; /* NULL if no stack holds the function */
	struct tally_cost cost;
	GArray *rows;	      /* struct tally_line_cost, the highest total first */
	GPtrArray *build_ids; /* of the files that gave lines, sorted */
} TallyLineCosts;

TallyLineCosts tally_line_costs(const TallyProfile *profile, const char *function,
				enum tally_value value);
void tally_line_costs_clear(TallyLineCosts *costs);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TallyLineCosts, tally_line_costs_clear)
