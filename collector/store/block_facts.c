/*
 * Packed, an entry is its position, group, primary flag and event, then the facts in which it
 * differs from the entry before. Readings of one window share most of them.
 */
#include "collector/store/block_facts.h"

#include "collector/store/digest.h"
#include "collector/store/pack.h"

static void clear_entry(void *entry)
{
	g_free((char *)((struct store_facts *)entry)->event);
}

BlockFacts *block_facts_new(void)
{
	BlockFacts *block_facts = g_array_new(false, true, sizeof(struct store_facts));

	g_array_set_clear_func(block_facts, clear_entry);
	return block_facts;
}

static struct tally_facts *facts_for(BlockFacts *block_facts, const struct store_facts *key)
{
	struct store_facts *entry;

	/* Where no reading was ever missing, the first try is right. */
	for (unsigned i = 0; i < block_facts->len; i++) {
		entry = &g_array_index(block_facts, struct store_facts,
				       (key->position + i) % block_facts->len);
		if (entry->position == key->position && entry->group == key->group &&
		    entry->primary == key->primary && g_str_equal(entry->event, key->event))
			return &entry->facts;
	}
	g_array_set_size(block_facts, block_facts->len + 1);
	entry = &g_array_index(block_facts, struct store_facts, block_facts->len - 1);
	entry->event = g_strdup(key->event);
	entry->position = key->position;
	entry->group = key->group;
	entry->primary = key->primary;
	return &entry->facts;
}

BlockFacts *block_facts_from(const struct store_facts *rows, size_t n_rows)
{
	BlockFacts *block_facts = block_facts_new();

	for (size_t i = 0; i < n_rows; i++)
		tally_facts_add(facts_for(block_facts, &rows[i]), &rows[i].facts);
	return block_facts;
}

BlockFacts *block_facts_of(const struct store_item *item)
{
	const Tally__Batch *message = item->batch->message;
	BlockFacts *block_facts = block_facts_new();

	for (size_t i = 0; i < message->n_readings; i++) {
		const struct store_facts key = { .event = tally_str(message->readings[i]->event),
						 .position = i,
						 .group = message->readings[i]->group,
						 .primary = digest_is_primary(message, i) };

		tally_facts_of(facts_for(block_facts, &key), message, i, item->skew_ns);
	}
	return block_facts;
}

void block_facts_pack(const BlockFacts *block_facts, GString *out)
{
	static const struct tally_facts nothing;
	const struct tally_facts *before = &nothing;

	for (unsigned i = 0; i < block_facts->len; i++) {
		const struct store_facts *entry =
			&g_array_index(block_facts, struct store_facts, i);

		tally_varint_append(out, entry->position);
		tally_varint_append(out, (uint64_t)entry->group << 1 | entry->primary);
		pack_string(out, entry->event);
		pack_facts(&entry->facts, before, out);
		before = &entry->facts;
	}
}

/* Turns the entry before into the next. */
static bool unpack_entry(struct cursor *cursor, struct store_facts *entry, GError **error)
{
	uint64_t group;

	entry->position = cursor_varint(cursor);
	group = cursor_varint(cursor);
	entry->group = group >> 1;
	entry->primary = group & 1;
	entry->event = cursor_string(cursor);
	unpack_facts(cursor, &entry->facts);
	return !cursor->failed || unpack_fail(error, "block_facts of facts");
}

bool block_facts_add(BlockFacts *block_facts, struct cursor packed, const char *event,
		     GError **error)
{
	struct store_facts entry = { 0 };

	while (packed.left) {
		if (!unpack_entry(&packed, &entry, error))
			return false;
		if (!event || g_str_equal(event, entry.event))
			tally_facts_add(facts_for(block_facts, &entry), &entry.facts);
	}
	return true;
}

bool block_facts_subtract(BlockFacts *block_facts, struct cursor packed, GError **error)
{
	struct store_facts entry = { 0 };

	while (packed.left) {
		struct tally_facts *facts;

		if (!unpack_entry(&packed, &entry, error))
			return false;
		facts = facts_for(block_facts, &entry);
		for (size_t i = 0; i < TALLY_SUMS; i++)
			facts->sum[i] -= entry.facts.sum[i];
		for (size_t i = 0; i < TALLY_REALS; i++)
			facts->real[i] -= entry.facts.real[i];
	}
	return true;
}
