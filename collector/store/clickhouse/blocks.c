#include "collector/store/clickhouse/blocks.h"

#include <xxhash.h>

/* ClickHouse merges thousands of rows at once, so a place's samples are cut into slices. */
#define SLICE_SAMPLES 2048
#define SERIES_FACTS_LEVEL 1

/* The bytes of the columns that rows of other kinds leave empty. */
#define EVENT_COLUMNS (1 + 1 + 1)
#define FACTS_COLUMNS (4 + 1 + 4 + 8)
#define SAMPLES_COLUMNS 5
#define SERIES_FACTS_COLUMNS 1

ChRows *ch_rows_new(void)
{
	ChRows *rows = g_new(ChRows, 1);

	*rows = (ChRows){ g_string_new(NULL), g_string_new(NULL),
			  (uint64_t)g_random_int() << 32 | g_random_int() };
	return rows;
}

void ch_rows_free(ChRows *rows)
{
	g_string_free(rows->blocks, true);
	g_string_free(rows->marks, true);
	g_free(rows);
}

uint64_t ch_event_id(const char *event)
{
	return XXH3_64bits(event, strlen(event));
}

int64_t ch_period(unsigned tier, int64_t ns)
{
	return align_down(ns, tiers[MIN(tier + 1, TOP_TIER)].width_ns);
}

static void write_key(GString *out, const struct ch_place *place, unsigned kind, uint64_t event,
		      uint32_t position, u128 version)
{
	row_number(out, place->tier, 1);
	row_u64(out, ch_period(place->tier, place->ns));
	row_number(out, kind, 1);
	row_u64(out, place->source);
	row_u64(out, event);
	row_number(out, position, 4);
	row_u64(out, place->tier ? align_down(place->ns, tiers[place->tier].width_ns) : place->ns);
	row_u64(out, place->part);
	row_u64(out, MIN(version, UINT64_MAX));
}

static void write_zeros(GString *out, size_t n_bytes)
{
	g_string_set_size(out, out->len + n_bytes);
	memset(out->str + out->len - n_bytes, 0, n_bytes);
}

static void write_event(GString *out, const char *event, const struct store_measure *measure)
{
	row_bytes(out, event, strlen(event));
	row_bytes(out, measure->unit, strlen(measure->unit));
	row_number(out, measure->aggregation, 1);
}

/* It grows with each window, and again when a full batch replaces its stub. */
static uint64_t version_of(const struct tally_facts *facts)
{
	return 2 * facts->sum[SUM_WINDOWS] - facts->sum[SUM_STUBS];
}

void ch_rows_add_facts(ChRows *rows, const struct ch_place *place, const struct store_facts *row)
{
	const struct tally_facts *facts = &row->facts;
	GString *out = rows->blocks;

	write_key(out, place, CH_FACTS, ch_event_id(row->event), row->position, version_of(facts));
	write_event(out, row->event, &row->measure);
	row_number(out, row->group, 4);
	row_number(out, row->primary, 1);
	row_array(out, facts->sum, TALLY_SUMS, sizeof(*facts->sum));
	/* Less one, so that "none" wraps to the top, where a plain minimum passes it over. */
	tally_varint_append(out, TALLY_LOWS);
	for (size_t i = 0; i < TALLY_LOWS; i++)
		row_u64(out, facts->low[i] - 1);
	row_array(out, facts->high, TALLY_HIGHS, sizeof(*facts->high));
	row_array(out, facts->real, TALLY_REALS, sizeof(*facts->real));
	row_u64(out, facts->flags);
	write_zeros(out, SAMPLES_COLUMNS + SERIES_FACTS_COLUMNS);
}

void ch_rows_add_series_facts(ChRows *rows, const struct ch_place *place, const char *event,
			      const struct store_measure *measure, uint64_t version,
			      SeriesFacts *table)
{
	g_autoptr(GString) packed = g_string_new(NULL);

	series_facts_pack(table, event, SERIES_FACTS_LEVEL, packed);
	if (!packed->len)
		return;
	write_key(rows->blocks, place, CH_SERIES_FACTS, ch_event_id(event), 0, version);
	write_event(rows->blocks, event, measure);
	write_zeros(rows->blocks, FACTS_COLUMNS + SAMPLES_COLUMNS);
	row_bytes(rows->blocks, packed->str, packed->len);
}

const char *ch_event_read(struct cursor *rows, struct store_measure *measure, GStringChunk *text)
{
	g_autofree char *event = row_read_text(rows);
	g_autofree char *unit = row_read_text(rows);

	measure->unit = g_string_chunk_insert_const(text, unit);
	measure->aggregation = cursor_u8(rows);
	return g_string_chunk_insert_const(text, event);
}

void ch_facts_read(struct cursor *rows, struct store_facts *row, GStringChunk *text)
{
	struct tally_facts *facts = &row->facts;

	row->position = cursor_u32(rows);
	row->event = ch_event_read(rows, &row->measure, text);
	row->group = cursor_u32(rows);
	row->primary = cursor_u8(rows);
	*facts = (struct tally_facts){ 0 };
	memset(facts->low, 0xff, sizeof(facts->low));
	row_read_array(rows, facts->sum, TALLY_SUMS, sizeof(*facts->sum));
	row_read_array(rows, facts->low, TALLY_LOWS, sizeof(*facts->low));
	row_read_array(rows, facts->high, TALLY_HIGHS, sizeof(*facts->high));
	row_read_array(rows, facts->real, TALLY_REALS, sizeof(*facts->real));
	facts->flags = cursor_u64(rows);
	for (size_t i = 0; i < TALLY_LOWS; i++)
		facts->low[i]++;
}

