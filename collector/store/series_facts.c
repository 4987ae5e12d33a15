/*
 * Packed, a table is each event's name and then a section of its rows, in order of key. A row is
 * the step from the key before, and its facts.
 *
 * Some facts nearly always follow from others: samples of one weight have a known sum and sum of
 * squares, and a counter that ran all the time is its own estimate. Those are stored as their
 * difference from that prediction, which is then 0 and takes no space.
 */
#include "collector/store/series_facts.h"

#include "collector/store/pack.h"

struct row {
	uint64_t key;
	size_t at; /* of its facts, in the table's bytes */
};

struct event_rows {
	char *event;
	GArray *rows;
};

struct SeriesFacts {
	GArray *events; /* struct event_rows */
	GString *bytes;
	size_t n_rows;
};

static void clear_event_rows(void *data)
{
	struct event_rows *of_event = data;

	g_free(of_event->event);
	g_array_unref(of_event->rows);
}

SeriesFacts *series_facts_new(void)
{
	SeriesFacts *table = g_new0(SeriesFacts, 1);

	table->events = g_array_new(false, false, sizeof(struct event_rows));
	g_array_set_clear_func(table->events, clear_event_rows);
	table->bytes = g_string_new(NULL);
	return table;
}

void series_facts_free(SeriesFacts *table)
{
	g_array_unref(table->events);
	g_string_free(table->bytes, true);
	g_free(table);
}

static struct event_rows *event_at(const SeriesFacts *table, size_t index)
{
	return &g_array_index(table->events, struct event_rows, index);
}

static GArray *rows_of(SeriesFacts *table, const char *event)
{
	struct event_rows added;

	for (size_t i = table->events->len; i--;)
		if (g_str_equal(event_at(table, i)->event, event))
			return event_at(table, i)->rows;
	added = (struct event_rows){ g_strdup(event),
				     g_array_new(false, false, sizeof(struct row)) };
	g_array_append_val(table->events, added);
	return added.rows;
}

/* Takes the predictions out of the sums if `sign` is -1, and puts them back if it is 1. */
static void apply_predicted_sums(struct tally_facts *facts, i128 sign)
{
	u128 *sum = facts->sum, whole_stacks = sum[SUM_KEPT];

	for (size_t i = SUM_ENDING; i <= SUM_LAST_ENDING; i++)
		if (i != SUM_ENDING + TALLY_ENDING(ROOT))
			whole_stacks -= sum[i];
	sum[SUM_ENDING + TALLY_ENDING(ROOT)] += sign * whole_stacks;
	sum[SUM_KEPT_WEIGHT] += sign * sum[SUM_KEPT] * facts->high[HIGH_PERIOD];
	sum[SUM_ESTIMATE] += sign * sum[SUM_COUNT];
	sum[SUM_RUNNING_NS] += sign * sum[SUM_ENABLED_NS];
}

/* Its own inverse. A real that is close to its prediction is left with only its low bits. */
static void toggle_predicted_squares(struct tally_facts *facts)
{
	double weight = facts->sum[SUM_KEPT_WEIGHT], kept = facts->sum[SUM_KEPT];
	double predicted = facts->sum[SUM_KEPT] ? weight * weight / kept : 0;
	uint64_t bits, predicted_bits;

	memcpy(&bits, &facts->real[REAL_WEIGHT_SQUARES], sizeof(bits));
	memcpy(&predicted_bits, &predicted, sizeof(bits));
	bits ^= predicted_bits;
	memcpy(&facts->real[REAL_WEIGHT_SQUARES], &bits, sizeof(bits));
}

static void pack_row(const struct tally_facts *facts, GString *out)
{
	static const struct tally_facts nothing;
	struct tally_facts residual = *facts;

	toggle_predicted_squares(&residual);
	apply_predicted_sums(&residual, -1);
	pack_facts(&residual, &nothing, out);
}

static void unpack_row(const SeriesFacts *table, const struct row *row, struct tally_facts *facts)
{
	struct cursor cursor =
		cursor_over(table->bytes->str + row->at, table->bytes->len - row->at);

	*facts = (struct tally_facts){ 0 };
	unpack_facts(&cursor, facts);
	apply_predicted_sums(facts, 1);
	toggle_predicted_squares(facts);
}

static void append_row(SeriesFacts *table, GArray *rows, struct row row)
{
	g_array_append_val(rows, row);
	table->n_rows++;
}

