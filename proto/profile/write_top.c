/* The top functions as a text table, under a heading of comment lines. Its self column adds up. */
#include "proto/profile/format.h"
#include "tally/profile/costs.h"

static void append_share(GString *out, const json_t *share)
{
	if (json_is_number(share))
		g_string_append_printf(out, " %6.2f%%", 100 * json_number_value(share));
	else
		g_string_append_printf(out, " %7s", "-");
}

static void append_interval(GString *out, const json_t *interval)
{
	char text[32] = "-";

	if (json_is_array(interval))
		g_snprintf(text, sizeof(text), "%.1f-%.1f",
			   100 * json_number_value(json_array_get(interval, 0)),
			   100 * json_number_value(json_array_get(interval, 1)));
	g_string_append_printf(out, " %11s", text);
}

static void append_cost(GString *out, int width, const json_t *value, const json_t *share,
			const json_t *interval)
{
	g_string_append_printf(
		out, " %*s", width,
		json_is_null(value) ? "-" : tally_digits(tally_json_sum_value(value)).text);
	append_share(out, share);
	append_interval(out, interval);
}

void write_top(GString *out, const TallyProfile *profile, const struct tally_render *render)
{
	g_autoptr(json_t) rows = tally_costs_json(render->listed, render);
	u128 total = tally_profile_total(profile, SIDE_MAIN, render->value);
	int width = MAX(strlen(tally_digits(total).text), strlen("total")) + 1;
	bool filtered = render->whole > total;

	tally_profile_comment(out, profile, render);
	g_string_append_printf(out, "#%*s %7s %11s %*s %7s %11s%s  function\n", width, "self",
			       "share", "95% within", width, "total", "share", "95% within",
			       filtered ? "   self of whole" : "");
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);

		append_cost(out, width, json_object_get(row, "self"),
			    json_object_get(row, "self_share"),
			    json_object_get(row, "self_interval"));
		append_cost(out, width, json_object_get(row, "total"),
			    json_object_get(row, "total_share"),
			    json_object_get(row, "total_interval"));
		if (filtered) {
			g_string_append_printf(out, "%8s", "");
			append_share(out, json_object_get(row, "self_share_of_whole"));
		}
		g_string_append_printf(out, "  %s\n",
				       json_string_value(json_object_get(row, "name")));
	}
}