bool ch_series_facts_read(struct cursor *rows, SeriesFacts *table, GError **error)
{
	for (uint64_t left = cursor_varint(rows); left && !rows->failed; left--)
		if (!series_facts_add_packed(table, row_read_bytes(rows), NULL, error))
			return false;
	return true;
}

static void append_samples(GArray *samples, const Digest *digest)
{
	g_autofree uint64_t *events = g_new(uint64_t, digest->n_series);

	for (size_t i = 0; i < digest->n_series; i++)
		events[i] = ch_event_id(digest->series[i].series.event);
	for (const struct digest_row *row = digest->rows; row < digest->rows + digest->n_rows;
	     row++) {
		struct ch_sample sample = { events[row->series],
					    digest->series[row->series].hash,
					    digest->nodes[row->node].hash,
					    row->cpu + 1,
					    row->count,
					    row->weight };

		g_array_append_val(samples, sample);
	}
}

static int compare_samples(gconstpointer left, gconstpointer right)
{
	const struct ch_sample *a = left, *b = right;

	if (a->event != b->event)
		return a->event < b->event ? -1 : 1;
	if (a->series != b->series)
		return a->series < b->series ? -1 : 1;
	if (a->stack != b->stack)
		return a->stack < b->stack ? -1 : 1;
	return (int)a->cpu - (int)b->cpu;
}

static void write_column(GString *out, const struct ch_sample *samples, size_t n_samples,
			 size_t offset, size_t size)
{
	tally_varint_append(out, n_samples);

	size_t at = out->len;
	g_string_set_size(out, at + n_samples * size);
	for (size_t i = 0; i < n_samples; i++)
		memcpy(out->str + at + i * size, (const char *)&samples[i] + offset, size);
}

/* Samples are only ever added, so a later version has at least the slices of an earlier one. */
static void write_slices(GString *out, const struct ch_place *place,
			 const struct ch_sample *samples, size_t n_samples)
{
	u128 version = n_samples;

	for (size_t i = 0; i < n_samples; i++)
		version += samples[i].count;
	for (size_t first = 0; first < n_samples; first += SLICE_SAMPLES) {
		const struct ch_sample *slice = samples + first;
		size_t length = MIN(SLICE_SAMPLES, n_samples - first);

		write_key(out, place, CH_SAMPLES, slice->event, first / SLICE_SAMPLES, version);
		write_zeros(out, EVENT_COLUMNS + FACTS_COLUMNS);
		write_column(out, slice, length, offsetof(struct ch_sample, series), 8);
		write_column(out, slice, length, offsetof(struct ch_sample, stack), 8);
		write_column(out, slice, length, offsetof(struct ch_sample, cpu), 2);
		write_column(out, slice, length, offsetof(struct ch_sample, count), 16);
		write_column(out, slice, length, offsetof(struct ch_sample, weight), 16);
		write_zeros(out, SERIES_FACTS_COLUMNS);
	}
}

void ch_rows_add_samples(ChRows *rows, const struct ch_place *place, GArray *samples)
{
	struct ch_sample *all = (struct ch_sample *)samples->data;
	size_t n_distinct = 0;

	g_array_sort(samples, compare_samples);
	for (size_t i = 0; i < samples->len; i++) {
		if (n_distinct && compare_samples(&all[n_distinct - 1], &all[i]) == 0) {
			all[n_distinct - 1].count += all[i].count;
			all[n_distinct - 1].weight += all[i].weight;
		} else {
			all[n_distinct++] = all[i];
		}
	}
	for (size_t first = 0, end = 0; first < n_distinct; first = end) {
		while (end < n_distinct && all[end].event == all[first].event)
			end++;
		write_slices(rows->blocks, place, all + first, end - first);
	}
	g_array_set_size(samples, 0);
}

void ch_rows_add_data(ChRows *rows, const struct ch_place *place, const struct store_facts *facts,
		      size_t n_facts, const Digest *digest)
{
	g_autoptr(GArray) samples = g_array_new(false, false, sizeof(struct ch_sample));
	g_autoptr(SeriesFacts) series_facts = digest_series_facts_by_hash(digest);

	for (const struct store_facts *row = facts; row < facts + n_facts; row++) {
		ch_rows_add_facts(rows, place, row);
		if (row->primary)
			ch_rows_add_series_facts(rows, place, row->event, &row->measure,
						 version_of(&row->facts), series_facts);
	}
	append_samples(samples, digest);
	ch_rows_add_samples(rows, place, samples);
	ch_rows_mark(rows, place);
}

static void write_mark(GString *out, const struct ch_place *marked, uint64_t token, int64_t pending)
{
	row_number(out, marked->tier, 1);
	row_u64(out, marked->ns);
	row_u64(out, marked->source);
	row_u64(out, token);
	row_u64(out, pending);
}

void ch_rows_mark(ChRows *rows, const struct ch_place *place)
{
	struct ch_place above = { place->tier + 1, ch_period(place->tier, place->ns),
				  place->source };

	if (place->tier < TOP_TIER)
		write_mark(rows->marks, &above, rows->token, 1);
}

struct ch_place ch_mark_read(struct cursor *rows)
{
	struct ch_place marked = { .tier = cursor_u8(rows) };

	marked.ns = cursor_u64(rows);
	marked.source = cursor_u64(rows);
	return marked;
}

void ch_rows_unmark(ChRows *rows, const struct ch_place *marked, uint64_t token, int64_t pending)
{
	write_mark(rows->marks, marked, token, -pending);
}

bool ch_rows_insert(const ChRows *rows, ChClient *client, const struct store_query *limits,
		    GError **error)
{
	return ch_insert(client, limits, "blocks_v2", rows->blocks, error) &&
	       ch_insert(client, limits, "marks_v2", rows->marks, error);
}
