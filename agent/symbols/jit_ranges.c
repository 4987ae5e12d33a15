#include "agent/symbols/jit_ranges.h"

#define MAX_RECENT_RANGES 1024

/*
 * Each array is sorted, and has no overlaps. Lines come in any order, so they gather in the short
 * one, which hides the long one until it is laid over it.
 */
struct JitRanges {
	GArray *recent, *settled;
};

static GArray *new_ranges(size_t room)
{
	return g_array_sized_new(false, false, sizeof(struct jit_range), room);
}

JitRanges *jit_ranges_new(void)
{
	JitRanges *ranges = g_new(JitRanges, 1);

	*ranges = (JitRanges){ new_ranges(0), new_ranges(0) };
	return ranges;
}

void jit_ranges_free(JitRanges *ranges)
{
	if (!ranges)
		return;
	g_array_unref(ranges->recent);
	g_array_unref(ranges->settled);
	g_free(ranges);
}

size_t jit_ranges_count(const JitRanges *ranges)
{
	/* A recent range may yet split a settled one. */
	return ranges->settled->len + 2 * (size_t)ranges->recent->len;
}

static struct jit_range *range_at(const GArray *ranges, size_t index)
{
	return &g_array_index(ranges, struct jit_range, index);
}

static struct jit_range part_of(const struct jit_range *range, uint64_t start, uint64_t end)
{
	start = MAX(start, range->start);
	return (struct jit_range){ start, MIN(end, jit_range_end(range)) - start,
				   range->line_offset };
}

static size_t first_ending_after(const GArray *ranges, uint64_t address)
{
	size_t low = 0, high = ranges->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (jit_range_end(range_at(ranges, middle)) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* What is left of an older range on either side stays. */
static void add_range(GArray *ranges, struct jit_range range)
{
	size_t first = first_ending_after(ranges, range.start), last = first, count = 0;
	struct jit_range parts[3];

	while (last < ranges->len && range_at(ranges, last)->start < jit_range_end(&range))
		last++;
	if (last > first && range_at(ranges, first)->start < range.start)
		parts[count++] = part_of(range_at(ranges, first), 0, range.start);
	parts[count++] = range;
	if (last > first && jit_range_end(range_at(ranges, last - 1)) > jit_range_end(&range))
		parts[count++] =
			part_of(range_at(ranges, last - 1), jit_range_end(&range), UINT64_MAX);
	if (last > first)
		g_array_remove_range(ranges, first, last - first);
	g_array_insert_vals(ranges, first, parts, count);
}

static void append_between(GArray *out, const GArray *ranges, uint64_t start, uint64_t end)
{
	for (size_t i = first_ending_after(ranges, start);
	     start < end && i < ranges->len && range_at(ranges, i)->start < end; i++) {
		struct jit_range part = part_of(range_at(ranges, i), start, end);

		g_array_append_val(out, part);
	}
}

static void settle(JitRanges *ranges)
{
	g_autoptr(GArray) older = ranges->settled;
	uint64_t done = 0;

	ranges->settled = new_ranges(jit_ranges_count(ranges));
	for (size_t i = 0; i < ranges->recent->len; i++) {
		const struct jit_range *range = range_at(ranges->recent, i);

		append_between(ranges->settled, older, done, range->start);
		g_array_append_vals(ranges->settled, range, 1);
		done = jit_range_end(range);
	}
	append_between(ranges->settled, older, done, UINT64_MAX);
	g_array_set_size(ranges->recent, 0);
}

static const struct jit_range *find_range(const GArray *ranges, uint64_t address)
{
	size_t index = first_ending_after(ranges, address);

	return index < ranges->len && range_at(ranges, index)->start <= address
		       ? range_at(ranges, index)
		       : NULL;
}

void jit_ranges_add(JitRanges *ranges, struct jit_range range)
{
	if (ranges->recent->len >= MAX_RECENT_RANGES)
		settle(ranges);
	add_range(ranges->recent, range);
}

bool jit_ranges_find(const JitRanges *ranges, uint64_t address, uint32_t *line_offset)
{
	const struct jit_range *range =
		find_range(ranges->recent, address) ?: find_range(ranges->settled, address);

	if (range)
		*line_offset = range->line_offset;
	return range;
}
