#include "collector/query/lines.h"

static enum line_gap_reason reason_of(const Profile *profile, const struct tally_line_cost *row,
				      bool has_symbols)
{
	bool imported = profile->answers[SIDE_MAIN].selection->query.only_imports;

	if (row->kind == KIND_KERNEL)
		return GAP_KERNEL;
	if (row->kind == KIND_MARKER)
		return GAP_NOT_CODE;
	if (profile->no_lines)
		return profile->lines_expired ? GAP_EXPIRED : GAP_TOO_LARGE;
	if (row->takes_symbols)
		return has_symbols ? GAP_NO_DEBUG_INFO : GAP_NO_SYMBOLS;
	return imported ? GAP_IMPORT : GAP_RUNTIME;
}

static bool explain_gaps(FunctionLines *result, const Selection *selection, GError **error)
{
	const GArray *rows = result->costs.rows;
	g_autofree struct symbol_version *files = g_new0(struct symbol_version, rows->len);

	for (size_t i = 0; i < rows->len; i++) {
		const struct tally_line_cost *row = &g_array_index(rows, struct tally_line_cost, i);

		files[i].build_id = row->takes_symbols ? row->build_id : "";
	}
	if (!symbols_versions(selection->context->symbols, files, rows->len,
			      selection->query.deadline_ns, error))
		return false;
	result->gaps = g_array_new(false, false, sizeof(struct line_gap));
	for (size_t i = 0; i < rows->len; i++) {
		const struct tally_line_cost *row = &g_array_index(rows, struct tally_line_cost, i);
		struct line_gap gap = { row, reason_of(&result->profile, row, files[i].version) };

		if (!row->line)
			g_array_append_val(result->gaps, gap);
	}
	return true;
}

bool function_lines_query(FunctionLines *result, Selection *selection,
			  const struct profile_options *options, GError **error)
{
	struct profile_options whole = { .value = options->value,
					 .lines = options->lines,
					 .prefers_lines = true,
					 .located = true,
					 .by = (const char *const[]){ NULL },
					 .lens = options->lens,
					 .frames = options->frames,
					 .prefers_language = options->prefers_language };

	if (!profile_query(&result->profile, selection, NULL, &whole, error))
		return false;
	result->costs = tally_line_costs(result->profile.stacks, options->function, options->value);
	return explain_gaps(result, selection, error);
}

void function_lines_clear(FunctionLines *result)
{
	g_clear_pointer(&result->gaps, g_array_unref);
	tally_line_costs_clear(&result->costs);
	profile_clear(&result->profile);
}
