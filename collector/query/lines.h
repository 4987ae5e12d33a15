/* One function's cost by source line, and why any of it has no line. */
#pragma once

#include "collector/query/profile.h"
#include "tally/profile/line_costs.h"

enum line_gap_reason {
	GAP_EXPIRED,   /* the range reaches back before the whole batches */
	GAP_TOO_LARGE, /* to read them for this query */
	GAP_NO_SYMBOLS,
	GAP_NO_DEBUG_INFO, /* in the symbols that the collector has */
	GAP_KERNEL,
	GAP_RUNTIME,
	GAP_IMPORT,
	GAP_NOT_CODE,
};

struct line_gap {
	const struct tally_line_cost *row;
	enum line_gap_reason reason;
};

typedef struct {
	Profile profile;
	TallyLineCosts costs;
	GArray *gaps; /* struct line_gap, one for each row of `costs` with no line */
} FunctionLines;

/*
 * Of `options` it takes the function, the value, the frames, the lens and `lines`, which insists.
 */
bool function_lines_query(FunctionLines *result, Selection *selection,
			  const struct profile_options *options, GError **error);
void function_lines_clear(FunctionLines *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FunctionLines, function_lines_clear)
