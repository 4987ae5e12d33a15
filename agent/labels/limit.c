#include "agent/labels/limit.h"

#include <xxhash.h>

/* Values that share a counter add up, which at worst lets an idle one in early. */
#define COUNTERS 65536
/* The samples that a value needs: 2 in the first of these parts of the extra room, then 4, ... */
#define STEPS 15

bool value_limit_takes(struct value_limit *limit, const char *value)
{
	uint64_t hash = XXH3_64bits(value, strlen(value));

	if (!limit->taken)
		limit->taken = g_hash_table_new(NULL, NULL);
	if (g_hash_table_contains(limit->taken, GSIZE_TO_POINTER(hash)))
		return true;

	unsigned n_taken = g_hash_table_size(limit->taken);

	if (n_taken >= 2 * limit->limit)
		return false;
	if (n_taken >= limit->limit) {
		unsigned needed = 2U << (n_taken - limit->limit) * STEPS / limit->limit;

		if (!limit->refusals)
			limit->refusals = g_new0(uint16_t, COUNTERS);
		if (++limit->refusals[hash % COUNTERS] < needed)
			return false;
		limit->refusals[hash % COUNTERS] = 0;
	}
	g_hash_table_add(limit->taken, GSIZE_TO_POINTER(hash));
	return true;
}

void value_limit_reset(struct value_limit *limit)
{
	g_clear_pointer(&limit->taken, g_hash_table_unref);
	g_clear_pointer(&limit->refusals, g_free);
}
