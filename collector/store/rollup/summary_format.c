/*
 * A summary as it is stored: one compressed section for each of the columns below. Names are in
 * order of text, and nodes in depth-first order, because that compresses best. A weight is stored
 * as its difference from what its samples would weigh at the summary's mean.
 */
#include <stdlib.h>

#include "collector/store/pack.h"
#include "collector/store/rollup/summary.h"

enum column {
	COLUMN_HEAD,	    /* the mean weight, the tree errors, the unnamed files, and counts */
	COLUMN_NAMES,	    /* each kind and text */
	COLUMN_CORRECTIONS, /* each name's self and total, in samples */
	COLUMN_CLIMBS,	    /* how many levels above the node before it each node's parent is */
	COLUMN_NODE_NAMES,
	COLUMN_SAMPLES, /* each node's own */
	COLUMN_WEIGHTS, /* those of the corrections, then those of the nodes */
	COLUMNS
};

struct writer {
	const TallyProfile *profile;
	GString *columns[COLUMNS];
	u128 mean;
	uint32_t *ranks; /* of names */
};

static void write_amount(struct writer *writer, enum column column, u128 samples, u128 weight)
{
	pack_signed(writer->columns[column], samples);
	pack_signed(writer->columns[COLUMN_WEIGHTS], weight - samples * writer->mean);
}

static void write_head(struct writer *writer, const Summary *summary, size_t n_names,
		       size_t n_nodes)
{
	g_autoptr(GArray) files = summary_list_unnamed(summary);
	GString *out = writer->columns[COLUMN_HEAD];

	tally_varint_append(out, writer->mean);
	for (int value = 0; value < TALLY_VALUES; value++)
		tally_varint_append(out,
				    tally_profile_tree_error(writer->profile, SIDE_MAIN, value));
	tally_varint_append(out, files->len);
	for (size_t i = 0; i < files->len; i++) {
		const struct tally_unnamed *file = &g_array_index(files, struct tally_unnamed, i);

		tally_varint_append(out, file->kind);
		pack_string(out, file->file);
		tally_varint_append(out, file->weight);
		tally_varint_append(out, file->named_since);
	}
	tally_varint_append(out, n_names - 1);
	tally_varint_append(out, n_nodes - 1);
}

static int compare_names(const void *a, const void *b, void *context)
{
	const struct tally_name *names = context;

	return tally_name_compare(&names[*(const uint32_t *)a], &names[*(const uint32_t *)b]);
}

static void write_names(struct writer *writer, const struct tally_name *names, size_t n_names)
{
	g_autofree uint32_t *sorted = g_new(uint32_t, n_names);

	for (size_t name = 1; name < n_names; name++)
		sorted[name - 1] = name;
	qsort_r(sorted, n_names - 1, sizeof(*sorted), compare_names, (void *)names);
	for (size_t rank = 0; rank < n_names - 1; rank++) {
		uint32_t name = sorted[rank];
		struct tally_cost samples =
			tally_profile_correction(writer->profile, VALUE_SAMPLES, name);
		struct tally_cost weight =
			tally_profile_correction(writer->profile, VALUE_WEIGHT, name);

		writer->ranks[name] = rank;
		tally_varint_append(writer->columns[COLUMN_NAMES], names[name].kind);
		pack_string(writer->columns[COLUMN_NAMES], names[name].text);
		write_amount(writer, COLUMN_CORRECTIONS, samples.self, weight.self);
		write_amount(writer, COLUMN_CORRECTIONS, samples.total, weight.total);
	}
}

static void write_nodes(struct writer *writer, const struct tally_tree_node *nodes, size_t n_nodes)
{
	g_autofree uint32_t *first_child = g_new0(uint32_t, n_nodes);
	g_autofree uint32_t *next_sibling = g_new0(uint32_t, n_nodes);
	uint32_t at = 0;

	for (size_t node = n_nodes - 1; node > 0; node--) {
		next_sibling[node] = first_child[nodes[node].parent];
		first_child[nodes[node].parent] = node;
	}
	for (size_t i = 1; i < n_nodes; i++) {
		uint32_t next = first_child[at], climb = 0;

		for (; !next; at = nodes[at].parent, climb++)
			next = next_sibling[at];
		at = next;
		tally_varint_append(writer->columns[COLUMN_CLIMBS], climb);
		tally_varint_append(writer->columns[COLUMN_NODE_NAMES],
				    writer->ranks[nodes[at].function]);
		write_amount(writer, COLUMN_SAMPLES,
			     tally_profile_self(writer->profile, at, VALUE_SAMPLES),
			     tally_profile_self(writer->profile, at, VALUE_WEIGHT));
	}
}

