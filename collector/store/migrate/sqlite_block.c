#include "collector/store/migrate/sqlite_block.h"

#include "collector/store/migrate/v1.h"

enum { NODES, COUNTS, EXCESS, CPUS, COLUMNS };

/* A mask says which values differ from those of the entry before, and they follow it. */
static uint64_t read_mask(struct cursor *packed, unsigned n_values)
{
	uint64_t mask = cursor_varint(packed);

	packed->failed |= mask >> n_values != 0;
	return mask;
}

static void read_words(struct cursor *packed, void *words, unsigned n_words)
{
	uint64_t mask = read_mask(packed, n_words);

	for (size_t i = 0; i < n_words; i++)
		if (mask >> i & 1)
			memcpy((char *)words + 8 * i, &(uint64_t){ cursor_varint(packed) }, 8);
}

bool sqlite_block_facts(struct cursor packed, GArray *facts, GError **error)
{
	struct store_facts row = { 0 };

	while (packed.left && !packed.failed) {
		uint64_t group, mask;

		row.position = cursor_varint(&packed);
		group = cursor_varint(&packed);
		row.group = group / 2;
		row.primary = group % 2;
		row.event = cursor_string(&packed);
		mask = read_mask(&packed, V1_SUMS);
		for (unsigned i = 0; i < V1_SUMS; i++)
			if (mask >> i & 1)
				row.facts.sum[i] = v1_signed(&packed);
		read_words(&packed, row.facts.low, TALLY_LOWS);
		read_words(&packed, row.facts.high, TALLY_HIGHS);
		read_words(&packed, row.facts.real, TALLY_REALS);
		read_words(&packed, &row.facts.flags, 1);
		g_array_append_val(facts, row);
	}
	return !packed.failed || v1_damaged(error, "block");
}

/*
 * Splits a stack's samples by CPU. Each CPU is 4 * (cpu + 1), plus 2 if its weight has an excess
 * over its count times `unit`, plus 1 if it is the last, which has all that remains.
 */
static bool split_by_cpu(struct load_sample rest, uint64_t unit, struct cursor *cpus,
			 GArray *samples)
{
	for (;;) {
		uint64_t code = cursor_varint(cpus);
		struct load_sample part = rest;

		if (cpus->failed || code / 4 > TALLY_MAX_CPUS)
			return false;
		part.cpu = (int32_t)(code / 4) - 1;
		if (!(code & 1)) {
			part.count = v1_varint(cpus);
			part.weight = part.count * unit + (code & 2 ? v1_signed(cpus) : 0);
		}
		g_array_append_val(samples, part);
		if (code & 1)
			return true;
		rest.count -= part.count;
		rest.weight -= part.weight;
	}
}

/*
 * A series has its totals, the usual weight of a sample, and its length in each column. Each of its
 * stacks has the step from the one before, and twice its count, plus 1 if its weight has an excess.
 */
static bool read_series(struct cursor *runs, struct cursor *all, uint32_t series, size_t n_nodes,
			GArray *samples)
{
	u128 count_left = v1_varint(runs);
	u128 weight_left = v1_varint(runs);
	uint64_t unit = cursor_varint(runs), node = 0;
	struct cursor columns[COLUMNS];

	for (unsigned i = 0; i < COLUMNS; i++) {
		uint64_t size = cursor_varint(runs);

		columns[i] = cursor_over(cursor_take(&all[i], size), size);
		if (all[i].failed)
			return false;
	}
	while (columns[NODES].left) {
		u128 code = v1_varint(&columns[COUNTS]);
		u128 weight = code / 2 * unit + (code % 2 ? v1_signed(&columns[EXCESS]) : 0);

		node += cursor_varint(&columns[NODES]);
		if (node >= n_nodes ||
		    !split_by_cpu((struct load_sample){ series, node, -1, code / 2, weight }, unit,
				  &columns[CPUS], samples))
			return false;
		count_left -= code / 2;
		weight_left -= weight;
	}
	return !count_left && !weight_left && !runs->failed && !columns[NODES].failed;
}

bool sqlite_block_samples(struct cursor runs, struct cursor rows, struct cursor cpus,
			  const struct sqlite_dictionary *dictionary, GArray *samples,
			  GError **error)
{
	g_autoptr(GString) runs_buffer = g_string_new(NULL);
	struct cursor columns[COLUMNS];
	GString *buffers[COLUMNS];
	uint64_t series = 0;
	bool sound;

	runs = v1_section(&runs, runs_buffer);
	sound = !runs.failed;
	for (unsigned i = 0; i < COLUMNS; i++) {
		buffers[i] = g_string_new(NULL);
		columns[i] = v1_section(i == CPUS ? &cpus : &rows, buffers[i]);
	}
	while (sound && runs.left) {
		series += cursor_varint(&runs);
		sound = series < dictionary->n_series &&
			read_series(&runs, columns, series, dictionary->n_nodes, samples);
	}
	for (unsigned i = 0; i < COLUMNS; i++)
		g_string_free(buffers[i], true);
	return sound || v1_damaged(error, "block");
}
