#include "proto/profile/format.h"

#include "tally/audit/audit.h"
#include "tally/audit/counter.h"
#include "tally/audit/selection.h"
#include "tally/base/text.h"

static const struct tally_format formats[] = {
	{ "json", "application/json", 20000, write_json },
	{ "top", "text/plain; charset=utf-8", 0, write_top },
	{ "folded", "text/plain; charset=utf-8", 0, write_folded },
	{ "pprof", "application/octet-stream", 0, write_pprof, .binary = true, .located = true },
	{ "otlp", "application/x-protobuf", 0, write_otlp, .binary = true, .located = true,
	  .single = true },
	{ "svg", "image/svg+xml", 5000, write_svg },
};

const struct tally_format *tally_format_find(const char *name, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		if (g_ascii_strcasecmp(name, formats[i].name) == 0)
			return &formats[i];
	tally_error_set(error, TALLY_ERROR_INVALID,
			"there is no format '%s'\n  use json, top, folded, pprof, otlp or svg",
			name);
	return NULL;
}

bool tally_format_check_diff(const struct tally_format *format, GError **error)
{
	return !format->single ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "the format %s cannot hold a diff\n  use pprof, or fetch each side alone",
			  format->name);
}

bool tally_value_parse(const char *text, enum tally_value *value, GError **error)
{
	if (!text || g_ascii_strcasecmp(text, "weight") == 0)
		*value = VALUE_WEIGHT;
	else if (g_ascii_strcasecmp(text, "samples") == 0)
		*value = VALUE_SAMPLES;
	else
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "there is no value '%s'\n  use weight or samples", text);
	return true;
}

bool tally_sort_parse(const char *text, enum tally_sort *sort, GError **error)
{
	if (!text)
		return true;
	*sort = g_ascii_strcasecmp(text, "total") == 0 ? SORT_TOTAL : SORT_SELF;
	return *sort == SORT_TOTAL || g_ascii_strcasecmp(text, "self") == 0 ||
	       tally_fail(error, TALLY_ERROR_INVALID, "sort cannot be '%s'\n  use self or total",
			  text);
}

