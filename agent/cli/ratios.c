#include "agent/cli/ratios.h"

#include "tally/base/text.h"
#include "tally/profile/costs.h"

#define LEAST_WIDTH 8

struct column {
	const TallyProfile *profile;
	struct tally_cost *costs;
	u128 rest; /* what no row has had yet */
	int width;
};

static void column_clear(void *column)
{
	g_free(((struct column *)column)->costs);
}

static void append_cell(GString *out, const GArray *columns, size_t index, u128 value, u128 leader)
{
	g_string_append_printf(out, "  %*s", g_array_index(columns, struct column, index).width,
			       tally_digits(value).text);
	if (index && leader)
		g_string_append_printf(out, " %*.4g", LEAST_WIDTH, (double)value / (double)leader);
	else if (index)
		g_string_append_printf(out, " %*s", LEAST_WIDTH, "-");
}

/* With no `function`, the row has all that the earlier ones have not. */
static void append_row(GString *out, GArray *columns, const char *function)
{
	u128 leader = 0;

	for (size_t i = 0; i < columns->len; i++) {
		struct column *column = &g_array_index(columns, struct column, i);
		uint32_t name = function ? tally_profile_find(column->profile, function) : 0;
		u128 value = !function		     ? column->rest
			     : name == TALLY_NO_NAME ? 0
						     : column->costs[name].self;

		column->rest -= value;
		leader = i ? leader : value;
		append_cell(out, columns, i, value, leader);
	}
	g_string_append_printf(out, "  %s\n", function ?: TALLY_OTHER);
}

static void add_column(GString *out, GArray *columns, const char *event,
		       const TallyProfile *profile)
{
	g_autofree char *title = tally_text_printable(event);
	struct column column = { profile, tally_profile_costs(profile, SIDE_MAIN, VALUE_WEIGHT),
				 tally_profile_total(profile, SIDE_MAIN, VALUE_WEIGHT) };

	column.width = MAX(strlen(title), strlen(tally_digits(column.rest).text));
	g_string_append_printf(out, "%c %*s", columns->len ? ' ' : '#', column.width, title);
	if (columns->len)
		g_string_append_printf(out, " %*s", LEAST_WIDTH, "ratio");
	g_array_append_val(columns, column);
}

GBytes *ratios_table(const char *const *events, const TallyProfile *const *profiles,
		     const struct tally_render *render)
{
	g_autoptr(GArray) columns = g_array_new(false, false, sizeof(struct column));
	GString *out = g_string_new(NULL);
	size_t n_names, n_rows = 0, max_rows = render->max_rows ?: TALLY_DEFAULT_ROWS;
	const struct tally_name *names = tally_profile_names(profiles[0], &n_names);
	bool any_rest = false;

	g_array_set_clear_func(columns, column_clear);
	tally_profile_comment(out, profiles[0], render);
	for (size_t i = 0; events[i]; i++)
		add_column(out, columns, events[i], profiles[i]);
	g_string_append(out, "  function\n");

	const struct tally_cost *costs = g_array_index(columns, struct column, 0).costs;
	g_autoptr(GArray) ranked = tally_costs_rank(profiles[0], costs);

	for (size_t i = 0; i < ranked->len && n_rows < max_rows; i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);

		if (names[name].kind == KIND_PROCESS || !costs[name].self)
			continue;
		append_row(out, columns, names[name].text);
		n_rows++;
	}
	for (size_t i = 0; i < columns->len; i++)
		any_rest |= g_array_index(columns, struct column, i).rest > 0;
	if (any_rest)
		append_row(out, columns, NULL);
	return g_string_free_to_bytes(out);
}
