#include "agent/runtimes/interpreter/codes.h"

#include "tally/base/units.h"

/* About 8,000 functions. The least recently sampled goes, and BPF sends it again if need be. */
#define MAX_BYTES (4 * MIB)

struct entry {
	uint64_t key; /* first, so that an entry is its own key in the table */
	struct code code;
	void *unread;
	size_t bytes;
	GList link;
	char text[]; /* the name, the path and the line table */
};

struct Codes {
	Walkers *walkers;
	GHashTable *entries;
	GQueue by_use; /* the least recently used first */
	size_t bytes;
	uint32_t serial;
};

Codes *codes_new(Walkers *walkers)
{
	Codes *codes = g_new(Codes, 1);

	*codes = (Codes){ walkers, g_hash_table_new(g_int64_hash, g_int64_equal) };
	return codes;
}

static void forget(Codes *codes, struct entry *entry)
{
	g_hash_table_remove(codes->entries, entry);
	g_queue_unlink(&codes->by_use, &entry->link);
	codes->bytes -= entry->bytes;
	g_free(entry->unread);
	g_free(entry);
}

void codes_free(Codes *codes)
{
	while (codes->by_use.head)
		forget(codes, codes->by_use.head->data);
	g_hash_table_unref(codes->entries);
	g_free(codes);
}

static void make_room(Codes *codes)
{
	while (codes->bytes > MAX_BYTES) {
		struct entry *oldest = codes->by_use.head->data;

		walkers_forget_note(codes->walkers, oldest->key);
		forget(codes, oldest);
	}
}

void codes_add(Codes *codes, uint64_t key, const struct code *code, const void *unread,
	       size_t unread_size)
{
	size_t bytes = sizeof(struct entry) + strlen(code->name) + strlen(code->path) + 2 +
		       code->lines_size;
	struct entry *entry = g_malloc(bytes), *old = g_hash_table_lookup(codes->entries, &key);

	if (old)
		forget(codes, old);
	else
		make_room(codes);
	*entry = (struct entry){ key, *code, g_memdup2(unread, unread_size),
				 bytes + (unread ? unread_size : 0), .link.data = entry };
	codes->serial += codes->serial == UINT32_MAX ? 2 : 1;
	entry->code.serial = codes->serial;

	char *path = stpcpy(entry->text, code->name) + 1, *lines = stpcpy(path, code->path) + 1;

	entry->code.name = entry->text;
	entry->code.path = path;
	if (code->lines)
		entry->code.lines = memcpy(lines, code->lines, code->lines_size);
	g_hash_table_add(codes->entries, entry);
	g_queue_push_tail_link(&codes->by_use, &entry->link);
	codes->bytes += entry->bytes;
}

void *codes_take_unread(Codes *codes, uint64_t key)
{
	struct entry *entry = g_hash_table_lookup(codes->entries, &key);

	return entry ? g_steal_pointer(&entry->unread) : NULL;
}

const struct code *codes_use(Codes *codes, uint64_t key)
{
	struct entry *entry = g_hash_table_lookup(codes->entries, &key);

	if (!entry)
		return NULL;
	g_queue_unlink(&codes->by_use, &entry->link);
	g_queue_push_tail_link(&codes->by_use, &entry->link);
	return &entry->code;
}

bool codes_has(const Codes *codes, uint64_t key)
{
	return g_hash_table_contains(codes->entries, &key);
}
