#include "collector/store/clickhouse/blocks.h"

#include <xxhash.h>

#include "collector/store/clickhouse/verified.h"

/* ClickHouse merges thousands of rows at once, so a block's samples are cut into slices. */
#define SLICE_SAMPLES 2048
#define SERIES_FACTS_LEVEL 1

/* All that a row's checksum covers but its body and its samples, and then those two. */
#define KEY_COLUMNS "tier, period, kind, source, bucket, part, slice, version, event"
#define KEY_BYTES (1 + 8 + 1 + 8 + 8 + 8 + 4 + 8 + 8)
#define INDEX_FACTOR UINT64_C(0x9e3779b97f4a7c15)

static const struct {
	const char *name;
	size_t offset, width;
} columns[CH_SAMPLE_COLUMNS] = {
	[CH_SERIES] = { "series", offsetof(struct ch_sample, series), 8 },
	[CH_STACKS] = { "stacks", offsetof(struct ch_sample, stack), 8 },
	[CH_CPUS] = { "cpus", offsetof(struct ch_sample, cpu), 2 },
	[CH_COUNTS] = { "counts", offsetof(struct ch_sample, count), 8 },
	[CH_WEIGHTS] = { "weights", offsetof(struct ch_sample, weight), 8 },
};

uint64_t ch_event_id(const char *event)
{
	return XXH3_64bits(event, strlen(event));
}

/* ClickHouse's function of this name. Sharding keys use it, so no version can change it. */
static uint64_t int_hash64(uint64_t x)
{
	x ^= 0x4cf2d2baae6da887;
	x = (x ^ x >> 33) * 0xff51afd7ed558ccd;
	x = (x ^ x >> 33) * 0xc4ceb9fe1a85ec53;
	return x ^ x >> 33;
}

/* The server computes the same in add_samples_hash(), so samples are verified where they are. */
static uint64_t hash_samples(const struct cursor samples[static CH_SAMPLE_COLUMNS])
{
	uint64_t hash = 0;

	for (size_t column = 0; column < CH_SAMPLE_COLUMNS; column++) {
		struct cursor values = samples[column];
		uint64_t sum = 0;

		for (uint64_t i = 1; values.left; i++)
			sum += int_hash64(i * INDEX_FACTOR + (column == CH_CPUS
								      ? cursor_u16(&values)
								      : cursor_u64(&values)));
		hash += sum * (2 * column + 1);
	}
	return hash;
}

static void add_samples_hash(ChSelect *select)
{
	for (size_t column = 0; column < CH_SAMPLE_COLUMNS; column++)
		ch_select_add(select,
			      "%s arraySum((x, i) -> intHash64(i * %" PRIu64
			      " + x), %s, arrayEnumerate(%s)) * %zu",
			      column ? " +" : ",", INDEX_FACTOR, columns[column].name,
			      columns[column].name, 2 * column + 1);
}

static uint64_t checksum_of(const struct ch_row *row, uint64_t samples_hash)
{
	return XXH3_64bits_withSeed(row->body.at, row->body.left,
				    XXH3_64bits_withSeed(row->whole.at, KEY_BYTES, samples_hash));
}

ChSelect *ch_row_select(enum ch_detail detail)
{
	ChSelect *select = ch_select_new("SELECT " KEY_COLUMNS ", checksum, body");

	if (detail == CH_SAMPLES_HASH)
		add_samples_hash(select);
	for (size_t i = 0; detail == CH_SAMPLES_WHOLE && i < CH_SAMPLE_COLUMNS; i++)
		ch_select_add(select, ", %s", columns[i].name);
	ch_select_add(select, " FROM blocks_v2 ");
	return select;
}

/* Returns the hash of its samples. */
static uint64_t parse_row(struct cursor *rows, enum ch_detail detail, struct ch_row *row)
{
	uint64_t samples_hash = 0;

	*row = (struct ch_row){ .whole = *rows };
	row->place.tier = cursor_u8(rows);
	cursor_u64(rows); /* the period */
	row->kind = cursor_u8(rows);
	row->place.source = cursor_u64(rows);
	row->place.ns = cursor_u64(rows);
	row->place.part = cursor_u64(rows);
	cursor_u32(rows); /* the slice */
	row->version = cursor_u64(rows);
	row->event = cursor_u64(rows);
	row->checksum = cursor_u64(rows);
	row->body = row_read_bytes(rows);
	if (detail == CH_SAMPLES_HASH)
		samples_hash = cursor_u64(rows);
	for (size_t i = 0; detail == CH_SAMPLES_WHOLE && i < CH_SAMPLE_COLUMNS; i++)
		row->samples[i] = row_read_items(rows, columns[i].width);
	row->whole.left -= rows->left;
	return detail == CH_SAMPLES_WHOLE ? hash_samples(row->samples) : samples_hash;
}

bool ch_row_read(struct cursor *rows, enum ch_detail detail, struct ch_row *row)
{
	uint64_t samples_hash = parse_row(rows, detail, row);

	return !rows->failed && row->checksum == checksum_of(row, samples_hash);
}

