/*
 * For each service: its name, samples and weight, and a compressed section of rows in order of
 * name. A row's costs are in parts of the service's weight, which are short to store and exact to 1
 * in 2^24.
 */
#include "collector/store/rollup/cost_table.h"

#include "collector/store/pack.h"
#include "tally/profile/costs.h"

#define PARTS (1 << 24)
#define MAX_BYTES (8 * MIB)

/* For each name. The caller frees it. */
static uint32_t *find_depths(const TallyProfile *profile, size_t n_names)
{
	size_t n_nodes;
	const struct tally_tree_node *nodes = tally_profile_nodes(profile, &n_nodes);
	g_autofree uint32_t *of_nodes = g_new0(uint32_t, n_nodes);
	uint32_t *depths = g_new0(uint32_t, n_names);

	for (size_t node = 1; node < n_nodes; node++) {
		uint32_t *least = &depths[nodes[node].function];

		of_nodes[node] = of_nodes[nodes[node].parent] + 1;
		*least = MIN(*least ?: UINT32_MAX, of_nodes[node]);
	}
	return depths;
}

static int compare_names(const void *a, const void *b, void *context)
{
	const struct tally_name *names = context;

	return tally_name_compare(&names[*(const uint32_t *)a], &names[*(const uint32_t *)b]);
}

static uint64_t parts_of(u128 cost, u128 weight)
{
	return (uint64_t)((double)cost / (double)weight * PARTS + 0.5);
}

static void pack_rows(GString *out, const TallyProfile *profile, u128 weight)
{
	size_t n_names;
	const struct tally_name *names = tally_profile_names(profile, &n_names);
	g_autofree struct tally_cost *costs = tally_profile_costs(profile, SIDE_MAIN, VALUE_WEIGHT);
	g_autofree uint32_t *depths = find_depths(profile, n_names);
	g_autoptr(GArray) kept = g_array_new(false, false, sizeof(uint32_t));

	for (uint32_t name = 1; name < n_names; name++)
		if (names[name].kind != KIND_PROCESS &&
		    costs[name].total > weight / COST_TABLE_LEAST_PART)
			g_array_append_val(kept, name);
	g_array_sort_with_data(kept, compare_names, (void *)names);
	for (size_t i = 0; i < kept->len; i++) {
		uint32_t name = g_array_index(kept, uint32_t, i);

		pack_string(out, names[name].text);
		tally_varint_append(out, names[name].kind);
		tally_varint_append(out, depths[name]);
		tally_varint_append(out, parts_of(costs[name].self, weight));
		tally_varint_append(out, parts_of(costs[name].total - costs[name].self, weight));
	}
}

GBytes *cost_table_pack(const SummarySet *set, int level)
{
	g_autoptr(GString) out = g_string_new(NULL), rows = g_string_new(NULL);
	GHashTableIter each;
	void *name, *summary;

	g_hash_table_iter_init(&each, set->sums);
	while (set->by_service && out->len <= MAX_BYTES &&
	       g_hash_table_iter_next(&each, &name, &summary)) {
		const TallyProfile *profile = ((Summary *)summary)->profile;
		u128 weight = tally_profile_total(profile, SIDE_MAIN, VALUE_WEIGHT);

		pack_string(out, name);
		tally_varint_append(out, tally_profile_total(profile, SIDE_MAIN, VALUE_SAMPLES));
		tally_varint_append(out, weight);
		pack_rows(g_string_truncate(rows, 0), profile, weight);
		pack_section(out, rows->str, rows->len, level);
	}
	return out->len && out->len <= MAX_BYTES ? g_string_free_to_bytes(g_steal_pointer(&out))
						 : NULL;
}

static bool read_rows(struct cursor in, double weight, const struct cost_table_reader *reader)
{
	while (in.left && !in.failed) {
		struct cost_row row = { .name.text = cursor_string(&in) };
		uint64_t kind = unpack_small(&in);

		row.depth = unpack_small(&in);
		row.self = (double)unpack_small(&in) * weight / PARTS;
		row.total = row.self + (double)unpack_small(&in) * weight / PARTS;
		if (in.failed || kind >= KIND_PROCESS)
			return false;
		row.name.kind = kind;
		reader->row(reader->context, &row);
	}
	return !in.failed;
}

bool cost_table_read(struct cursor packed, const struct cost_table_reader *reader, GError **error)
{
	g_autoptr(GString) buffer = g_string_new(NULL);
	bool sound = true;

	while (sound && packed.left) {
		const char *service = cursor_string(&packed);
		double samples = unpack_varint(&packed), weight = unpack_varint(&packed);

		if (packed.failed)
			sound = false;
		else if (reader->service(reader->context, service, samples, weight))
			sound = read_rows(unpack_section(&packed, buffer), weight, reader);
		else
			sound = unpack_skip_section(&packed);
	}
	return sound || unpack_fail(error, "table of costs");
}
