/* The top functions as a text table, under a heading of comment lines. */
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

/*
 * A time or a size is one word, such as "1.52s", so that every row has the same number of fields.
 */
static struct tally_digits cost_text(u128 value, const char *unit)
{
	bool has_multiples =
		g_str_equal(unit, TALLY_UNIT_NS) || g_str_equal(unit, TALLY_UNIT_BYTES);
	struct tally_digits cost = has_multiples ? amount_text(value, unit) : tally_digits(value);
	char *space = strchr(cost.text, ' ');

	if (space)
		memmove(space, space + 1, strlen(space));
	return cost;
}

/* `cost` is NULL where there is none. */
static void append_cost(GString *out, int width, const char *unit, const struct tally_share *cost)
{
	char interval[32] = "-";

	if (cost && !isnan(cost->low))
		g_snprintf(interval, sizeof(interval), "%.1f-%.1f", 100 * cost->low,
			   100 * cost->high);
	g_string_append_printf(out, " %*s", width, cost ? cost_text(cost->value, unit).text : "-");
	append_share(out, cost ? cost->share : NAN);
	g_string_append_printf(out, " %11s", interval);
}

void write_top(GString *out, const TallyProfile *profile, const struct tally_render *render)
{
	g_autoptr(GArray) rows = tally_costs_top(render->listed, render);
	u128 total = tally_profile_total(profile, SIDE_MAIN, render->value);
	const char *unit = render_unit(profile, render, render->value);
	int width = MAX(strlen(cost_text(total, unit).text), strlen("1023.99MiB")) + 1;
	bool filtered = render->whole > total;

	tally_profile_comment(out, profile, render);
	g_string_append_printf(out, "#%*s %7s %11s %*s %7s %11s%s  function\n", width, "self",
			       "share", "95% within", width, "total", "share", "95% within",
			       filtered ? "   self of whole" : "");
	for (size_t i = 0; i < rows->len && render_may_go_on(render, out); i++) {
		const struct tally_function_row *row =
			&g_array_index(rows, struct tally_function_row, i);

		append_cost(out, width, unit, &row->self);
		append_cost(out, width, unit, row->has_total ? &row->total : NULL);
		if (filtered) {
			g_string_append_printf(out, "%8s", "");
			append_share(out, row->self.share_of_whole);
		}
		g_string_append_printf(out, "  %s\n", row->name->text);
	}
}