GBytes *summary_pack(const Summary *summary, size_t max_nodes, int level)
{
	g_autoptr(TallyProfile) pruned = tally_profile_prune(summary->profile, max_nodes);
	size_t n_names, n_nodes;
	const struct tally_name *names = tally_profile_names(pruned, &n_names);
	const struct tally_tree_node *nodes = tally_profile_nodes(pruned, &n_nodes);
	g_autofree uint32_t *ranks = g_new(uint32_t, n_names);
	struct writer writer = { pruned, .ranks = ranks };
	GString *out = g_string_new(NULL);

	writer.mean = tally_profile_total(pruned, SIDE_MAIN, VALUE_WEIGHT) /
		      MAX(tally_profile_total(pruned, SIDE_MAIN, VALUE_SAMPLES), 1);
	for (int column = 0; column < COLUMNS; column++)
		writer.columns[column] = g_string_new(NULL);
	write_head(&writer, summary, n_names, n_nodes);
	write_names(&writer, names, n_names);
	write_nodes(&writer, nodes, n_nodes);
	for (int column = 0; column < COLUMNS; column++) {
		g_autoptr(GString) bytes = writer.columns[column];

		pack_section(out, bytes->str, bytes->len, level);
	}
	return g_string_free_to_bytes(out);
}

struct reader {
	TallyProfile *profile;
	struct cursor columns[COLUMNS];
	u128 mean;
	GArray *names; /* in the profile, by rank */
};

/* Returns the samples. */
static u128 read_amount(struct reader *reader, enum column column, u128 *weight)
{
	u128 samples = unpack_signed(&reader->columns[column]);

	*weight = unpack_signed(&reader->columns[COLUMN_WEIGHTS]) + samples * reader->mean;
	return samples;
}

static bool read_head(struct reader *reader, Summary *summary)
{
	struct cursor *in = &reader->columns[COLUMN_HEAD];

	reader->mean = unpack_varint(in);
	for (int value = 0; value < TALLY_VALUES; value++)
		tally_profile_add_tree_error(reader->profile, value, unpack_varint(in));
	for (uint64_t left = cursor_varint(in); left && !in->failed; left--) {
		struct tally_unnamed file = { .kind = cursor_varint(in) % TALLY_FILE_KINDS };

		file.file = cursor_string(in);
		file.weight = unpack_varint(in);
		file.named_since = cursor_varint(in);
		summary_add_unnamed(summary, &file);
	}
	return !in->failed;
}

static bool read_names(struct reader *reader)
{
	struct cursor *in = &reader->columns[COLUMN_NAMES];

	for (uint64_t left = cursor_varint(&reader->columns[COLUMN_HEAD]); left; left--) {
		uint64_t kind = cursor_varint(in);
		const char *text = cursor_string(in);
		struct tally_cost samples, weight;
		uint32_t name;

		if (in->failed || kind > KIND_PROCESS)
			return false;
		name = tally_profile_name(reader->profile, text, kind);
		g_array_append_val(reader->names, name);
		samples.self = read_amount(reader, COLUMN_CORRECTIONS, &weight.self);
		samples.total = read_amount(reader, COLUMN_CORRECTIONS, &weight.total);
		tally_profile_add_correction(reader->profile, VALUE_SAMPLES, name, samples);
		tally_profile_add_correction(reader->profile, VALUE_WEIGHT, name, weight);
	}
	return true;
}

static bool read_nodes(struct reader *reader)
{
	uint32_t at = 0;

	for (uint64_t left = cursor_varint(&reader->columns[COLUMN_HEAD]); left; left--) {
		uint64_t climb = unpack_small(&reader->columns[COLUMN_CLIMBS]);
		uint64_t rank = unpack_small(&reader->columns[COLUMN_NODE_NAMES]);
		u128 weight, samples = read_amount(reader, COLUMN_SAMPLES, &weight);
		size_t n_nodes;

		for (; climb && at; climb--)
			at = tally_profile_nodes(reader->profile, &n_nodes)[at].parent;
		if (climb || rank >= reader->names->len || reader->columns[COLUMN_CLIMBS].failed)
			return false;
		at = tally_profile_child(reader->profile, at,
					 g_array_index(reader->names, uint32_t, rank));
		if (samples || weight)
			tally_profile_add(reader->profile, SIDE_MAIN, at, samples, weight);
	}
	return true;
}

bool summary_add_packed(Summary *summary, struct cursor packed, GError **error)
{
	g_autoptr(GArray) names = g_array_new(false, false, sizeof(uint32_t));
	struct reader reader = { summary->profile, .names = names };
	GString *buffers[COLUMNS];
	bool sound;

	for (int column = 0; column < COLUMNS; column++) {
		buffers[column] = g_string_new(NULL);
		reader.columns[column] = unpack_section(&packed, buffers[column]);
	}
	sound = read_head(&reader, summary) && read_names(&reader) && read_nodes(&reader);
	for (int column = 0; column < COLUMNS; column++) {
		sound = sound && !reader.columns[column].failed && !reader.columns[column].left;
		g_string_free(buffers[column], true);
	}
	return sound || unpack_fail(error, "rollup");
}