static int compare_ranges(const void *left, const void *right)
{
	const struct tally_range *a = left, *b = right;

	return (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

void tally_render_set_data(struct tally_render *render, struct tally_range *ranges, size_t n_ranges)
{
	int64_t end_ns = INT64_MIN;

	if (n_ranges)
		qsort(ranges, n_ranges, sizeof(*ranges), compare_ranges);
	render->data_from_ns = n_ranges ? ranges[0].from_ns : 0;
	render->duration_ns = 0;
	for (size_t i = 0; i < n_ranges; i++) {
		render->duration_ns += MAX(ranges[i].to_ns - MAX(ranges[i].from_ns, end_ns), 0);
		end_ns = MAX(end_ns, ranges[i].to_ns);
	}
}

bool render_may_go_on(const struct tally_render *render, const GString *out)
{
	return out->len <= render->max_bytes &&
	       (!render->deadline_ns || tally_monotonic_ns() <= render->deadline_ns);
}

GBytes *tally_profile_render(const TallyProfile *profile, const struct tally_format *format,
			     const struct tally_render *render)
{
	size_t max_nodes = render->max_nodes ? render->max_nodes : format->max_nodes;
	g_autoptr(GString) out = g_string_new(NULL);
	g_autoptr(TallyProfile) pruned = NULL;
	struct tally_render full = *render;

	full.listed = render->listed ? render->listed : profile;
	full.max_bytes = render->max_bytes ? render->max_bytes : SIZE_MAX;
	if (max_nodes && profile->trie.n_nodes > max_nodes)
		pruned = profile_prune_to_draw(profile, render->value, max_nodes);
	format->write(out, pruned ? pruned : profile, &full);
	return render_may_go_on(&full, out) ? g_string_free_to_bytes(g_steal_pointer(&out)) : NULL;
}

const char *tally_value_text(enum tally_value value)
{
	return value == VALUE_SAMPLES ? "samples" : "weight";
}

const char *tally_aggregation_name(Tally__Aggregation aggregation)
{
	return aggregation == TALLY_AGGREGATION(LEVEL) ? "level" : "sum";
}

const char *render_unit(const TallyProfile *profile, const struct tally_render *render,
			enum tally_value value)
{
	const u128 *total = profile->sides[SIDE_MAIN].total;

	return value == VALUE_SAMPLES ? "samples" : render->unit ?: tally_infer_unit(render->event, total[VALUE_SAMPLES], total[VALUE_WEIGHT]);
}

struct tally_digits amount_text(u128 value, const char *unit)
{
	static const struct {
		const char *unit, *name;
		double size;
	} multiples[] = {
		{ TALLY_UNIT_NS, "d", 86400e9 },     { TALLY_UNIT_NS, "h", 3600e9 },
		{ TALLY_UNIT_NS, "min", 60e9 },	     { TALLY_UNIT_NS, "s", 1e9 },
		{ TALLY_UNIT_NS, "ms", 1e6 },	     { TALLY_UNIT_NS, "us", 1e3 },
		{ TALLY_UNIT_NS, "ns", 1 },	     { TALLY_UNIT_BYTES, "TiB", 0x1p40 },
		{ TALLY_UNIT_BYTES, "GiB", 0x1p30 }, { TALLY_UNIT_BYTES, "MiB", 0x1p20 },
		{ TALLY_UNIT_BYTES, "KiB", 0x1p10 }, { TALLY_UNIT_BYTES, "B", 1 },
	};
	struct tally_digits amount = tally_digits_grouped(value);

	for (size_t i = 0; i < G_N_ELEMENTS(multiples); i++) {
		if (g_str_equal(unit, multiples[i].unit) && (double)value >= multiples[i].size) {
			g_snprintf(amount.text, sizeof(amount.text), "%.*f %s",
				   multiples[i].size > 1 ? 2 : 0, (double)value / multiples[i].size,
				   multiples[i].name);
			break;
		}
	}
	return amount;
}

static void append_heading(GString *out, const TallyProfile *profile,
			   const struct tally_render *render)
{
	const char *unit = render_unit(profile, render, VALUE_WEIGHT);
	u128 total = tally_profile_total(profile, SIDE_MAIN, render->value);

	tally_text_append_printable(out, render->event);
	g_string_append_printf(
		out, ": %s",
		amount_text(tally_profile_total(profile, SIDE_MAIN, VALUE_WEIGHT), unit).text);
	if (render->aggregation == TALLY_AGGREGATION(LEVEL))
		g_string_append(out, " on average");
	if (!profile->sampling[SIDE_MAIN].unknown)
		g_string_append_printf(
			out, " in %s samples",
			tally_digits_grouped(tally_profile_total(profile, SIDE_MAIN, VALUE_SAMPLES))
				.text);
	if (render->whole > total)
		g_string_append_printf(out, ", %.2f%% of the whole",
				       100 * (double)total / (double)render->whole);
	if (render->to_ns)
		g_string_append_printf(out, ", from %s to %s",
				       tally_time_text(render->from_ns).text,
				       tally_time_text(render->to_ns).text);
	g_string_append_c(out, '\n');
	if (render->note)
		g_string_append(out, render->note);
	if (render->audit)
		tally_audit_write_text(out, render->audit);
}

GStrv heading_lines(const TallyProfile *profile, const struct tally_render *render)
{
	g_autoptr(GString) heading = g_string_new(NULL);

	append_heading(heading, profile, render);
	return g_strsplit(g_strchomp(heading->str), "\n", -1);
}

void tally_profile_comment(GString *out, const TallyProfile *profile,
			   const struct tally_render *render)
{
	g_auto(GStrv) heading = heading_lines(profile, render);

	for (char **line = heading; *line; line++)
		g_string_append_printf(out, "# %s\n", *line);
	g_string_append(out, "#\n");
}
