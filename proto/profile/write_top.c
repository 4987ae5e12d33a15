/* The top functions as a text table, under a heading of comment lines. Its self column adds up. */
#include <math.h>

#include "proto/profile/format.h"
#include "tally/profile/costs.h"

static void append_share(GString *out, double share)
{
	if (isnan(share))
		g_string_append_printf(out, " %7s", "-");
	else
		g_string_append_printf(out, " %6.2f%%", 100 * share);
}

/* `cost` is NULL where there is none. */
static void append_cost(GString *out, int width, const struct tally_share *cost)
{
	char interval[32] = "-";

	if (cost && !isnan(cost->low))
		g_snprintf(interval, sizeof(interval), "%.1f-%.1f", 100 * cost->low,
			   100 * cost->high);
	g_string_append_printf(out, " %*s", width, cost ? tally_digits(cost->value).text : "-");
	append_share(out, cost ? cost->share : NAN);
	g_string_append_printf(out, " %11s", interval);
}

void write_top(GString *out, const TallyProfile *profile, const struct tally_render *render)
{
	g_autoptr(GArray) rows = tally_costs_top(render->listed, render);
	u128 total = tally_profile_total(profile, SIDE_MAIN, render->value);
	int width = MAX(strlen(tally_digits(total).text), strlen("total")) + 1;
	bool filtered = render->whole > total;

	tally_profile_comment(out, profile, render);
	g_string_append_printf(out, "#%*s %7s %11s %*s %7s %11s%s  function\n", width, "self",
			       "share", "95% within", width, "total", "share", "95% within",
			       filtered ? "   self of whole" : "");
	for (size_t i = 0; i < rows->len; i++) {
		const struct tally_function_row *row =
			&g_array_index(rows, struct tally_function_row, i);

		append_cost(out, width, &row->self);
		append_cost(out, width, row->has_total ? &row->total : NULL);
		if (filtered) {
			g_string_append_printf(out, "%8s", "");
			append_share(out, row->self.share_of_whole);
		}
		g_string_append_printf(out, "  %s\n", row->name->text);
	}
}
