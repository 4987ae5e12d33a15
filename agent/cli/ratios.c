#include "agent/cli/ratios.h"

#include "tally/base/text.h"
#include "tally/profile/ratios.h"

#define RATIO_WIDTH 8

static void append_row(GString *out, const int *widths, const u128 *values, size_t n,
		       const char *function)
{
	for (size_t i = 0; i < n; i++) {
		g_string_append_printf(out, "  %*s", widths[i], tally_digits(values[i]).text);
		if (i && values[0])
			g_string_append_printf(out, " %*.4g", RATIO_WIDTH,
					       (double)values[i] / (double)values[0]);
		else if (i)
			g_string_append_printf(out, " %*s", RATIO_WIDTH, "-");
	}
	g_string_append_printf(out, "  %s\n", function);
}

/* Returns the width of each event's column. */
static int *append_titles(GString *out, const char *const *events, const u128 *totals, size_t n)
{
	int *widths = g_new0(int, n);

	for (size_t i = 0; i < n; i++) {
		g_autofree char *title = tally_text_printable(events[i]);

		widths[i] = MAX(strlen(title), strlen(tally_digits(totals[i]).text));
		g_string_append_printf(out, "%c %*s", i ? ' ' : '#', widths[i], title);
		if (i)
			g_string_append_printf(out, " %*s", RATIO_WIDTH, "ratio");
	}
	g_string_append(out, "  function\n");
	return widths;
}

/* Only self costs are shown, so a function that has none of the leader's goes into the last row. */
static void append_table(GString *out, const char *const *events, const TallyRatioTable *table)
{
	size_t n = table->totals->len;
	g_autofree u128 *rest = g_memdup2(table->totals->data, n * sizeof(*rest));
	g_autofree u128 *values = g_new0(u128, n);
	g_autofree int *widths = append_titles(out, events, rest, n);
	bool any_rest = false;

	for (size_t row = 0; row < table->n_rows && tally_ratio_cost(&table->rows[row], 0).self;
	     row++) {
		for (size_t i = 0; i < n; i++) {
			values[i] = tally_ratio_cost(&table->rows[row], i).self;
			rest[i] -= values[i];
		}
		append_row(out, widths, values, n, table->rows[row].name);
	}
	for (size_t i = 0; i < n; i++)
		any_rest |= rest[i] > 0;
	if (any_rest)
		append_row(out, widths, rest, n, TALLY_OTHER);
}

GBytes *ratios_table(const char *const *events, const TallyProfile *const *profiles,
		     const struct tally_render *render)
{
	g_autoptr(TallyRatioTable) table =
		tally_ratio_table_new(profiles[0], render->max_rows ?: TALLY_DEFAULT_ROWS);
	GString *out = g_string_new(NULL);

	for (size_t i = 1; events[i]; i++)
		tally_ratio_table_add_event(table, profiles[i]);
	tally_profile_comment(out, profiles[0], render);
	append_table(out, events, table);
	return g_string_free_to_bytes(out);
}
