#include "agent/symbols/jit_sampled.h"

struct entry {
	uint64_t address;
	/* What no later line has taken of the last line to cover it. Empty if there was none. */
	struct jit_range range;
	uint32_t hits;
};

struct JitSampled {
	GArray *entries; /* by address; two ranges are either the same or apart */
	GHashTable *misses;
	size_t max_misses;
};

JitSampled *jit_sampled_new(size_t max_addresses)
{
	JitSampled *sampled = g_new(JitSampled, 1);

	*sampled = (JitSampled){ g_array_new(false, false, sizeof(struct entry)),
				 g_hash_table_new(NULL, NULL), max_addresses / 2 };
	return sampled;
}

void jit_sampled_free(JitSampled *sampled)
{
	if (!sampled)
		return;
	g_array_unref(sampled->entries);
	g_hash_table_unref(sampled->misses);
	g_free(sampled);
}

size_t jit_sampled_count(const JitSampled *sampled)
{
	return sampled->entries->len + g_hash_table_size(sampled->misses);
}

bool jit_sampled_has_misses(const JitSampled *sampled)
{
	return g_hash_table_size(sampled->misses) > 0;
}

static struct entry *entry_at(const JitSampled *sampled, size_t index)
{
	return &g_array_index(sampled->entries, struct entry, index);
}

static int compare_hits(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return (a->hits < b->hits) - (a->hits > b->hits);
}

static int compare_addresses(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

JitSampled *jit_sampled_next(const JitSampled *last, size_t max_addresses)
{
	JitSampled *next = jit_sampled_new(max_addresses);
	GHashTableIter misses;
	void *address;

	for (size_t i = 0; i < last->entries->len; i++)
		if (entry_at(last, i)->hits)
			g_array_append_vals(next->entries, entry_at(last, i), 1);
	g_hash_table_iter_init(&misses, last->misses);
	while (g_hash_table_iter_next(&misses, &address, NULL)) {
		struct entry missed = { .address = GPOINTER_TO_SIZE(address), .hits = UINT32_MAX };

		g_array_append_val(next->entries, missed);
	}
	g_array_sort(next->entries, compare_hits);
	g_array_set_size(next->entries, MIN(next->entries->len, max_addresses));
	g_array_sort(next->entries, compare_addresses);
	for (size_t i = 0; i < next->entries->len; i++)
		*entry_at(next, i) = (struct entry){ entry_at(next, i)->address };
	return next;
}

static size_t count_below(const JitSampled *sampled, uint64_t address)
{
	size_t low = 0, high = sampled->entries->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (entry_at(sampled, middle)->address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void jit_sampled_add(JitSampled *sampled, struct jit_range range)
{
	size_t first = count_below(sampled, range.start), i;
	uint64_t end = jit_range_end(&range);

	for (i = first; i-- > 0 && jit_range_end(&entry_at(sampled, i)->range) > range.start;)
		entry_at(sampled, i)->range.size = range.start - entry_at(sampled, i)->range.start;
	for (i = first; i < sampled->entries->len && entry_at(sampled, i)->address < end; i++)
		entry_at(sampled, i)->range = range;
	for (; i < sampled->entries->len; i++) {
		struct jit_range *older = &entry_at(sampled, i)->range;

		if (!older->size || older->start >= end)
			break;
		*older = (struct jit_range){ end, jit_range_end(older) - end, older->line_offset };
	}
}

bool jit_sampled_find(JitSampled *sampled, uint64_t address, uint32_t *line_offset)
{
	size_t above = count_below(sampled, address);

	for (size_t i = above - (above > 0); i <= above && i < sampled->entries->len; i++) {
		struct entry *entry = entry_at(sampled, i);

		if (entry->address == address || address - entry->range.start < entry->range.size) {
			entry->hits += entry->hits < UINT32_MAX - 1;
			*line_offset = entry->range.line_offset;
			return entry->range.size;
		}
	}
	/* The busiest addresses are the likeliest to come before it is full. */
	if (g_hash_table_size(sampled->misses) < sampled->max_misses)
		g_hash_table_add(sampled->misses, GSIZE_TO_POINTER(address));
	return false;
}