void series_facts_add(SeriesFacts *table, const char *event, uint64_t key,
		      const struct tally_facts *facts)
{
	append_row(table, rows_of(table, event), (struct row){ key, table->bytes->len });
	pack_row(facts, table->bytes);
}

static bool add_section(SeriesFacts *table, const char *event, struct cursor section)
{
	GArray *rows = rows_of(table, event);
	size_t end = table->bytes->len + section.left;
	struct tally_facts skipped;

	g_string_append_len(table->bytes, (const char *)section.at, section.left);
	for (uint64_t key = 0; section.left && !section.failed;) {
		key += cursor_varint(&section);
		append_row(table, rows, (struct row){ key, end - section.left });
		unpack_facts(&section, &skipped);
	}
	return !section.failed;
}

bool series_facts_add_packed(SeriesFacts *table, struct cursor packed, const char *event,
			     GError **error)
{
	g_autoptr(GString) buffer = g_string_new(NULL);

	while (packed.left) {
		const char *name = cursor_string(&packed);
		bool wanted = !event || g_str_equal(event, name);

		if (wanted ? !add_section(table, name, unpack_section(&packed, buffer))
			   : !unpack_skip_section(&packed))
			return unpack_fail(error, "table of label sets' facts");
	}
	return true;
}

SeriesFacts *series_facts_rekeyed(const SeriesFacts *table, const uint64_t *keys)
{
	SeriesFacts *copy = series_facts_new();

	g_string_append_len(copy->bytes, table->bytes->str, table->bytes->len);
	for (size_t i = 0; i < table->events->len; i++) {
		const GArray *from = event_at(table, i)->rows;
		GArray *rows = rows_of(copy, event_at(table, i)->event);

		for (size_t j = 0; j < from->len; j++) {
			struct row row = g_array_index(from, struct row, j);

			append_row(copy, rows, (struct row){ keys[row.key], row.at });
		}
	}
	return copy;
}

size_t series_facts_bytes(const SeriesFacts *table)
{
	return table->bytes->len + table->n_rows * sizeof(struct row);
}

static int compare_rows(const void *a, const void *b)
{
	uint64_t left = ((const struct row *)a)->key, right = ((const struct row *)b)->key;

	return (left > right) - (left < right);
}

/* Sums the sorted rows from `*next` on that share a key, moves past them, and returns the key. */
static uint64_t sum_next(const SeriesFacts *table, const GArray *rows, size_t *next,
			 struct tally_facts *sum)
{
	const struct row *all = (const struct row *)rows->data;
	uint64_t key = all[*next].key;

	unpack_row(table, &all[*next], sum);
	while (++*next < rows->len && all[*next].key == key) {
		struct tally_facts more;

		unpack_row(table, &all[*next], &more);
		tally_facts_add(sum, &more);
	}
	return key;
}

static void pack_event(const SeriesFacts *table, const struct event_rows *of_event, int level,
		       GString *out)
{
	g_autoptr(GString) section = g_string_new(NULL);
	uint64_t key_before = 0;

	g_array_sort(of_event->rows, compare_rows);
	for (size_t next = 0; next < of_event->rows->len;) {
		struct tally_facts facts;
		uint64_t key = sum_next(table, of_event->rows, &next, &facts);

		tally_varint_append(section, key - key_before);
		pack_row(&facts, section);
		key_before = key;
	}
	pack_string(out, of_event->event);
	pack_section(out, section->str, section->len, level);
}

void series_facts_pack(SeriesFacts *table, const char *event, int zstd_level, GString *out)
{
	for (size_t i = 0; i < table->events->len; i++)
		if (!event || g_str_equal(event, event_at(table, i)->event))
			pack_event(table, event_at(table, i), zstd_level, out);
}

bool series_facts_each(SeriesFacts *table, series_facts_fn each, void *context, GError **error)
{
	for (size_t i = 0; i < table->events->len; i++) {
		const struct event_rows *of_event = event_at(table, i);

		g_array_sort(of_event->rows, compare_rows);
		for (size_t next = 0; next < of_event->rows->len;) {
			struct tally_facts facts;
			uint64_t key = sum_next(table, of_event->rows, &next, &facts);

			if (!each(context, of_event->event, key, &facts, error))
				return false;
		}
	}
	return true;
}