ChContents *ch_contents_new(void)
{
	ChContents *contents = g_new(ChContents, 1);

	*contents = (ChContents){ block_facts_new(), series_facts_new(),
				  g_array_new(false, false, sizeof(struct ch_sample)) };
	return contents;
}

void ch_contents_free(ChContents *contents)
{
	g_array_unref(contents->facts);
	series_facts_free(contents->series_facts);
	g_array_unref(contents->samples);
	g_free(contents);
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

ChContents *ch_contents_of(BlockFacts *facts, const Digest *digest)
{
	ChContents *contents = g_new(ChContents, 1);

	*contents = (ChContents){ facts, digest_series_facts_by_hash(digest),
				  g_array_sized_new(false, false, sizeof(struct ch_sample),
						    digest->n_rows),
				  .version = 1 };
	append_samples(contents->samples, digest);
	/* It grows with each window, and again when a full batch replaces its stub. */
	for (unsigned i = 0; i < facts->len; i++) {
		const u128 *sum = g_array_index(facts, struct store_facts, i).facts.sum;

		contents->version = MAX(contents->version, 2 * sum[SUM_WINDOWS] - sum[SUM_STUBS]);
	}
	return contents;
}

bool ch_contents_add(ChContents *contents, const struct ch_row *row, GError **error)
{
	struct cursor from[CH_SAMPLE_COLUMNS];
	size_t first = contents->samples->len;

	if (row->kind == CH_FACTS) {
		contents->version += row->version;
		return block_facts_add(contents->facts, row->body, NULL, error);
	}
	if (row->kind == CH_SERIES_FACTS)
		return series_facts_add_packed(contents->series_facts, row->body, NULL, error);
	memcpy(from, row->samples, sizeof(from));
	g_array_set_size(contents->samples,
			 first + from[CH_SERIES].left / columns[CH_SERIES].width);
	for (size_t i = first; i < contents->samples->len; i++)
		g_array_index(contents->samples, struct ch_sample, i) =
			(struct ch_sample){ row->event,
					    cursor_u64(&from[CH_SERIES]),
					    cursor_u64(&from[CH_STACKS]),
					    cursor_u16(&from[CH_CPUS]),
					    cursor_u64(&from[CH_COUNTS]),
					    cursor_u64(&from[CH_WEIGHTS]) };
	return true;
}

bool ch_contents_merge(ChContents *contents, ChContents *more, GError **error)
{
	g_autoptr(GString) facts = g_string_new(NULL), series_facts = g_string_new(NULL);

	contents->version += more->version;
	g_array_append_vals(contents->samples, more->samples->data, more->samples->len);
	block_facts_pack(more->facts, facts);
	series_facts_pack(more->series_facts, NULL, SERIES_FACTS_LEVEL, series_facts);
	return block_facts_add(contents->facts, cursor_over(facts->str, facts->len), NULL, error) &&
	       series_facts_add_packed(contents->series_facts,
				       cursor_over(series_facts->str, series_facts->len), NULL,
				       error);
}

ChRows *ch_rows_new(void)
{
	ChRows *rows = g_new(ChRows, 1);

	*rows = (ChRows){ g_string_new(NULL), g_string_new(NULL), g_string_new(NULL),
			  (uint64_t)g_random_int() << 32 | g_random_int() };
	return rows;
}

void ch_rows_free(ChRows *rows)
{
	g_string_free(rows->blocks, true);
	g_string_free(rows->catalog, true);
	g_string_free(rows->marks, true);
	g_free(rows);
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

/*
 * Sorts the samples and adds those that are alike. A sum past 64 bits stays several samples, which
 * are never more than the batches that it came from.
 */
static void merge_samples(GArray *samples)
{
	struct ch_sample *all = (struct ch_sample *)samples->data;
	size_t n_sorted = 1, n_distinct = 0;

	while (n_sorted < samples->len && compare_samples(&all[n_sorted - 1], &all[n_sorted]) <= 0)
		n_sorted++;
	if (n_sorted < samples->len)
		g_array_sort(samples, compare_samples);
	for (size_t i = 0; i < samples->len; i++) {
		if (n_distinct && compare_samples(&all[n_distinct - 1], &all[i]) == 0) {
			all[n_distinct - 1].count += all[i].count;
			all[n_distinct - 1].weight += all[i].weight;
		} else {
			all[n_distinct++] = all[i];
		}
	}
	g_array_set_size(samples, n_distinct);
	for (size_t i = 0; i < samples->len; i++) {
		struct ch_sample *sample = &g_array_index(samples, struct ch_sample, i), rest;

		if (sample->count <= UINT64_MAX && sample->weight <= UINT64_MAX)
			continue;
		rest = *sample;
		sample->count = MIN(rest.count, UINT64_MAX);
		sample->weight = MIN(rest.weight, UINT64_MAX);
		rest.count -= sample->count;
		rest.weight -= sample->weight;
		g_array_append_val(samples, rest);
	}
	if (samples->len > n_distinct)
		g_array_sort(samples, compare_samples);
}

static void write_column(GString *out, const struct ch_sample *samples, size_t n_samples,
			 size_t column)
{
	size_t width = columns[column].width, at;

	tally_varint_append(out, n_samples);
	at = out->len;
	/* Copying eight bytes whatever the width is quicker, and needs room past the end. */
	g_string_set_size(out, at + n_samples * width + sizeof(uint64_t));
	for (size_t i = 0; i < n_samples; i++)
		memcpy(out->str + at + i * width,
		       (const char *)&samples[i] + columns[column].offset, sizeof(uint64_t));
	g_string_truncate(out, at + n_samples * width);
}

struct new_row {
	enum ch_kind kind;
	uint32_t slice;
	const GString *body; /* or NULL */
	const struct ch_sample *samples;
	size_t n_samples;
};

static void write_row(GString *out, const struct ch_place *place, uint64_t version,
		      struct new_row new)
{
	size_t start = out->len;
	struct cursor written;
	struct ch_row row;
	uint64_t samples_hash;

	row_number(out, place->tier, 1);
	row_u64(out, ch_period(place->tier, place->ns));
	row_number(out, new.kind, 1);
	row_u64(out, place->source);
	row_u64(out, ch_bucket(place->tier, place->ns));
	row_u64(out, place->part);
	row_number(out, new.slice, 4);
	row_u64(out, version);
	row_u64(out, new.n_samples ? new.samples->event : 0);
	row_u64(out, 0); /* the checksum, which is filled in below */
	row_bytes(out, new.body ? new.body->str : "", new.body ? new.body->len : 0);
	for (size_t column = 0; column < CH_SAMPLE_COLUMNS; column++)
		write_column(out, new.samples, new.n_samples, column);
	written = cursor_over(out->str + start, out->len - start);
	samples_hash = parse_row(&written, CH_SAMPLES_WHOLE, &row);
	row.checksum = checksum_of(&row, samples_hash);
	memcpy(out->str + start + KEY_BYTES, &row.checksum, sizeof(row.checksum));
}

/* Each slice is of one event. Returns how many there are. */
static uint32_t write_slices(GString *out, const struct ch_place *place, ChContents *contents)
{
	uint32_t n_slices = 0;

	merge_samples(contents->samples);
	for (size_t first = 0, end = 0; first < contents->samples->len; first = end) {
		const struct ch_sample *all = (struct ch_sample *)contents->samples->data;

		while (end < MIN(contents->samples->len, first + SLICE_SAMPLES) &&
		       all[end].event == all[first].event)
			end++;
		write_row(
			out, place, contents->version,
			(struct new_row){ CH_SAMPLES, n_slices++, NULL, all + first, end - first });
	}
	while (n_slices < contents->min_slices)
		write_row(out, place, contents->version,
			  (struct new_row){ CH_SAMPLES, n_slices++ });
	return n_slices;
}

void ch_catalog_write(GString *rows, const struct ch_entry *entry)
{
	const struct ch_place *place = &entry->place;
	size_t start = rows->len;

	row_number(rows, place->tier, 1);
	row_u64(rows, ch_period(place->tier, place->ns));
	row_u64(rows, place->source);
	row_u64(rows, ch_bucket(place->tier, place->ns));
	row_u64(rows, place->part);
	row_u64(rows, entry->version);
	row_number(rows, entry->n_slices, 4);
	row_number(rows, entry->is_lost, 1);
	ch_verified_end(rows, start);
}

struct ch_entry ch_catalog_read(struct cursor row)
{
	struct ch_entry entry = { .place.tier = cursor_u8(&row) };

	cursor_u64(&row); /* the period */
	entry.place.source = cursor_u64(&row);
	entry.place.ns = cursor_u64(&row);
	entry.place.part = cursor_u64(&row);
	entry.version = cursor_u64(&row);
	entry.n_slices = cursor_u32(&row);
	entry.is_lost = cursor_u8(&row);
	return entry;
}

void ch_rows_add_block(ChRows *rows, const struct ch_place *place, ChContents *contents)
{
	g_autoptr(GString) body = g_string_new(NULL);

	block_facts_pack(contents->facts, body);
	write_row(rows->blocks, place, contents->version, (struct new_row){ CH_FACTS, 0, body });
	series_facts_pack(contents->series_facts, NULL, SERIES_FACTS_LEVEL,
			  g_string_truncate(body, 0));
	write_row(rows->blocks, place, contents->version,
		  (struct new_row){ CH_SERIES_FACTS, 0, body });
	ch_catalog_write(rows->catalog,
			 &(struct ch_entry){ *place, contents->version,
					     write_slices(rows->blocks, place, contents) });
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
	       ch_insert(client, limits, "catalog_v2", rows->catalog, error) &&
	       ch_insert(client, limits, "marks_v2", rows->marks, error);
}
